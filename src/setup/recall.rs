//! Reading the record that a verb starts from.

use std::sync::Arc;

use super::limits::Limits;
use super::merge::is_task;
use super::spec::{JobSpec, Purpose};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::record::{Options, Record, RecordFolder};
use crate::target::{Destination, Targets, is_abandoned};

/// What a job's record said when it was first looked for.
pub struct Recall {
    pub folder: RecordFolder,
    pub targets: Targets,
    pub is_recorded: bool,
    /// The record to take options from.
    pub record: Option<Record>,
}

impl Recall {
    /// The record is not known yet, so only the given options say how to reach it.
    pub async fn read(
        given: &JobSpec,
        destination: &Destination,
        purpose: Purpose,
        meter: &Arc<Meter>,
    ) -> Result<Self> {
        let limits = Limits::new(&given.options, &Options::default(), purpose)?;
        let policy = limits.policy(&given.options, meter);
        let targets = destination.open(&policy).await?;
        if purpose != Purpose::Plan {
            targets.store(0).check_readable().await?;
        }
        let folder = destination.open_record(&policy).await?;
        let reading = async {
            folder.check_size(limits.for_metadata(given.is_remote())).await.map_err(|error| limits.restate(error))?;
            if purpose.writes() { read_replaceable(given, &folder).await } else { folder.read().await }
        };
        let record = match reading.await {
            // A reader's rights may end at the target.
            Err(Error::Store { .. } | Error::Access { .. }) if purpose == Purpose::Verify && given.state.is_none() => {
                None
            }
            other => other?,
        };
        let is_recorded = record.is_some();
        let record = match record {
            Some(record) if purpose == Purpose::Run && is_task_of_another(given, &record)? => {
                still_standing(record, &folder, &targets).await?
            }
            other => other,
        };
        Ok(Self { folder, targets, is_recorded, record })
    }
}

/// Whether `given` is one task, and asks for another target than `record` does.
fn is_task_of_another(given: &JobSpec, record: &Record) -> Result<bool> {
    Ok(!given.revises()
        && given.options.has_request()
        && given.options.request != record.options.request
        && is_task(given, record)?)
}

/// The record as it is now, unless it was abandoned.
async fn still_standing(record: Record, folder: &RecordFolder, targets: &Targets) -> Result<Option<Record>> {
    if is_abandoned(&record, folder, targets).await? {
        return Ok(None);
    }
    // A sibling may have replaced it meanwhile, and taken away the signs that it was abandoned.
    drop(record);
    folder.read().await
}

/// The record that is there. `--overwrite` passes over a damaged one, but only in the folder that is this tool's by name.
pub async fn read_replaceable(spec: &JobSpec, folder: &RecordFolder) -> Result<Option<Record>> {
    match folder.read().await {
        Err(Error::Metadata { .. }) if spec.overwrite && spec.state.is_none() => Ok(None),
        other => other,
    }
}
