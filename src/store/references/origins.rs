//! The stores that references point into, and what each of them is trusted with.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::timeout;
use tracing::warn;
use url::Url;

use super::template::Templates;
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::json::excerpt;
use crate::key;
use crate::store::access::Access;
use crate::store::handle::Store;
use crate::store::location::{Location, StoreKind};
use crate::store::location_text::{is_metadata_service, redact};
use crate::store::policy::Policy;

/// Buckets and hosts. Each has a client, with connections of its own.
const MAX_ORIGINS: usize = 64;
/// How long a server is waited for that the job reads nothing from.
const GREETING: Duration = Duration::from_secs(5);

/// The stores of other buckets and hosts, by the URL of their root. References in one place share them.
pub type Others = Arc<tokio::sync::Mutex<HashMap<String, Store>>>;

pub struct Origins {
    /// The folder that holds the references, with the access that was given for the source.
    home: Location,
    home_store: Store,
    policy: Policy,
    others: Others,
    /// The roots of the servers that were not needed and did not answer.
    down: Mutex<HashSet<String>>,
    /// The start of the URL that was last admitted. Neighbours mostly share it.
    admitted: Mutex<Option<String>>,
    any_remote: AtomicBool,
}

impl Origins {
    pub fn new(home: Location, home_store: Store, others: Others, policy: Policy) -> Self {
        let (down, admitted, any_remote) = Default::default();
        Self { home, home_store, policy, others, down, admitted, any_remote }
    }

    /// A reference's URL, with its templates filled in.
    pub fn expand(&self, templates: &Templates, url: &str) -> Result<String> {
        templates.render(url, &[]).map_err(|problem| Error::metadata(self.home(), problem))
    }

    pub fn home(&self) -> String {
        format!("the references in {}", self.home)
    }

    /// What was given for the source.
    pub fn access(&self) -> &Access {
        self.home.access()
    }

    /// Whether any URL admitted so far is remote.
    pub fn any_remote(&self) -> bool {
        self.any_remote.load(Ordering::Relaxed)
    }

    /// Refuses early what [`Self::resolve`] would refuse for where it points.
    pub fn admit(&self, url: &str) -> Result<()> {
        let folder = &url[..url.rfind('/').unwrap_or(0)];
        let mut admitted = lock(&self.admitted);
        if admitted.as_deref() != Some(folder) {
            self.any_remote.fetch_or(self.locate(url)?.is_remote(), Ordering::Relaxed);
            *admitted = Some(folder.to_owned());
        }
        Ok(())
    }

    /// The folder and the name of the object at `url`.
    pub async fn resolve(&self, url: &str) -> Result<(Store, String)> {
        let location = self.locate(url)?;
        let path = location.path();
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
        Ok((self.open(&location).await?.with_path(folder), name.to_owned()))
    }

    /// Like [`Self::open`], but gives up soon on a server that nothing has been read from: it holds up no job.
    pub async fn open_unless_down(&self, location: &Location) -> Result<Option<Store>> {
        let origin = location.kind.url("");
        if lock(&self.down).contains(&origin) {
            return Ok(None);
        }
        if origin != self.home.kind.url("") && !self.others.lock().await.contains_key(&origin) {
            let greeting = async { self.open(location).await?.head(".zarray").await };
            // A refusal is an answer.
            if !matches!(timeout(GREETING, greeting).await, Ok(Ok(_) | Err(Error::Store { .. }))) {
                warn!(
                    "{} also name {origin}, which cannot be reached: it is taken not to serve the target",
                    self.home()
                );
                lock(&self.down).insert(origin);
                return Ok(None);
            }
        }
        self.open(location).await.map(Some)
    }

