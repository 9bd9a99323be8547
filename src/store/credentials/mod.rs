//! Finds each cloud's endpoint and keys, and hands them to object_store's builders.
//!
//! Left without keys, those builders ask the cloud's metadata address. So every path here either gives them keys,
//! turns signing off, fails, or was asked to use that address.

mod azure;
mod google;
mod key_file;
mod profile;
mod s3;

use std::collections::HashMap;
use std::path::PathBuf;

use url::Url;

pub use self::azure::azure;
pub use self::google::google;
pub use self::s3::s3;
use super::Access;
use super::location::redact;
use crate::error::{Error, Result};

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
    /// Struck from every message.
    pub secrets: Vec<String>,
}

const METADATA_SERVICE: &str = "the metadata service";

/// Variables from one place, by upper-case name.
#[derive(Default)]
struct Layer {
    origin: String,
    values: HashMap<String, String>,
}

impl Layer {
    /// The value of the first of `names` that has one.
    fn get(&self, names: &[&str]) -> Option<&str> {
        names.iter().filter_map(|name| self.values.get(*name)).map(|value| value.trim()).find(|value| !value.is_empty())
    }

    /// A value that goes into an HTTP header.
    fn token(&self, names: &[&str]) -> Result<Option<&str>, String> {
        match self.get(names) {
            Some(value) if !value.chars().all(|c| c.is_ascii_graphic()) => Err(format!(
                "{} from {} holds a space or a character outside ASCII: copy it again",
                names[0], self.origin
            )),
            value => Ok(value),
        }
    }
}

/// The key file, and behind it the environment.
pub struct Variables {
    file: Layer,
    environment: Layer,
}

impl Variables {
    pub fn load(access: &Access) -> Result<Self> {
        let text = |text: std::ffi::OsString| text.into_string().ok();
        let values = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
        let mut file = Layer::default();
        if let Some(path) = &access.env_file {
            let values = key_file::parse(&crate::text::read_file("--env-file", path)?);
            file.values = values.map_err(|problem| Error::invalid("--env-file", path.display(), problem))?;
            file.origin = format!("the key file {}", path.display());
        }
        Ok(Self { file, environment: Layer { origin: "the environment".into(), values } })
    }

    fn layers(&self) -> [&Layer; 2] {
        [&self.file, &self.environment]
    }

    fn get(&self, names: &[&str]) -> Option<&str> {
        self.layers().into_iter().find_map(|layer| layer.get(names))
    }

    fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.environment.get(&["HOME"]).map(|home| PathBuf::from(home).join(path))
    }

    /// A file of certificates to trust beside the system's.
    pub fn ca_bundle(&self) -> Option<&str> {
        self.get(&["AWS_CA_BUNDLE"])
    }

    fn no_credentials(&self, names: &str) -> String {
        let file = if self.file.origin.is_empty() { String::new() } else { format!("{} or ", self.file.origin) };
        format!(
            "there are no credentials for it in {file}the environment. Set {names}, there or in an --env-file; \
             or use --anon for public data, or --instance-credentials on a cloud machine"
        )
    }

    #[cfg(test)]
    fn of(file: &str, environment: &str) -> Self {
        let layer = |origin: &str, text| Layer { origin: origin.into(), values: key_file::parse(text).unwrap() };
        Self { file: layer("the key file", file), environment: layer("the environment", environment) }
    }
}

/// An endpoint as a URL without a `/` at its end. A bare host name means HTTPS.
pub fn endpoint_url(text: &str) -> Result<String, String> {
    let text = if text.contains("://") { text.trim().to_owned() } else { format!("https://{}", text.trim()) };
    let invalid = |problem: &str| format!("the endpoint {} {problem}", redact(&text));
    if text.contains(['@', '?', '#']) {
        return Err(invalid("must not hold credentials or a query; put keys in a file and name it with --env-file"));
    }
    match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok() => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err(invalid("is not an http(s) URL, such as https://ceph.example")),
    }
}

/// Whether `text` can be part of a host name.
fn is_label(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_completed_and_never_hold_a_secret() {
        assert_eq!(endpoint_url(" ceph.example:8443/ ").unwrap(), "https://ceph.example:8443");
        for bad in ["https://me:hunter2@h", "me:hunter2@h", "http://h/?sig=hunter2", "s3://bucket", "http://"] {
            assert!(!endpoint_url(bad).unwrap_err().contains("hunter2"));
        }
        crate::testing::fuzz_text(&["http://127.0.0.1:9000", "host"], |text| endpoint_url(text).is_ok());
    }
}
