//! Where a store is, as Python says it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rechunk::{Access, Location, Result};
use serde::Deserialize;

use crate::store::PythonStore;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A path or a URL as the command takes it, with the settings that its own object had.
    Text {
        text: String,
        reach: Reach,
    },
    Path {
        path: PathBuf,
    },
    /// A file that lists parts.
    List {
        path: PathBuf,
    },
    /// A folder in the store of this number.
    Python {
        store: usize,
        folder: String,
    },
}

/// How a store is reached: the command's options for one side.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reach {
    env_file: Option<PathBuf>,
    endpoint: Option<String>,
    region: Option<String>,
    addressing_style: Option<String>,
    profile: Option<String>,
    anon: bool,
    instance_credentials: bool,
    allow_local_references: bool,
    allow_missing_references: bool,
    variables: BTreeMap<String, String>,
}

impl Reach {
    pub fn access(&self) -> Access {
        let mut access = Access::default().anon(self.anon).instance_credentials(self.instance_credentials);
        access = access.local_references(self.allow_local_references).missing_references(self.allow_missing_references);
        access = self.env_file.iter().fold(access, Access::env_file);
        access = self.endpoint.iter().fold(access, Access::endpoint);
        access = self.region.iter().fold(access, Access::region);
        access = self.profile.iter().fold(access, Access::profile);
        access = self.addressing_style.iter().fold(access, |access, style| access.virtual_hosted(style == "virtual"));
        self.variables.iter().fold(access, |access, (name, value)| access.variable(name, value))
    }
}

impl Place {
    /// The settings for its `side` come first, then its own, and then those for `both` sides.
    pub fn locations(&self, side: &Reach, both: &Reach, stores: &[Arc<PythonStore>]) -> Result<Vec<Location>> {
        let (locations, own) = match self {
            Self::Text { text, reach } => (vec![text.parse()?], reach.access()),
            Self::Path { path } => (vec![Path::new(path).into()], Access::default()),
            Self::List { path } => (Location::list_from_file(path)?, Access::default()),
            Self::Python { store, folder } => {
                let (store, folder) = (stores[*store].clone(), format!("{}/{folder}", stores[*store].name));
                (vec![Location::in_store_without_multipart(store, &folder)], Access::default())
            }
        };
        let access = side.access().or(&own).or(&both.access());
        Ok(locations.into_iter().map(|location: Location| location.with_access(access.clone())).collect())
    }
}
