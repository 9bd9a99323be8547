//! How a store is reached. What is serialised holds no secret: it only says where to find the keys.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The endpoint of a store, and where its credentials come from.
///
/// Each setting is taken from the first of: this value, its variables, the key file, the environment, the AWS profile.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    pub(crate) endpoint: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) env_file: Option<PathBuf>,
    pub(crate) anon: bool,
    pub(crate) instance_credentials: bool,
    pub(crate) local_references: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) virtual_hosted: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) missing_references: bool,
    #[serde(skip)]
    pub(super) variables: Given,
}

/// Variables by upper-case name. Their values may be secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Given(pub BTreeMap<String, String>);

impl fmt::Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Access {
    /// The settings that may choose the server.
    pub(super) fn server(&self) -> impl PartialEq + '_ {
        (&self.endpoint, &self.profile, &self.env_file, &self.variables)
    }

    /// The URL of an S3 server other than AWS. It never applies to a `gs://` or `az://` store.
    #[must_use]
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// The region of an S3 bucket.
    #[must_use]
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Names an S3 bucket in the host of each URL, as some stores demand, or else in its path.
    #[must_use]
    pub fn virtual_hosted(mut self, in_host: bool) -> Self {
        self.virtual_hosted = Some(in_host);
        self
    }

    /// A profile in `~/.aws/credentials` and `~/.aws/config`.
    #[must_use]
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.profile = Some(name.into());
        self
    }

    /// A file of `NAME=value` lines, which take the place of environment variables.
    #[must_use]
    pub fn env_file(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.env_file = Some(std::path::absolute(&path).unwrap_or(path));
        self
    }

    /// One of the variables that a key file may hold, for a program that has its keys in memory. With any, no key
    /// file is read. They are never logged or recorded, so every task must be given them.
    #[must_use]
    pub fn variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.0.insert(name.to_uppercase(), value.into());
        self
    }

    /// Sends no credentials, as a public bucket needs.
    #[must_use]
    pub fn anon(mut self, anon: bool) -> Self {
        self.anon = anon;
        self
    }

    /// Asks the cloud's metadata service for credentials. It is never asked otherwise.
    #[must_use]
    pub fn instance_credentials(mut self, ask: bool) -> Self {
        self.instance_credentials = ask;
        self
    }

    /// Lets kerchunk references that come from a remote store point at local files.
    #[must_use]
    pub fn local_references(mut self, allow: bool) -> Self {
        self.local_references = allow;
        self
    }

    /// Reads the chunks of a missing file of Parquet references as fill. kerchunk writes none where it has no chunks.
    #[must_use]
    pub fn missing_references(mut self, allow: bool) -> Self {
        self.missing_references = allow;
        self
    }

    /// These settings, with those of `shared` where these say nothing.
    #[must_use]
    pub fn or(self, shared: &Self) -> Self {
        // A store that names its own credentials takes no other kind from the shared settings.
        let has_variables = !self.variables.0.is_empty();
        let own_keys = self.anon
            || self.instance_credentials
            || self.profile.is_some()
            || self.env_file.is_some()
            || has_variables;
        let shared_file = shared.env_file.clone().filter(|_| self.profile.is_none() && !has_variables);
        Self {
            endpoint: self.endpoint.or_else(|| shared.endpoint.clone()),
            region: self.region.or_else(|| shared.region.clone()),
            profile: self.profile.or_else(|| shared.profile.clone().filter(|_| !own_keys)),
            env_file: self.env_file.or(shared_file),
            anon: self.anon || (shared.anon && !own_keys),
            instance_credentials: self.instance_credentials || (shared.instance_credentials && !own_keys),
            local_references: self.local_references || shared.local_references,
            virtual_hosted: self.virtual_hosted.or(shared.virtual_hosted),
            missing_references: self.missing_references || shared.missing_references,
            variables: if own_keys { self.variables } else { shared.variables.clone() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_wins_over_the_shared_settings() {
        let shared = Access::default().endpoint("https://a").region("r").anon(true);
        let side = Access::default().endpoint("https://b").profile("p").or(&shared);
        assert_eq!(side, Access::default().endpoint("https://b").region("r").profile("p"));
        assert_eq!(Access::default().or(&shared), shared);
    }

    #[test]
    fn variables_are_neither_shown_nor_recorded() {
        let access = Access::default().variable("aws_secret_access_key", "hush");
        let (shown, recorded) = (format!("{access:?}"), serde_json::to_string(&access).unwrap());
        assert!(shown.contains("AWS_SECRET_ACCESS_KEY") && !shown.contains("hush") && !recorded.contains("hush"));
        assert_eq!(access.clone().or(&Access::default().anon(true).env_file("keys")), access);
    }
}
