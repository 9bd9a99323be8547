//! Where a dataset is.

use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use zarrs::storage::{ReadableListableStorage, ReadableWritableListableStorage};

use super::access::Access;
use super::zarrs_storage::ZarrsStorage;
use crate::key;

const URL_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'?');

/// A folder on a disk, a prefix in a bucket, a URL, or a prefix in your own [`ObjectStore`] or zarrs storage.
///
/// It parses from a path, or from a `file://`, `s3://`, `gs://`, `az://` or `http(s)://` URL.
#[derive(Debug, Clone)]
pub struct Location {
    pub(super) kind: StoreKind,
    pub(super) path: String,
    access: Access,
    has_no_multipart: bool,
}

#[derive(Debug, Clone)]
pub(super) enum StoreKind {
    Disk,
    /// A local path that is not Unicode, which is refused when it is opened.
    NotUnicode,
    Bucket(Cloud, String),
    /// The scheme, host and port.
    Web(String),
    Custom(Arc<dyn ObjectStore>),
    Zarrs(ZarrsStorage),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cloud {
    S3,
    Google,
    Azure,
}

impl StoreKind {
    pub fn url(&self, path: &str) -> String {
        match self {
            Self::Disk | Self::NotUnicode => path.to_owned(),
            Self::Bucket(Cloud::S3, bucket) => key::join(&format!("s3://{bucket}"), path),
            Self::Bucket(Cloud::Google, bucket) => key::join(&format!("gs://{bucket}"), path),
            Self::Bucket(Cloud::Azure, bucket) => key::join(&format!("az://{bucket}"), path),
            Self::Web(origin) => key::join(origin, &utf8_percent_encode(path, URL_PATH).to_string()),
            Self::Custom(_) | Self::Zarrs(_) => Location::callers_url(path),
        }
    }
}

impl Location {
    /// The folder `prefix` of a store that you have configured yourself.
    pub fn in_store(store: Arc<dyn ObjectStore>, prefix: &str) -> Self {
        Self::new(StoreKind::Custom(store), prefix)
    }

    /// [`in_store`](Self::in_store) for a store that has no multipart uploads. A shard must then fit in the cap.
    pub fn in_store_without_multipart(store: Arc<dyn ObjectStore>, prefix: &str) -> Self {
        Self { has_no_multipart: true, ..Self::in_store(store, prefix) }
    }

    /// The folder `prefix` of a zarrs storage.
    ///
    /// zarrs takes each object whole, so a shard must fit in the cap, and it knows an object only by its size, so a
    /// source that is rewritten in the same size goes unnoticed. For a local folder its path is better on both counts.
    pub fn in_zarrs(storage: ReadableWritableListableStorage, prefix: &str) -> Self {
        let (readable, writable) = (storage.clone().readable_listable(), storage.writable());
        Self::new(StoreKind::Zarrs(ZarrsStorage { readable, writable: Some(writable) }), prefix)
    }

    /// [`in_zarrs`](Self::in_zarrs) for a storage that can only be a source.
    pub fn in_zarrs_read_only(storage: ReadableListableStorage, prefix: &str) -> Self {
        Self::new(StoreKind::Zarrs(ZarrsStorage { readable: storage, writable: None }), prefix)
    }

    /// Sets the endpoint and the credentials.
    #[must_use]
    pub fn with_access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    pub(super) fn new(kind: StoreKind, path: &str) -> Self {
        let path = match kind {
            StoreKind::Disk | StoreKind::NotUnicode => path.to_owned(),
            _ => path.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/"),
        };
        Self { kind, path, access: Access::default(), has_no_multipart: false }
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// An absolute local path, or the prefix within a bucket or a host. It does not end in `/`.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// Another path of the same disk or bucket.
    pub(crate) fn with_path(&self, path: &str) -> Self {
        Self { path: Self::new(self.kind.clone(), path).path, ..self.clone() }
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        (!self.is_remote()).then(|| Path::new(&self.path))
    }

    pub(crate) fn is_remote(&self) -> bool {
        !matches!(self.kind, StoreKind::Disk | StoreKind::NotUnicode)
    }

    /// What messages and records call a path in the caller's own store.
    pub(crate) fn callers_url(path: &str) -> String {
        format!("store:///{path}")
    }

    /// Whether it is in the caller's own store.
    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.kind, StoreKind::Custom(_) | StoreKind::Zarrs(_))
    }

    /// Whether its store cannot be given an object in parts.
    pub(crate) fn takes_whole_objects(&self) -> bool {
        self.has_no_multipart || matches!(self.kind, StoreKind::Zarrs(_))
    }

    /// Whether one client serves both.
    pub(crate) fn shares_store(&self, other: &Self) -> bool {
        let same_store = match (&self.kind, &other.kind) {
            (StoreKind::Custom(a), StoreKind::Custom(b)) => Arc::ptr_eq(a, b),
            (StoreKind::Zarrs(a), StoreKind::Zarrs(b)) => a.is_same_as(b),
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b) && a.url("") == b.url(""),
        };
        same_store && self.access == other.access
    }

    /// One spelling for one place, with symbolic links followed as far as the path exists.
    pub(crate) fn canonical(&self) -> String {
        self.local_path().map_or_else(|| self.to_string(), |path| follow_links(path).display().to_string())
    }

    /// Whether one of the two is, or lies inside, the other, as far as their names tell. Buckets of one name that
    /// are reached in different ways may be on different servers.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let same_store = match (&self.kind, &other.kind) {
            (StoreKind::Custom(a), StoreKind::Custom(b)) => Arc::ptr_eq(a, b),
            (StoreKind::Zarrs(a), StoreKind::Zarrs(b)) => a.is_same_as(b),
            _ if self.is_custom() || other.is_custom() => false,
            (StoreKind::Bucket(..), _) => self.access.server() == other.access.server(),
            _ => true,
        };
        let (a, b) = (self.canonical(), other.canonical());
        same_store && (a == b || key::relative(&a, &b).is_some() || key::relative(&b, &a).is_some())
    }
}

fn follow_links(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut real = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

impl From<&Path> for Location {
    fn from(given: &Path) -> Self {
        let mut path: PathBuf = std::path::absolute(given).unwrap_or_else(|_| given.to_owned()).components().collect();
        if path.components().any(|component| component == Component::ParentDir) {
            let (folder, name) = path.parent().zip(path.file_name()).unwrap_or((&path, "".as_ref()));
            path = follow_links(folder).join(name).components().collect();
        }
        match path.to_str().or(given.to_str()) {
            Some(path) => Self::new(StoreKind::Disk, path),
            None => Self::new(StoreKind::NotUnicode, &path.to_string_lossy()),
        }
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<&PathBuf> for Location {
    fn from(path: &PathBuf) -> Self {
        path.as_path().into()
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.url(&self.path))
    }
}
