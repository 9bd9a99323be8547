//! What comes of looking for keys.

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

pub const METADATA_SERVICE: &str = "the metadata service";
