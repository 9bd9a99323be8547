//! What `job.json` holds.

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::options::Options;
use crate::error::{Error, Result};
use crate::plan::SharedStaging;
use crate::store::{Access, Location};
use crate::version::VERSION;

/// The first version of the files in the record's folder.
pub const FORMAT: u32 = 1;
/// The same with an intermediate that is cut by shares. Other jobs keep the older format, which older versions can join.
const FORMAT_BY_SHARE: u32 = 2;
pub const MAX_TASKS: u32 = 100_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// The version of rechunk that wrote it.
    pub version: String,
    /// Whether `init` wrote it, for tasks that are yet to start.
    pub by_init: bool,
    /// The first that was given.
    pub source: StoredLocation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub further_sources: Option<usize>,
    pub shared_scratch: Option<StoredLocation>,
    pub options: Options,
    pub fingerprint: Fingerprint,
    /// For each array, the grids of its shared intermediate. Empty if the job has none.
    pub stagings: Vec<Option<SharedStaging>>,
    /// Tells this job's intermediate from that of any other in the same shared scratch.
    pub intermediate: u64,
    /// An array whose source changed during a run. What was written may mix old and new, so the job cannot go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoiled_by: Option<String>,
}

/// A location and the way to reach it, without secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredLocation {
    pub location: String,
    pub access: Access,
}

impl StoredLocation {
    pub fn of(location: &Location) -> Self {
        let location_text = if location.local_path().is_some() { location.canonical() } else { location.to_string() };
        Self { location: location_text, access: location.access().clone() }
    }

    pub fn to_location(&self) -> Result<Location> {
        if self.location.starts_with(&Location::callers_url("")) {
            let reason =
                format!("the job's is {}, in the caller's own store, which a record cannot name", self.location);
            return Err(Error::Missing { option: "--shared-scratch", reason });
        }
        Ok(self.location.parse::<Location>()?.with_access(self.access.clone()))
    }
}

impl Record {
    pub fn format_for(stagings: &[Option<SharedStaging>]) -> u32 {
        let is_by_share = stagings.iter().any(|staging| matches!(staging, Some(SharedStaging::ByShare { .. })));
        if is_by_share { FORMAT_BY_SHARE } else { FORMAT }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
            version: Option<String>,
        }
        let damaged = |problem: &dyn std::fmt::Display| {
            format!("it is not a job's record, or is damaged ({problem}). Start afresh with --overwrite")
        };
        let head: Head = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        if head.format > u64::from(FORMAT_BY_SHARE) {
            return Err(format!(
                "the record is in format {}, from a newer rechunk ({}), and this one ({}) reads formats up to \
                 {FORMAT_BY_SHARE}: upgrade rechunk here",
                head.format,
                head.version.as_deref().unwrap_or("version unknown"),
                VERSION
            ));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        let Fingerprint { tasks, task_base, arrays, .. } = &record.fingerprint;
        let sound = (1..=MAX_TASKS).contains(tasks)
            && task_base.checked_add(*tasks).is_some()
            && (record.stagings.is_empty() || record.stagings.len() == arrays.len());
        if sound { Ok(record) } else { Err(damaged(&"its counts disagree")) }
    }

    pub fn is_staged(&self) -> bool {
        !self.stagings.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> Vec<u8> {
        let fingerprint = r#"{"source":"a","zarr_format":"3","tasks":5,"task_base":1,"arrays":{}}"#;
        let record = Record {
            format: FORMAT,
            version: VERSION.to_owned(),
            by_init: true,
            source: StoredLocation { location: "a".to_owned(), access: Access::default() },
            further_sources: None,
            shared_scratch: None,
            options: Options::default(),
            fingerprint: serde_json::from_str(fingerprint).unwrap(),
            stagings: Vec::new(),
            intermediate: 0,
            spoiled_by: None,
        };
        serde_json::to_vec(&record).unwrap()
    }

    #[test]
    fn damaged_records_are_errors() {
        crate::testing::fuzz(&[&stored()], |bytes| Record::parse(bytes).map(|record| record.fingerprint.ids()).is_ok());
    }

    #[test]
    fn a_newer_format_is_named_whatever_else_it_holds() {
        let problem = Record::parse(br#"{"format": 3, "version": "9.0.0", "other": []}"#).err().unwrap();
        assert!(problem.contains("newer rechunk (9.0.0)"), "{problem}");
    }
}
