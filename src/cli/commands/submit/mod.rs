//! `rechunk submit`: records the job, and gives Slurm the tasks that are neither done nor in its queue.

mod run;
mod script;
mod slurm;

pub use run::run;
