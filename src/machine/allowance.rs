//! The CPUs and the memory that this process may use.

use rustix::process::{Resource, getrlimit};

use super::cgroup;
use crate::units::MIB;

/// The share of its allowance that a run takes when no cap is given.
pub const DEFAULT_MEMORY_PERCENT: u64 = 70;

/// A limit, and who set it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limit {
    pub amount: u64,
    pub set_by: String,
}

/// Of equal limits, the first named.
fn tightest<'a>(limits: impl IntoIterator<Item = (Option<u64>, &'a str)>) -> Option<Limit> {
    let known = limits.into_iter().filter_map(|(amount, set_by)| Some((amount.filter(|&n| n > 0)?, set_by)));
    known.min_by_key(|(amount, _)| *amount).map(|(amount, set_by)| Limit { amount, set_by: set_by.to_owned() })
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.trim().parse().ok()
}

fn slurm_cpus() -> (Option<u64>, &'static str) {
    let name = if variable("SLURM_CPUS_PER_TASK").is_some() { "SLURM_CPUS_PER_TASK" } else { "SLURM_CPUS_ON_NODE" };
    (variable(name), name)
}

/// The CPUs that this process may use.
pub fn cpus() -> Limit {
    let schedulers = ["LSB_DJOB_NUMPROC", "NCPUS", "NSLOTS"].map(|name| (variable(name), name));
    let affinity = std::thread::available_parallelism().ok().map(|count| count.get() as u64);
    let system = [(cgroup::limits().cpus, "the cgroup"), (affinity, "CPU affinity")];
    tightest([slurm_cpus()].into_iter().chain(schedulers).chain(system))
        .unwrap_or_else(|| Limit { amount: 1, set_by: "default".to_owned() })
}

/// The resident memory that this process may use, when it runs `threads` workers.
pub fn memory(threads: usize) -> Option<Limit> {
    // These limits count address space, so stacks, code and allocator arenas come off first.
    let unused_space = 96 * MIB + 3 * MIB * threads as u64;
    let rlimit = |resource| getrlimit(resource).current.map(|bytes| bytes.saturating_sub(unused_space).max(1));
    let per_cpu = variable("SLURM_MEM_PER_CPU").map(|mib| mib.saturating_mul(slurm_cpus().0.unwrap_or(1)));
    tightest([
        (variable("SLURM_MEM_PER_NODE").map(|mib| mib.saturating_mul(MIB)), "SLURM_MEM_PER_NODE"),
        (per_cpu.map(|mib| mib.saturating_mul(MIB)), "SLURM_MEM_PER_CPU"),
        (cgroup::limits().memory, "the cgroup"),
        (rlimit(Resource::As), "ulimit -v"),
        (rlimit(Resource::Data), "ulimit -d"),
        (physical_memory(), "this machine"),
    ])
}

fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` takes no pointers and has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    Some(u64::try_from(pages).ok()? * rustix::param::page_size() as u64)
}
