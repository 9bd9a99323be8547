//! How long a job takes, from what a sample measured and from what it cannot: a plan writes nothing.

use crate::machine;
use crate::plan::max_requests;
use crate::setup::open::Setup;
use crate::setup::plan::{ArrayPlan, Plan};
use crate::units::Rate;

/// Processor seconds, from profiles of the benchmark: to copy a byte into its chunk, to take it through scratch, and
/// to make a file or a request.
const COPY: f64 = 0.4e-9;
const SCRATCH: f64 = 0.8e-9;
const WRITE: (f64, f64) = (80e-6, 300e-6);
/// The bytes a second that a disk and an object store are taken to accept from one task.
const WRITE_RATE: (u64, u64) = (500_000_000, 200_000_000);
/// The seconds that a write to an object store is taken to wait for its answer.
const LATENCY: f64 = 0.03;
/// To open, to record and to publish, on a disk and in an object store.
const FIXED: (f64, f64) = (0.04, 0.5);

/// What all tasks do together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// Of one thread, or of one thread's share of the network.
    pub read_seconds: f64,
    pub encode_seconds: f64,
    pub stored_bytes: f64,
    /// The decoded size of the target's chunks that are stored.
    pub occupied_bytes: f64,
}

/// Where a job is taken to run.
pub struct Machines {
    tasks: u32,
    pub cores: usize,
    is_target_remote: bool,
    is_scratch_remote: bool,
}

impl Machines {
    pub fn new(Setup { spec, .. }: &Setup, plan: &Plan) -> Self {
        Self {
            tasks: spec.options.concurrent.unwrap_or(plan.tasks).clamp(1, plan.tasks),
            cores: plan.threads.min(machine::cpus().amount as usize),
            is_target_remote: spec.target.as_ref().is_some_and(|target| target.is_remote()),
            is_scratch_remote: spec.shared_scratch.as_ref().is_some_and(|scratch| scratch.is_remote()),
        }
    }

    fn for_target<T>(&self, (local, remote): (T, T)) -> T {
        if self.is_target_remote { remote } else { local }
    }

    pub fn assumptions(&self) -> [String; 2] {
        let cores = if self.cores == 1 { "1 core".to_owned() } else { format!("{} cores", self.cores) };
        let running = match self.tasks {
            1 => format!("it runs on {cores} like this machine's, and reads as fast as the sample did"),
            tasks => format!(
                "{tasks} tasks run at once, each on {cores} like this machine's, and each reads as fast as the sample did"
            ),
        };
        let (rate, each) = (Rate(self.for_target(WRITE_RATE)), if self.tasks > 1 { " from each task" } else { "" });
        [
            running,
            format!(
                "the target takes {rate}{each}, which was not measured. If it is slower, say so with --max-bandwidth"
            ),
        ]
    }

    /// Reading comes first in a transposition. Then the target is written while its chunks are encoded.
    pub fn seconds(&self, plan: &Plan, load: Load) -> f64 {
        let cores = self.cores as f64;
        let bytes_of = |is_counted: fn(&&ArrayPlan) -> bool| -> f64 {
            plan.arrays.iter().filter(is_counted).map(|array| array.moved_bytes as f64).sum()
        };
        let (moved, staged) = (bytes_of(|_| true), bytes_of(|array| array.piece.is_some()));
        // What is all fill is neither staged nor written.
        let occupied = load.occupied_bytes / moved.max(1.0);
        let (moved, staged) = (moved * occupied, staged * occupied);
        let shared =
            if self.is_scratch_remote { 2.0 * plan.shared_scratch_bytes as f64 / WRITE_RATE.1 as f64 } else { 0.0 };
        let reading = (load.read_seconds + staged * SCRATCH) / cores + shared;

        let requests = plan.write_requests as f64 * occupied;
        let encoding = (load.encode_seconds + moved * COPY + requests * self.for_target(WRITE)) / cores;
        let waiting = self.for_target((0.0, requests * LATENCY / max_requests(plan.max_mem_bytes) as f64));
        let writing = encoding.max(waiting).max(load.stored_bytes / self.for_target(WRITE_RATE) as f64);

        let rounds = f64::from(plan.tasks.div_ceil(self.tasks));
        let throttled_writing = plan.upload_rate.map_or(0.0, |rate| load.stored_bytes / rate as f64);
        let throttled_reading =
            plan.download_rate.zip(plan.download_bytes).map_or(0.0, |(rate, bytes)| bytes as f64 / rate as f64);
        let share = rounds / f64::from(plan.tasks);
        let working = ((reading + writing) * share).max(throttled_reading).max(throttled_writing);
        working + rounds * f64::from(plan.stages) * self.for_target(FIXED)
    }
}