    /// The store at a place that [`Self::locate`] gave.
    async fn open(&self, location: &Location) -> Result<Store> {
        let origin = location.kind.url("");
        let store = if origin == self.home.kind.url("") {
            self.home_store.clone()
        } else {
            let mut others = self.others.lock().await;
            if !others.contains_key(&origin) {
                if others.len() >= MAX_ORIGINS {
                    return Err(Error::metadata(
                        self.home(),
                        format!("they name over {MAX_ORIGINS} buckets and hosts"),
                    ));
                }
                let location = location.clone().with_access(access_for(&self.home, &location.kind));
                others.insert(origin.clone(), Store::open(&location, "source", &self.policy).await?);
            }
            others[&origin].clone()
        };
        Ok(store.with_path(location.path()))
    }

    pub fn locate(&self, url: &str) -> Result<Location> {
        let refuse =
            |problem: &str| Error::metadata(self.home(), format!("they name {}: {problem}", excerpt(&redact(url))));
        // fsspec leaves out the scheme when it is given separately.
        let at_home = match &self.home.kind {
            StoreKind::Bucket(_, bucket) => url.strip_prefix(bucket).and_then(|rest| rest.strip_prefix('/')),
            StoreKind::Custom(_) | StoreKind::Zarrs(_) => url.strip_prefix(&Location::callers_url("")),
            _ => None,
        };
        if let Some(path) = at_home.filter(|path| key::stays_inside(path)) {
            return Ok(self.home.with_path(path));
        }
        let location: Location = url.parse().map_err(|error| match error {
            Error::Invalid { problem, .. } => refuse(&problem),
            other => other,
        })?;
        if matches!(&location.kind, StoreKind::Web(origin) if Url::parse(origin).is_ok_and(|url| is_metadata_service(&url)))
        {
            return Err(refuse("that is the address of a cloud's metadata service, not of data"));
        }
        if !location.is_remote() && self.home.is_remote() && !self.home.access().local_references {
            return Err(refuse("remote references may name local files only with --allow-local-references"));
        }
        // A relative path is meant from the working folder, as in fsspec, or else from the references.
        let relative = Path::new(url.strip_prefix("file://").unwrap_or(url));
        match (location.local_path(), self.home.local_path()) {
            (Some(path), Some(home)) if relative.is_relative() && !path.exists() && home.join(relative).exists() => {
                Ok(home.join(relative).into())
            }
            _ => Ok(location),
        }
    }
}

/// The source's credentials serve the cloud that holds the references, or any cloud if the references are local.
/// References on the web get only those that were named for them, never the environment's. Web hosts get none.
fn access_for(home: &Location, place: &StoreKind) -> Access {
    let given = home.access().clone();
    let named = given.profile.is_some() || given.env_file.is_some() || given.instance_credentials;
    match (&home.kind, place) {
        (_, StoreKind::Web(_)) => Access::default(),
        (StoreKind::Disk, _) => given,
        (StoreKind::Bucket(own, _), StoreKind::Bucket(cloud, _)) if own == cloud => given,
        (StoreKind::Web(_) | StoreKind::Custom(_) | StoreKind::Zarrs(_), _) if named => given,
        _ => {
            let Access { endpoint, region, virtual_hosted, .. } = given;
            Access { endpoint, region, virtual_hosted, ..Access::default().anon(true) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_only_where_they_were_meant() {
        let at = |text: &str| text.parse::<Location>().unwrap();
        let (ambient, profile) = (Access::default(), Access::default().profile("p"));
        let anon = Access::default().anon(true);
        for (home, given, url, expected) in [
            ("/refs", &profile, "s3://b/k", &profile),
            ("s3://a/refs", &profile, "s3://b/k", &profile),
            ("s3://a/refs", &profile, "gs://b/k", &anon),
            ("s3://a/refs", &profile, "https://host.invalid/k", &ambient),
            ("https://host.invalid/refs", &ambient, "s3://b/k", &anon),
            ("https://host.invalid/refs", &profile, "s3://b/k", &profile),
        ] {
            assert_eq!(&access_for(&at(home).with_access(given.clone()), &at(url).kind), expected, "{home} to {url}");
        }
    }
}
