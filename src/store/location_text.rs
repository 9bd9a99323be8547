//! Locations as people type them, which must never hold a secret.

use std::path::Path;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::location::{Cloud, Location, StoreKind};
use crate::error::{Error, Result};
use crate::key;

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
