//! Overlap that shows in the places' names.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::key;
use crate::setup::JobSpec;
use crate::store::Location;
use crate::target::{Destination, keep_apart};

/// Refuses places whose names overlap, for the stores of these task ids.
pub fn check_names(job: &JobSpec, destination: &Destination, ids: Range<u32>) -> Result<()> {
    // A scratch folder may well contain the source, as /tmp does: only what is made inside it is written.
    let inside = |folder: &Location| folder.with_path(&key::join(folder.path(), "rechunk-"));
    let scratch = job.options.scratch.as_deref().map(|folder| inside(&folder.into()));
    let folders = [("--scratch", scratch), ("--shared-scratch", job.shared_scratch.as_ref().map(inside))];
    let keep_scratch_from = |(role, kept): (&str, &Location)| {
        let overlapping =
            folders.iter().find(|(_, folder)| folder.as_ref().is_some_and(|folder| folder.overlaps(kept)));
        overlapping.map_or(Ok(()), |(option, _)| {
            Err(Error::Overlap { written: format!("the folder of {option}"), kept: format!("the {role} {kept}") })
        })
    };
    let (source, record) = (("source", &job.source), ("job's record", &destination.state));
    for id in destination.distinct(ids) {
        let target = ("target", &destination.location(id));
        keep_apart(target, source).and(keep_apart(record, target)).and(keep_scratch_from(target))?;
    }
    keep_apart(record, source).and(keep_scratch_from(source)).and(keep_scratch_from(record))
}
