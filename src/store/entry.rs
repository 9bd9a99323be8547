//! What a listing shows.

/// An object that exists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: String,
    pub size: u64,
    /// Changes when the object is rewritten: its ETag, or its size and time.
    pub version: String,
    /// Whether it is, or lies under, a symbolic link inside the listed folder.
    pub through_link: bool,
}

/// The bare names in one folder, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Children {
    pub folders: Vec<String>,
    pub files: Vec<String>,
}
