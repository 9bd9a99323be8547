//! Predicting what a job costs.

use std::sync::Arc;

use super::prepared::{Prepared, settle_compressors};
use crate::error::{Error, Result};
use crate::record::{Phase, Record};
use crate::runtime::until;
use crate::setup::{
    ArrayPlan, Division, JobSpec, Plan, Purpose, Setup, Unopened, add_download, foretell, predict, weigh,
};

pub async fn plan(given: &JobSpec) -> Result<Plan> {
    let planning = async {
        let meter = Arc::default();
        let unopened = Unopened::recall(given, Purpose::Plan, &meter).await?;
        if let Some(Phase::Publishing { .. }) = unopened.record().and_then(Record::phase) {
            let problem =
                "an update or an append is being published. If it was stopped, finish it with `rechunk finalize`";
            return Err(Error::NotReady { step: "plan", problem: problem.to_owned() });
        }
        let mut setup = unopened.open(&meter).await?;
        // What a revision has to do follows from the source's versions and from the target.
        if setup.earlier.record.is_some() || setup.source.appending.is_some() {
            let prepared = Prepared::new(setup).await?;
            return with_sizes(prepared.plan(None)?.0, &prepared.setup, &prepared.division).await;
        }
        settle_compressors(&mut setup).await?;
        let division = Division::new(&setup)?;
        with_sizes(predict(&setup, &division, None)?.0, &setup, &division).await
    };
    until(&given.cancel, planning).await.map_err(Error::into_refusal)
}

/// Adds what metadata alone does not tell.
async fn with_sizes(mut plan: Plan, setup: &Setup, division: &Division) -> Result<Plan> {
    // Smaller arrays do not decide the size, and there may be very many.
    let is_large = |array: &ArrayPlan| array.moved_bytes > plan.data_bytes / 1000;
    let have_anchors: Vec<bool> = plan.arrays.iter().map(|array| setup.spec.sample && is_large(array)).collect();
    let weights = Box::pin(weigh(&setup.source, &division.whole.transfers, &have_anchors)).await?;
    add_download(&mut plan, division, &weights);
    if setup.spec.sample {
        Box::pin(foretell(setup, division, &weights, &mut plan)).await?;
    }
    Ok(plan)
}
