//! Whether a job fits a cap: the budget that the cap leaves, and the intermediate that suits it.

use std::ops::Range;

use super::division::{Division, TurnPlan};
use super::open::Setup;
use super::spec::Purpose;
use crate::error::{Error, Result};
use crate::plan::{Budget, SharedStaging};
use crate::store::Location;
use crate::units::Size;

const TASKS_TRIED: usize = 4;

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
    recorded: Option<&[Option<SharedStaging>]>,
) -> Result<Vec<Option<SharedStaging>>> {
    let fitting = within_cap(memory, |memory| {
        let budget = setup.budget(memory, setup.spec.options.max_scratch);
        if recorded.is_none() && setup.spec.shared_scratch.is_some() {
            return division.stagings(&setup.source, &budget);
        }
        let stagings = recorded.unwrap_or_default();
        division.check(&setup.source, tasks.clone(), stagings, &budget).map(|()| stagings.to_vec())
    });
    match fitting {
        Err(Error::BudgetTooSmall { given, smallest, .. }) if setup.spec.shared_scratch.is_none() => {
            let reads_once = cap_that_reads_once(setup, division, tasks, smallest).filter(|&cap| cap > smallest);
            Err(Error::BudgetTooSmall { given, smallest, reads_once })
        }
        outcome => outcome,
    }
}

/// About the lowest cap from `smallest` on under which a few of `tasks` each read their part of the source once.
fn cap_that_reads_once(setup: &Setup, division: &Division, tasks: Range<u32>, smallest: u64) -> Option<u64> {
    let reads_once = |memory: u64| {
        let (budget, mut all) = (setup.budget(memory, setup.spec.options.max_scratch), true);
        let planned = tasks.clone().step_by(tasks.len().div_ceil(TASKS_TRIED)).try_for_each(|task| {
            division.visit_turns(&setup.source, task..task + 1, &[], None, |_, specs, routes| {
                all = all && TurnPlan::new(specs, routes, &budget)?.plan.steps.iter().all(|step| step.reads_once());
                Ok(())
            })
        });
        planned.is_ok() && all
    };
    let typed = |cap: u64| Size(cap).rounded_up().0;
    let doubled = std::iter::successors(Some(smallest), |cap| cap.checked_mul(2).map(typed));
    let mut enough = doubled.take_while(|&cap| cap < 1 << 50).find(|&cap| reads_once(cap))?;
    let mut short = smallest.max(enough / 2);
    while enough - short > enough / 16 {
        let middle = short.midpoint(enough);
        if reads_once(typed(middle)) { enough = middle } else { short = middle }
    }
    Some(typed(enough))
}

/// Runs `attempt` under the cap `given`. If that is too small, the refusal names a cap under which all of it works.
pub fn within_cap<T>(given: u64, attempt: impl Fn(u64) -> Result<T>) -> Result<T> {
    let mut cap = given;
    loop {
        match attempt(cap) {
            Err(Error::BudgetTooSmall { smallest, .. }) if cap < u64::MAX => {
                cap = Size(smallest.max(cap + 1)).rounded_up().0
            }
            Ok(_) if cap != given => return Err(Error::budget_too_small(given, cap)),
            outcome => return outcome,
        }
    }
}
