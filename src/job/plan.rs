//! Predicting what a job costs.

use std::sync::Arc;

use super::prepared::Prepared;
use crate::error::{Error, Result};
use crate::record::{Phase, Record};
use crate::runtime::until;
use crate::setup::{Division, JobSpec, Plan, Purpose, Unopened, predict};

pub async fn plan(given: &JobSpec) -> Result<Plan> {
    let planning = async {
        let meter = Arc::default();
        let unopened = Unopened::recall(given, Purpose::Plan, &meter).await?;
        if let Some(Phase::Publishing { .. }) = unopened.record().and_then(Record::phase) {
            let problem =
                "an update or an append is being published. If it was stopped, finish it with `rechunk finalize`";
            return Err(Error::NotReady { step: "plan", problem: problem.to_owned() });
        }
        let setup = unopened.open(&meter).await?;
        // What a revision has to do follows from the source's versions and from the target.
        if setup.earlier.record.is_some() || setup.source.appending.is_some() {
            return Ok(Prepared::new(setup).await?.plan(None)?.0);
        }
        Ok(predict(&setup, &Division::new(&setup)?, None)?.0)
    };
    until(&given.cancel, planning).await.map_err(Error::into_refusal)
}
