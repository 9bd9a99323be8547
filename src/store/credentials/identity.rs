//! What comes of looking for keys.

use std::sync::Arc;

use super::renewal::Keys;
use super::secrets::strike;

/// A builder that is ready but for its HTTP client.
pub struct Resolved<Builder> {
    pub builder: Builder,
    pub identity: Identity,
}

/// Who we are to a store, as messages tell it.
#[derive(Clone, Default)]
pub struct Identity {
    pub endpoint: String,
    /// Whether the endpoint was given, and is not the provider's own.
    pub own_endpoint: bool,
    /// Where the key came from. `None`: there is none.
    pub origin: Option<String>,
    /// The S3 region, if one was given.
    pub region: Option<String>,
    /// Where the keys of an S3 bucket start.
    pub bucket_url: Option<String>,
    /// The key, unless object_store obtains it.
    pub keys: Option<Arc<Keys>>,
    /// What object_store obtains it with.
    pub other_secrets: Vec<String>,
}

impl Identity {
    pub(super) fn hold(&mut self, keys: Arc<Keys>) {
        (self.origin, self.keys) = (Some(keys.origin().to_owned()), Some(keys));
    }

    pub fn secrets(&self) -> Vec<String> {
        self.keys.iter().flat_map(|keys| keys.secrets()).chain(self.other_secrets.iter().cloned()).collect()
    }

    pub fn scrub(&self, text: String) -> String {
        strike(&self.secrets(), text)
    }
}

pub const METADATA_SERVICE: &str = "the metadata service";
