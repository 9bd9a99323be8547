//! Predicting what a job costs.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::runtime::until;
use crate::setup::{Division, JobSpec, Plan, Purpose, Setup, predict};

pub async fn plan(given: &JobSpec) -> Result<Plan> {
    let planning = async {
        let setup = Setup::open(given, Purpose::Plan, &Arc::default()).await?;
        Ok(predict(&setup, &Division::new(&setup)?, None)?.0)
    };
    until(&given.cancel, planning).await.map_err(Error::into_refusal)
}
