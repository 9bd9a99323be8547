//! Whether a job fits a cap: the budget that the cap leaves, and the intermediate that suits it.

use std::ops::Range;

use super::division::Division;
use super::open::Setup;
use super::spec::Purpose;
use crate::error::{Error, Result};
use crate::plan::{Budget, Staging};
use crate::store::Location;
use crate::units::Size;

impl Setup {
    /// The budget of a task under a cap of `memory`, with at most `scratch` bytes of local scratch.
    pub fn budget(&self, memory: u64, scratch: Option<u64>) -> Budget {
        let Self { spec, source, .. } = self;
        let writes = self.purpose != Purpose::Verify;
        let written = || spec.target.iter().chain(&spec.shared_scratch).filter(|_| writes);
        Budget {
            memory,
            threads: self.limits.threads.amount as usize,
            scratch,
            resident: source.resident_bytes(memory),
            remote_source: source.store.is_remote(),
            cheap_ranges: source.store.local_path().is_some(),
            remote_target: spec.target.as_ref().is_some_and(Location::is_remote),
            remote_scratch: writes && spec.shared_scratch.as_ref().is_some_and(Location::is_remote),
            copies_uploads: written().any(Location::is_custom),
            whole_uploads: written().any(Location::takes_whole_objects),
        }
    }
}

/// The grids of the job's intermediate: the `recorded` ones, or else the best. Refuses a cap of `memory` if any turn
/// of `tasks` does not fit it. Nothing here depends on this machine's disks.
pub fn fit(
    setup: &Setup,
    division: &Division,
    memory: u64,
    tasks: Range<u32>,
    recorded: Option<&[Option<Staging>]>,
) -> Result<Vec<Option<Staging>>> {
    within_cap(memory, |memory| {
        let budget = setup.budget(memory, setup.spec.options.max_scratch);
        if recorded.is_none() && setup.spec.shared_scratch.is_some() {
            return division.stagings(&setup.source, &budget);
        }
        let stagings = recorded.unwrap_or_default();
        division.check(&setup.source, tasks.clone(), stagings, &budget).map(|()| stagings.to_vec())
    })
}

/// Runs `attempt` under the cap `given`. If that is too small, the refusal names a cap under which all of it works.
pub fn within_cap<T>(given: u64, attempt: impl Fn(u64) -> Result<T>) -> Result<T> {
    let mut cap = given;
    loop {
        match attempt(cap) {
            Err(Error::BudgetTooSmall { smallest, .. }) if cap < u64::MAX => {
                cap = Size(smallest.max(cap + 1)).rounded_up().0
            }
            Ok(_) if cap != given => return Err(Error::BudgetTooSmall { given, smallest: cap }),
            outcome => return outcome,
        }
    }
}
