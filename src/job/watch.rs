//! Noticing that the source changed under a run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::prepared::Prepared;
use crate::error::{Error, Result};
use crate::key;
use crate::record::Record;
use crate::setup::Survey;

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
        let Prepared { setup, division, folder, .. } = self.prepared;
        setup.policy.meter.enter("surveying");
        let transfers = &division.whole.transfers;
        let Some(changed) = self.first_change().await? else {
            self.has_read.store(false, Relaxed);
            return Ok(());
        };
        let array = key::shown(&transfers[changed].path).to_owned();
        let is_revision = record.open_revision().is_some();
        if is_revision {
            self.prepared.recorder().check_stands(record).await?;
        }
        folder.write(&Record { spoiled_by: Some(array.clone()), ..record.clone() }).await?;
        folder.store.sync().await?;
        Err(Error::SourceChanged { array, is_revision })
    }

    /// The number of the first array that has changed.
    async fn first_change(&self) -> Result<Option<usize>> {
        let Prepared { setup, division, survey, surveyed_for, fingerprint, .. } = self.prepared;
        let (transfers, memory) = (&division.whole.transfers, setup.spare_memory());
        if surveyed_for.is_none() || self.prepared.ledger().has_survey().await? {
            return survey.first_change(&setup.source, transfers, memory).await;
        }
        // A run of all tasks has begun since this one did, and may have left markers that nobody has checked.
        let now = Survey::take(&setup.source, transfers, memory).await?.digests;
        let recorded = transfers.iter().map(|transfer| fingerprint.arrays[&transfer.path].contents());
        Ok(recorded.zip(now).position(|(recorded, now)| recorded != Some(now.versions)))
    }
}
