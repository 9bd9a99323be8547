//! Settings by name, from the key file and the environment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{key_file, profile};
use crate::error::{Error, Result};
use crate::store::access::Access;

/// Variables from one place, by upper-case name.
#[derive(Default)]
pub struct Layer {
    pub(super) origin: String,
    pub(super) values: HashMap<String, String>,
    /// Where it can be read again.
    pub(super) place: Option<Place>,
}

#[derive(Clone)]
pub enum Place {
    KeyFile(PathBuf),
    /// Its name, and the files that may have it.
    Profile(String, Vec<PathBuf>),
}

impl Place {
    pub(super) fn read_again(&self) -> Result<Layer, String> {
        match self {
            Self::KeyFile(path) => Layer::of_key_file(path).map_err(|error| error.to_string()),
            Self::Profile(name, files) => {
                Layer::of_profile(name, files)?.ok_or_else(|| format!("the profile '{name}' is gone"))
            }
        }
    }
}

impl Layer {
    fn of_key_file(path: &Path) -> Result<Self> {
        let values = key_file::parse(&crate::settings_file::read_file("--env-file", path)?);
        Ok(Self {
            origin: format!("the key file {}", path.display()),
            values: values.map_err(|problem| Error::invalid("--env-file", path.display(), problem))?,
            // A pipe can be read only once.
            place: path.is_file().then(|| Place::KeyFile(path.to_owned())),
        })
    }

    /// `None` if none of `files` has it. A later file wins.
    fn of_profile(name: &str, files: &[PathBuf]) -> Result<Option<Self>, String> {
        let mut found = None;
        for path in files.iter().filter(|path| path.exists()) {
            if let Some(values) = profile::read(path, name)? {
                let layer: &mut Self = found.get_or_insert_default();
                layer.origin = format!("the profile '{name}' in {}", path.display());
                layer.values.extend(values);
                layer.place = path.is_file().then(|| Place::Profile(name.to_owned(), files.to_vec()));
            }
        }
        Ok(found)
    }

    /// The value of the first of `names` that has one.
    pub(super) fn get(&self, names: &[&str]) -> Option<&str> {
        names.iter().filter_map(|name| self.values.get(*name)).map(|value| value.trim()).find(|value| !value.is_empty())
    }

    /// A value that goes into an HTTP header.
    pub(super) fn token(&self, names: &[&str]) -> Result<Option<&str>, String> {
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
    pub(super) file: Layer,
    pub(super) environment: Layer,
}

impl Variables {
    pub fn load(access: &Access) -> Result<Self> {
        let text = |text: std::ffi::OsString| text.into_string().ok();
        let values = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
        let file = match &access.variables.0 {
            given if given.is_empty() => {
                access.env_file.as_deref().map(Layer::of_key_file).transpose()?.unwrap_or_default()
            }
            given => Layer {
                origin: "the caller's settings".into(),
                values: given.clone().into_iter().collect(),
                place: None,
            },
        };
        Ok(Self { file, environment: Layer { origin: "the environment".into(), values, place: None } })
    }

    /// The settings of one AWS profile, or `None` if neither file has it.
    pub(super) fn profile(&self, name: &str) -> Result<Option<Layer>, String> {
        let files = [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")];
        let path = |(variable, usual)| self.get(&[variable]).map(PathBuf::from).or_else(|| self.in_home(usual));
        Layer::of_profile(name, &files.into_iter().filter_map(path).collect::<Vec<_>>())
    }

    pub(super) fn layers(&self) -> [&Layer; 2] {
        [&self.file, &self.environment]
    }

    pub(super) fn get(&self, names: &[&str]) -> Option<&str> {
        self.layers().into_iter().find_map(|layer| layer.get(names))
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.environment.get(&["HOME"]).map(|home| PathBuf::from(home).join(path))
    }

    /// A file of certificates to trust beside the system's.
    pub fn ca_bundle(&self) -> Option<&str> {
        self.get(&["AWS_CA_BUNDLE"])
    }

    pub(super) fn no_credentials(&self, names: &str) -> String {
        let file = if self.file.origin.is_empty() { String::new() } else { format!("{} or ", self.file.origin) };
        format!(
            "there are no credentials for it in {file}the environment. Set {names}, there or in an --env-file; \
             or use --anon for public data, or --instance-credentials on a cloud machine"
        )
    }

    #[cfg(test)]
    pub(super) fn of(file: &str, environment: &str) -> Self {
        let layer =
            |origin: &str, text| Layer { origin: origin.into(), values: key_file::parse(text).unwrap(), place: None };
        Self { file: layer("the key file", file), environment: layer("the environment", environment) }
    }
}
