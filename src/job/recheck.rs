//! Comparing the work of earlier runs with the source, where the record cannot vouch for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tracing::info;

use super::execute::{Execution, StepArray};
use super::prepared::Prepared;
use crate::engine::{Mode, Outcome, describe_check};
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Region};
use crate::plan::{Route, TaskPlan};
use crate::record::Record;
use crate::setup::{Output, Scratch, within_cap};
use crate::store::Store;

pub struct Recheck<'a> {
    pub prepared: &'a Prepared,
    pub record: &'a Record,
    pub scratch: &'a Scratch,
    pub output: &'a Output,
    /// Whether the target is whole, and opens.
    pub is_finished: bool,
}

impl Recheck<'_> {
    /// [`Self::of`] all that a task owns.
    pub async fn of_task(&self, task: u32) -> Result<()> {
        let objects = |(array, cells): (usize, Region)| {
            let mut objects = ChunkSet::new(&self.output.manifest.arrays[array].grid);
            objects.insert_all(&cells);
            (array, objects)
        };
        self.of(self.prepared.division.owned(self.output, task).into_iter().map(objects).collect()).await
    }

    /// Refuses the job if these objects of each array no longer agree with the source.
    pub async fn of(&self, mut objects: BTreeMap<usize, ChunkSet>) -> Result<()> {
        let Prepared { setup, folder, .. } = self.prepared;
        objects.retain(|_, objects| !objects.is_empty());
        if objects.is_empty() {
            return Ok(());
        }
        info!("the work of earlier runs is compared with the source, since nothing else shows that it still holds");
        setup.policy.meter.enter("comparing earlier work");
        let target = self.prepared.targets.store(self.prepared.id(self.output.part.unwrap_or(0)));
        let (node, difference) = match self.compare(objects, target.clone()).await {
            Err(Error::Different { node, difference }) => (node, difference),
            Err(Error::Chunk { key, problem }) if key.contains(&format!("{}/", target.url(""))) => (key, problem),
            outcome => return outcome,
        };
        // Otherwise an --overwrite that did not finish would go on from here, again and again.
        if !self.is_finished || setup.spec.overwrite {
            folder.write(&Record { spoiled_by: Some(node.clone()), ..self.record.clone() }).await?;
        }
        Err(Error::JobChanged {
            state: folder.url(),
            difference: format!(
                "the source has changed or the target was rolled back, for '{node}' differs: {difference}"
            ),
            remedy: "Start afresh with --overwrite, or take the change over with --update",
        })
    }

    async fn compare(&self, objects: BTreeMap<usize, ChunkSet>, target: Store) -> Result<()> {
        let Prepared { setup, survey, .. } = self.prepared;
        let (mut steps, mut arrays) = (Vec::new(), Vec::new());
        for (number, compared) in objects {
            let (transfer, stored) = (self.output.transfers[number].clone(), survey.stored[number].clone());
            let grid = transfer.target.objects();
            let mut skipped = Outcome::new(&grid);
            skipped.written.insert_all(&Region::whole(&grid));
            skipped.written.remove(&compared);
            steps.push((describe_check(&transfer, &stored), Route::Own(Region::whole(&transfer.target.shape))));
            arrays.push(StepArray { number, transfer, stored, outcome: Arc::new(Mutex::new(skipped)) });
        }
        let budget = |memory| setup.budget(memory, self.scratch.cap);
        let budget = within_cap(setup.limits.memory.amount, |memory| TaskPlan::check(&steps, &budget(memory)))?;
        let plan = TaskPlan::new(steps, &budget)?;
        let execution = Execution {
            mode: Mode::Verify,
            revision: None,
            // The run's own figures are of what it writes.
            meter: &Arc::default(),
            source: &setup.source.store,
            target,
            scratch: self.scratch.store_for(plan.scratch, &setup.policy).await?,
            shared_scratch: None,
        };
        execution.run(&plan, arrays).await
    }
}
