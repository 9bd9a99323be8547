//! A task of a recorded job surveys only the part of the source that it reads.
//!
//! Each task finds its part as it was when the job was recorded, before and after it reads. So the target holds one
//! state of the source, though no task has seen all of it.

use std::ops::Range;

use tracing::info;

use crate::error::Result;
use crate::plan::Route;
use crate::record::{Fingerprint, Record, RecordFolder, Stage};
use crate::setup::{Division, Scope, Setup, Survey};
use crate::target::{Targets, is_abandoned};

/// The survey and the record that it rests on, unless it takes a whole survey to tell whether this is the recorded job.
/// `fingerprint` makes this job's from a digest of each array.
pub async fn take(
    setup: &Setup,
    division: &Division,
    (folder, targets): (&RecordFolder, &Targets),
    fingerprint: impl Fn(&[u128]) -> Fingerprint,
) -> Result<Option<(Survey, Record)>> {
    let transfers = &division.whole.transfers;
    let is_plain = !setup.spec.overwrite && setup.earlier.record.is_none();
    let may_divide = setup.is_recorded && is_plain && Survey::is_worth_dividing(&setup.source, transfers);
    let Some(task) = setup.task.filter(|_| may_divide) else { return Ok(None) };
    let Some(record) = folder.read().await? else { return Ok(None) };
    let recorded = transfers.iter().map(|transfer| record.fingerprint.arrays.get(&transfer.path)?.contents());
    let recorded: Option<Vec<u128>> = recorded.collect();
    let Some(mut digests) = recorded.filter(|digests| fingerprint(digests) == record.fingerprint) else {
        return Ok(None);
    };
    // Its siblings may be about to replace such a record, for a change that this task would not see.
    if targets.occupant(record.fingerprint.ids()).await?.is_none() && is_abandoned(&record, folder, targets).await? {
        return Ok(None);
    }

    let Some(file) = folder.ledger(&record.fingerprint).survey().await? else { return Ok(None) };
    let mut scopes = vec![Scope::Nothing; transfers.len()];
    for (array, rows) in rows_read(setup, division, &record, task)? {
        scopes[array] = Scope::All;
        if let Some((rows, digest)) = file.arrays.get(&array).and_then(|segments| segments.around(&rows)) {
            (scopes[array], digests[array]) = (Scope::Rows(rows), digest.into());
        }
    }
    let survey = Survey::take_within(&setup.source, transfers, scopes.clone(), setup.spare_memory()).await?;
    let agrees = scopes.iter().zip(&survey.digests).zip(digests).all(|((scope, found), recorded)| match scope {
        Scope::All => found.versions == recorded,
        Scope::Rows(_) => found.versions as u64 == recorded as u64,
        Scope::Nothing => true,
    });
    if !agrees {
        info!("this task's part of the source is not as it was recorded, so all of the source is surveyed");
    }
    Ok(agrees.then_some((survey, record)))
}

/// The arrays that `task` reads from the source, each with its objects' indices along the first axis.
fn rows_read(setup: &Setup, division: &Division, record: &Record, task: u32) -> Result<Vec<(usize, Range<u64>)>> {
    let (stage, mut read) = (setup.spec.stage.unwrap_or(Stage::Gather), Vec::new());
    division.visit_turns(&setup.source, task..task + 1, &record.stagings, None, |turn, specs, routes| {
        for (array, route) in routes.into_iter().filter(|_| turn.stage == stage) {
            let regions = match route {
                Route::Own(region) => vec![region],
                Route::Scatter(grid, numbers) => {
                    let blocks = grid.blocks();
                    numbers.into_iter().map(|number| blocks.tile(number)).collect()
                }
                Route::Gather(..) => continue,
            };
            let along = regions.iter().filter_map(|region| region.0.first());
            let items = along.map(|positions| specs[array].axes[0].picks().slice(positions).hull());
            let object = || division.whole.transfers[array].source.object()[0];
            let hull = items.filter(|items| !items.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            read.push((array, hull.map_or(0..0, |items| items.start / object()..items.end.div_ceil(object()))));
        }
        Ok(())
    })?;
    Ok(read)
}
