//! The local folder that a run may use for intermediates.

use std::path::PathBuf;

use tokio::sync::OnceCell;
use tracing::warn;

use crate::error::Result;
use crate::record::Options;
use crate::spill::{self, ScratchFolder};
use crate::store::{Policy, Store};

/// Above this, the user is warned that the source is read repeatedly.
pub const MANY_READS: f64 = 2.0;

/// The local folder for intermediates.
pub struct Scratch {
    /// None where the only folder is in memory, or the user allows none.
    parent: Option<PathBuf>,
    pub cap: Option<u64>,
    /// Why there is none although the user allows some.
    lacking: Option<String>,
    /// Made when it is first needed, and removed with this.
    folder: OnceCell<ScratchFolder>,
}

impl Scratch {
    /// Also removes what dead runs left there.
    pub async fn find(options: &Options) -> Result<Self> {
        let (given, cap) = (options.scratch.clone(), options.max_scratch);
        Ok(tokio::task::spawn_blocking(move || {
            let parent = given.or_else(spill::default_parent);
            parent.as_deref().inspect(|parent| spill::sweep(parent));
            let lacking = match &parent {
                None => Some("no temporary folder is on a disk".to_owned()),
                Some(parent) if spill::is_in_memory(parent) => Some(format!("{} is in memory", parent.display())),
                Some(_) => None,
            };
            let folder = OnceCell::new();
            match lacking {
                _ if cap == Some(0) => Self { parent: None, cap, lacking: None, folder },
                Some(_) => Self { parent: None, cap: Some(0), lacking, folder },
                None => Self { parent, cap, lacking, folder },
            }
        })
        .await?)
    }

    /// Says why the source is read `factor` times, if that is very often, or if it `rescans` for want of a disk.
    pub fn explain_rereading(&self, factor: f64, rescans: bool) {
        if let Some(reason) = self.lacking.as_ref().filter(|_| rescans) {
            warn!("{reason}, so the source is read more than once instead: name a folder on a disk with --scratch");
        } else if factor > MANY_READS {
            let option = if self.cap.is_some() { "--max-scratch or --max-mem" } else { "--max-mem" };
            warn!("the source is read {factor:.1} times: raise {option}; `rechunk plan` shows the effect");
        }
    }

    /// The run's own folder, if a plan needs `bytes` of scratch. Refuses if they are not free.
    pub async fn store_for(&self, bytes: u64, policy: &Policy) -> Result<Option<Store>> {
        let Some(parent) = self.parent.as_deref().filter(|_| bytes > 0) else { return Ok(None) };
        spill::check_space(parent, bytes)?;
        let folder = self.folder.get_or_try_init(|| async { ScratchFolder::create(parent) }).await?;
        let policy = Policy { upload: None, download: None, ..policy.clone() };
        Ok(Some(Store::open(&folder.path().into(), "scratch", &policy).await?.transient()))
    }
}
