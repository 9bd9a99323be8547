//! Where a part is.

use std::sync::Arc;

use super::stamps::Stamp;
use crate::error::Error;
use crate::store::{Location, Opener, Store};

#[derive(Clone)]
pub struct Place {
    pub location: Location,
    pub(super) opener: Arc<Opener>,
    /// That of a NetCDF or HDF5 file. Anything else is taken for a Zarr dataset, which may be zipped or references.
    pub stamp: Option<Stamp>,
}

impl Place {
    /// The file or the folder itself.
    pub fn store(&self) -> Store {
        self.opener.at(self.location.path())
    }

    pub fn is_file(&self) -> bool {
        self.stamp.is_some()
    }

    pub fn with_path(&self, path: &str) -> Self {
        Self { location: self.location.with_path(path), opener: self.opener.clone(), stamp: None }
    }

    /// It does not fit the others.
    pub fn refuse(&self, problem: impl ToString) -> Error {
        Error::Part { part: self.location.to_string(), problem: problem.to_string() }
    }

    /// It cannot be read, whatever the others are.
    pub(super) fn unusable(&self, problem: impl ToString) -> Error {
        Error::metadata(&self.location, problem.to_string())
    }

    /// With its store, and the copies that a job makes of its name.
    pub(super) fn resident_bytes(&self) -> u64 {
        (3 * size_of::<Self>() + size_of::<Store>() + 6 * self.location.path().len() + 256) as u64
    }
}
