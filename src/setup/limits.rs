//! The memory, threads and bandwidth that a run may use, and who decided them.

use std::sync::Arc;

use tracing::info;

use super::spec::Purpose;
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::machine::{self, DEFAULT_MEMORY_PERCENT, Limit};
use crate::plan;
use crate::record::Options;
use crate::store::{Pacer, Policy};
use crate::units::{MIB, Size};

const MAX_THREADS: usize = 1024;
/// The cap where the system does not say how much memory there is.
const FALLBACK_MEMORY: u64 = 1_000_000_000;
/// Less than this beside the process is too little for any job.
const LEAST_ROOM: u64 = 2 * MIB;
/// The index of a zip or of references is read under at least this cap.
const INDEX_FLOOR: u64 = 8 * MIB;

pub struct Limits {
    pub memory: Limit,
    pub threads: Limit,
    /// The cap that this process would have if none were given.
    usual_memory: u64,
}

impl Limits {
    pub fn new(given: &Options, recorded: &Options, purpose: Purpose) -> Result<Self> {
        match purpose {
            Purpose::Plan | Purpose::Init => Self::anywhere(given),
            Purpose::Run | Purpose::Verify => Self::here(given, recorded),
        }
    }

    /// The limits for a plan, which may run on a larger machine than this one.
    pub fn anywhere(options: &Options) -> Result<Self> {
        Self::given(options, false)
    }

    fn given(options: &Options, here: bool) -> Result<Self> {
        let given = |amount, option: &str| Limit { amount, set_by: option.to_owned() };
        let mut threads = match options.threads {
            Some(threads @ 1..=MAX_THREADS) => given(threads as u64, "--threads"),
            Some(other) => return Err(Error::invalid("--threads", other, format!("give 1 to {MAX_THREADS}"))),
            None => machine::cpus(),
        };
        // Under a limit on address space, each thread's stack takes from the buffers.
        let allowed = |threads: u64| machine::memory(threads as usize).map_or(u64::MAX, |limit| limit.amount);
        while here && threads.amount > 1 && allowed(threads.amount) < allowed(1) / 4 * 3 {
            threads = given(threads.amount / 2, "ulimit");
        }
        let usual =
            machine::memory(threads.amount as usize).map_or(given(FALLBACK_MEMORY, "default"), |allowed| Limit {
                amount: allowed.amount / 100 * DEFAULT_MEMORY_PERCENT,
                set_by: format!("{DEFAULT_MEMORY_PERCENT}% of what {} allows", allowed.set_by),
            });
        let usual_memory = usual.amount;
        Ok(Self { memory: options.max_mem.map_or(usual, |bytes| given(bytes, "--max-mem")), threads, usual_memory })
    }

    /// The limits for work in this process. Recorded ones apply where none is given, as far as this machine allows.
    fn here(given: &Options, recorded: &Options) -> Result<Self> {
        let from_record = |amount| Limit { amount, set_by: "the job's record".to_owned() };
        let mut limits = Self::given(given, true)?;
        let fewer =
            |threads: &usize| given.threads.is_none() && (1..limits.threads.amount).contains(&(*threads as u64));
        if let Some(threads) = recorded.threads.filter(fewer) {
            limits.threads = from_record(threads as u64);
        }
        let allowed = machine::memory(limits.threads.amount as usize);
        match (given.max_mem, recorded.max_mem, allowed) {
            (Some(given), _, Some(allowed)) if given > allowed.amount => {
                return Err(Error::BudgetTooLarge { given, allowed: allowed.amount, limit: allowed.set_by });
            }
            (None, Some(bytes), allowed) if allowed.as_ref().is_none_or(|allowed| bytes <= allowed.amount) => {
                limits.memory = from_record(bytes);
            }
            _ => {}
        }
        Ok(limits)
    }

    pub fn log(&self) {
        let Self { memory, threads, .. } = self;
        info!(
            "memory cap {} ({}), threads {} ({})",
            Size(memory.amount),
            memory.set_by,
            threads.amount,
            threads.set_by
        );
    }

    /// Whether any process could keep the cap.
    pub fn can_be_kept(&self, is_remote: bool) -> bool {
        room(self.memory.amount, is_remote) >= LEAST_ROOM
    }

