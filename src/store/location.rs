//! Where a dataset is.

use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use object_store::ObjectStore;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};
use zarrs::storage::{ReadableListableStorage, ReadableWritableListableStorage};

use super::access::Access;
use super::zarrs_storage::ZarrsStorage;
use crate::error::{Error, Result};
use crate::key;

const URL_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'?');

/// A folder on a disk, a prefix in a bucket, a URL, or a prefix in your own [`ObjectStore`] or zarrs storage.
///
/// It parses from a path, or from a `file://`, `s3://`, `gs://`, `az://` or `http(s)://` URL.
#[derive(Debug, Clone)]
pub struct Location {
    pub(super) kind: StoreKind,
    path: String,
    access: Access,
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

    fn new(kind: StoreKind, path: &str) -> Self {
        let path = match kind {
            StoreKind::Disk | StoreKind::NotUnicode => path.to_owned(),
            _ => path.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/"),
        };
        Self { kind, path, access: Access::default() }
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
        Self::new(self.kind.clone(), path).with_access(self.access.clone())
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
        matches!(self.kind, StoreKind::Zarrs(_))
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

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|problem| Error::invalid("location", redact(text), problem))
    }
}

fn parse(text: &str) -> Result<Location, String> {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-:".contains(c));
    let Some((scheme, rest)) = text.trim().split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
        return parse_path(text);
    };
    let cloud = match scheme.to_ascii_lowercase().as_str() {
        "file" => return parse_file_url(rest),
        "http" | "https" => return parse_web_url(text.trim()),
        "s3" | "s3a" => Cloud::S3,
        "gs" | "gcs" => Cloud::Google,
        "az" | "azure" | "abfs" => Cloud::Azure,
        _ => return Err("use a path, or a file://, s3://, gs://, az:// or http(s):// URL".into()),
    };
    let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
    if has_user(rest) {
        return Err(NO_SECRETS.into());
    }
    // Ceph names a tenant's bucket `tenant:bucket`, and Azure has `$web`.
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._:$".contains(c)) {
        return Err(format!("write it as {scheme}://bucket/path, and give a server's address with --endpoint"));
    }
    if ["sig=", "signature="].iter().any(|name| path.to_lowercase().split(['?', '&']).skip(1).any(|p| p.contains(name)))
    {
        return Err(NO_SECRETS.into());
    }
    checked(Location::new(StoreKind::Bucket(cloud, bucket.to_owned()), path))
}

const NO_SECRETS: &str = "a URL must not hold credentials or a query; put keys in a file and name it with --env-file";

/// Whether `user@` or `user:password@` starts what follows a scheme. A password may hold slashes.
fn has_user(rest: &str) -> bool {
    let host = rest.split('/').next().unwrap_or(rest);
    let has_password = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    host.contains('@') || (has_password && rest.contains('@'))
}

/// A URL without the parts that may be secret.
pub(crate) fn redact(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://").or_else(|| text.split_once(":/")) else { return text.to_owned() };
    let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?…"));
    match rest.rsplit_once('@') {
        Some((_, place)) => format!("{scheme}://…@{place}{query}"),
        None if text.contains('@') => format!("{scheme}://…"),
        None => format!("{scheme}://{rest}{query}"),
    }
}

/// Whether `url` is where a cloud's machines get their credentials. Data is never there.
pub(super) fn is_metadata_service(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_link_local(),
        Some(Host::Ipv6(address)) => {
            address.is_unicast_link_local() || address.to_ipv4_mapped().is_some_and(|mapped| mapped.is_link_local())
        }
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "metadata.google.internal",
        None => false,
    }
}

fn checked(location: Location) -> Result<Location, String> {
    if key::stays_inside(&location.path) && !location.path.contains(char::is_control) {
        return Ok(location);
    }
    Err("its path holds '.', '..' or a control character".into())
}

fn parse_path(text: &str) -> Result<Location, String> {
    if text.trim().is_empty() || text.contains('\0') {
        return Err("give a path or a URL".into());
    }
    // Taken as a path, a mistyped URL would quietly fill a local folder named "s3:".
    if let Some((scheme, _)) = text.split_once(':')
        && ["s3", "gs", "az", "http", "https"].contains(&scheme.to_ascii_lowercase().as_str())
    {
        return Err(format!("a URL starts with {scheme}://, and a local path of this name with ./"));
    }
    Ok(match text.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest).into(),
        None => Path::new(text).into(),
    })
}

fn parse_file_url(rest: &str) -> Result<Location, String> {
    let path = rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest);
    // fsspec writes these URLs unescaped, so a path that exists as it stands is meant as it stands.
    if Path::new(path).exists() { parse_path(path) } else { parse_path(&decode(path)?) }
}

fn parse_web_url(text: &str) -> Result<Location, String> {
    if text.split_once("://").is_some_and(|(_, rest)| has_user(rest) || rest.contains('?')) {
        return Err(NO_SECRETS.into());
    }
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    checked(Location::new(StoreKind::Web(url.origin().ascii_serialization()), &decode(url.path())?))
}

fn decode(path: &str) -> Result<String, String> {
    percent_decode_str(path).decode_utf8().map(String::from).map_err(|_| "its path is not UTF-8".into())
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.url(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_are_normalised() {
        for (given, shown, path) in [
            ("S3://b//era5/{task:02}/x y.zarr/", "s3://b/era5/{task:02}/x y.zarr", "era5/{task:02}/x y.zarr"),
            ("gcs://b", "gs://b", ""),
            ("https://host:8443/a%20b/c%25/", "https://host:8443/a%20b/c%25", "a b/c%"),
            ("file:///no/a%20b/", "/no/a b", "/no/a b"),
            ("/no/./a/b/..", "/no/a", "/no/a"),
        ] {
            assert_eq!((at(given).to_string().as_str(), at(given).path()), (shown, path));
        }
        crate::testing::fuzz_text(&["s3://b/k", "http://h:1/a", "file:///a", "a/b"], |t| t.parse::<Location>().is_ok());
    }

    #[test]
    fn credentials_in_a_url_are_refused_and_not_echoed() {
        for url in [
            "s3://KEY:hunter2@b/k",
            "s3://KEY:hunter2/hunter2@b/k",
            "https://me:hunter2?x@h/k",
            "https://h/k?token=hunter2",
            "az://c/k?sv=1&sig=hunter2",
            "s3:/KEY:hunter2@b/k",
            "ftp://me:hunter2@h",
        ] {
            assert!(!url.parse::<Location>().unwrap_err().to_string().contains("hunter2"), "{url}");
        }
        assert!(["s3:/b/k", "s3://", "s3://b/../k", ""].iter().all(|text| text.parse::<Location>().is_err()));
    }

    #[test]
    fn overlap_sees_through_links_and_not_through_shared_prefixes() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        std::os::unix::fs::symlink("a", folder.path().join("link")).unwrap();
        let inside = |path: &str| Location::from(folder.path().join(path));
        assert!(inside("a").overlaps(&inside("link/new/deep")));
        assert!(!inside("a").overlaps(&inside("a.rechunk")));
        assert!(at("s3://b").overlaps(&at("s3://b/k")) && !at("s3://b/k").overlaps(&at("gs://b/k")));
    }
}
