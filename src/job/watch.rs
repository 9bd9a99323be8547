//! Noticing that the source changed under a run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::prepared::Prepared;
use crate::error::{Error, Result};
use crate::key;
use crate::record::Record;

pub struct SourceWatch<'a> {
    prepared: &'a Prepared,
    /// Whether the source has been read since it was last found unchanged.
    has_read: AtomicBool,
}

impl<'a> SourceWatch<'a> {
    pub fn new(prepared: &'a Prepared) -> Self {
        Self { prepared, has_read: AtomicBool::new(false) }
    }

    pub fn note_reading(&self) {
        self.has_read.store(true, Relaxed);
    }

    pub fn is_due(&self) -> bool {
        self.has_read.load(Relaxed)
    }

    /// Fails if the source is no longer as it was surveyed, and then keeps the job of `record` from resuming.
    pub async fn check(&self, record: &Record) -> Result<()> {
        let Prepared { setup, division, survey, folder, .. } = self.prepared;
        setup.policy.meter.enter("surveying");
        let transfers = &division.whole.transfers;
        let Some(changed) = survey.first_change(&setup.source, transfers, setup.spare_memory()).await? else {
            self.has_read.store(false, Relaxed);
            return Ok(());
        };
        let array = key::shown(&transfers[changed].path).to_owned();
        folder.write(&Record { spoiled_by: Some(array.clone()), ..record.clone() }).await?;
        folder.store.sync().await?;
        Err(Error::SourceChanged { array })
    }
}