    /// The cap under which metadata and coordinates are read. A cap that no process could keep is bound to be
    /// refused, so the metadata is then read as if there were none, and the planner names the exact figure.
    pub fn for_metadata(&self, is_remote: bool) -> u64 {
        if self.can_be_kept(is_remote) {
            room(self.memory.amount, is_remote)
        } else {
            room(self.usual_memory, is_remote).max(INDEX_FLOOR)
        }
    }

    /// Restates a refusal that counted only the opening of metadata as one of the whole cap.
    pub fn restate(&self, error: Error) -> Error {
        match error {
            // The most that a run or a verification holds for each byte of that.
            Error::BudgetTooSmall { smallest, .. } => self.too_small_for_metadata(smallest.saturating_mul(8)),
            other => other,
        }
    }

    /// Without the metadata there is no plan, so the advice is `needed` with ample room for the rest.
    pub fn too_small_for_metadata(&self, needed: u64) -> Error {
        let enough = needed.saturating_add(plan::baseline(u64::MAX, true) + 32 * MIB).max(self.memory.amount + MIB);
        let problem = format!(
            "it is too small for the metadata. Unless the chunks are very large, a cap that works is {}",
            Size(enough).rounded_up()
        );
        Error::invalid("--max-mem", Size(self.memory.amount), problem)
    }

    /// The rules for a store, without a cap on uploads.
    pub fn policy(&self, options: &Options, meter: &Arc<Meter>) -> Policy {
        let usual = Policy::default();
        Policy {
            retry_for: options.retry_for.unwrap_or(usual.retry_for),
            max_requests: plan::max_requests(self.memory.amount),
            download: options.max_read_bandwidth.map(Pacer::new),
            index_memory: index_memory(self.memory.amount),
            meter: meter.clone(),
            ..usual
        }
    }
}

/// What a cap of `memory` leaves beside the process itself.
fn room(memory: u64, is_remote: bool) -> u64 {
    memory.saturating_sub(plan::baseline(memory, is_remote))
}

/// What the index of a zip or of references may take of a cap of `memory`.
pub fn index_memory(memory: u64) -> u64 {
    (room(memory, true) / 2).max(INDEX_FLOOR)
}

/// Blames the limit that decided, where the cap that was too small is one that nobody gave.
pub fn blame_default(error: Error, options: &Options) -> Error {
    match (&error, Limits::here(options, &Options::default())) {
        (&Error::BudgetTooSmall { given, smallest, .. }, Ok(Limits { memory, .. }))
            if options.max_mem.is_none() && memory.amount == given =>
        {
            let (needed, cap) = (Size(smallest).rounded_up(), Size(given));
            let reason =
                format!("the job takes at least {needed}, and gets {cap}, {}. Raise that limit", memory.set_by);
            Error::Missing { option: "more memory", reason }
        }
        _ => error,
    }
}

/// This process's cap on uploads, when it is one of `tasks` that may run at once.
pub fn upload_rate(options: &Options, tasks: u32) -> Option<u64> {
    let at_once = options.concurrent.unwrap_or(tasks).clamp(1, tasks);
    let share = options.job_bandwidth.map(|rate| (rate / u64::from(at_once)).max(1));
    share.into_iter().chain(options.max_bandwidth).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_bandwidth_is_divided_among_the_tasks_that_run_at_once() {
        let job = Options { job_bandwidth: Some(400), ..Options::default() };
        assert_eq!(upload_rate(&job, 20), Some(20));
        assert_eq!(upload_rate(&Options { concurrent: Some(4), ..job.clone() }, 20), Some(100));
        assert_eq!(upload_rate(&Options { concurrent: Some(50), ..job.clone() }, 20), Some(20));
        assert_eq!(upload_rate(&Options { max_bandwidth: Some(7), ..job }, 20), Some(7));
        assert_eq!(upload_rate(&Options::default(), 20), None);
    }

    #[test]
    fn a_recorded_cap_applies_only_where_it_fits() {
        let recorded = |bytes| Options { max_mem: Some(bytes), ..Options::default() };
        let memory = |given: &Options, bytes| Limits::here(given, &recorded(bytes)).unwrap().memory.amount;
        assert_eq!(memory(&Options::default(), 50 * MIB), 50 * MIB);
        assert_eq!(memory(&recorded(60 * MIB), 50 * MIB), 60 * MIB);
        assert!(memory(&Options::default(), u64::MAX) < u64::MAX);
    }
}
