//! What `job.json` holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::options::Options;
use super::revision::{Phase, Revision};
use crate::error::{Error, Result};
use crate::plan::SharedStaging;
use crate::store::{Access, Location};
use crate::version::VERSION;
use crate::zarr::Compressor;

/// The first version of the files in the record's folder.
pub const FORMAT: u32 = 1;
/// The same with an intermediate that is cut by shares, a revision, or options that the first lacks. Other jobs keep the
/// older format, which older versions can join.
const NEWEST_FORMAT: u32 = 2;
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
    /// What `--compressor auto` came to, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub compressors: BTreeMap<String, Compressor>,
    /// For each array, the grids of its shared intermediate. Empty if the job has none.
    pub stagings: Vec<Option<SharedStaging>>,
    /// Tells this job's intermediate from that of any other in the same shared scratch.
    pub intermediate: u64,
    /// An array whose source changed during a run. What was written may mix old and new, so the job cannot go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoiled_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// For an append or an unfinished update: the last job that read all of the source. Its ledger is kept too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Record>>,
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
    pub fn format_for(options: &Options, stagings: &[Option<SharedStaging>], is_revision: bool) -> u32 {
        let is_by_share = stagings.iter().any(|staging| matches!(staging, Some(SharedStaging::ByShare { .. })));
        if is_by_share || is_revision || !options.request.suits_first_format() { NEWEST_FORMAT } else { FORMAT }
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
        if head.format > u64::from(NEWEST_FORMAT) {
            return Err(format!(
                "the record is in format {}, from a newer rechunk ({}), and this one ({}) reads formats up to \
                 {NEWEST_FORMAT}: upgrade rechunk here",
                head.format,
                head.version.as_deref().unwrap_or("version unknown"),
                VERSION
            ));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        if record.is_sound() { Ok(record) } else { Err(damaged(&"its counts disagree")) }
    }

    fn is_sound(&self) -> bool {
        let Fingerprint { tasks, task_base, arrays, revision, .. } = &self.fingerprint;
        (1..=MAX_TASKS).contains(tasks)
            && task_base.checked_add(*tasks).is_some()
            && (self.stagings.is_empty() || self.stagings.len() == arrays.len())
            && self.revision.as_ref().map(Revision::id) == *revision
            && self.origin.as_ref().is_none_or(|origin| origin.is_sound())
    }

    pub fn phase(&self) -> Option<Phase> {
        self.revision.as_ref().map(|revision| revision.phase)
    }

    /// Its revision, unless that has been published.
    pub fn open_revision(&self) -> Option<&Revision> {
        self.revision.as_ref().filter(|revision| !revision.is_done())
    }

    pub fn is_append(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.append.is_some())
    }

    /// The last job that read all of the source, and is no unfinished update: this one, or its origin.
    pub fn full_job(&self) -> Option<&Self> {
        if self.is_append() || self.open_revision().is_some() { self.origin.as_deref() } else { Some(self) }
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
            compressors: BTreeMap::new(),
            stagings: Vec::new(),
            intermediate: 0,
            spoiled_by: None,
            revision: None,
            origin: None,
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
