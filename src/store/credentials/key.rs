//! The secret that requests are made with, in the form that each of object_store's clients wants.

use std::time::SystemTime;

use object_store::aws::AwsCredential;
use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use object_store::gcp::GcpCredential;

#[derive(Clone, PartialEq)]
pub enum Key {
    Aws { id: String, secret: String, token: Option<String> },
    Bearer(String),
    AzureAccount(String),
    AzureSignature(String),
}

/// A key, and when it stops working, if its source says so.
#[derive(Clone)]
pub struct Lease {
    pub key: Key,
    pub expires: Option<SystemTime>,
}

impl From<Key> for Lease {
    fn from(key: Key) -> Self {
        Self { key, expires: None }
    }
}

impl Key {
    pub fn secrets(&self) -> Vec<String> {
        match self {
            Self::Aws { secret, token, .. } => token.iter().chain([secret]).cloned().collect(),
            Self::Bearer(secret) | Self::AzureAccount(secret) => vec![secret.clone()],
            Self::AzureSignature(query) => {
                let signatures = split_sas(query).into_iter().flatten().filter(|(name, _)| name == "sig");
                signatures.map(|(_, signature)| signature).chain([query.clone()]).collect()
            }
        }
    }
}

/// A client's own form of a key.
pub trait FromKey: Sized + Send + Sync {
    /// `None` if the key is malformed, or of another cloud.
    fn from_key(key: Key) -> Option<Self>;
}

impl FromKey for AwsCredential {
    fn from_key(key: Key) -> Option<Self> {
        let Key::Aws { id, secret, token } = key else { return None };
        Some(Self { key_id: id, secret_key: secret, token })
    }
}

impl FromKey for GcpCredential {
    fn from_key(key: Key) -> Option<Self> {
        if let Key::Bearer(bearer) = key { Some(Self { bearer }) } else { None }
    }
}

impl FromKey for AzureCredential {
    fn from_key(key: Key) -> Option<Self> {
        match key {
            Key::Bearer(token) => Some(Self::BearerToken(token)),
            Key::AzureAccount(key) => AzureAccessKey::try_new(&key).ok().map(Self::AccessKey),
            Key::AzureSignature(query) => split_sas(&query).ok().map(Self::SASToken),
            Key::Aws { .. } => None,
        }
    }
}

/// An RFC 3339 time, with any offset.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    let with_zone = chrono::DateTime::parse_from_rfc3339(text.trim()).ok().map(SystemTime::from);
    with_zone.or_else(|| humantime::parse_rfc3339_weak(text.trim()).ok())
}
