//! `rechunk submit`: records the job, and gives Slurm the tasks that are neither done nor in its queue.

mod clusters;
mod run;
mod script;
mod slurm;
mod submission;

pub use run::run;
