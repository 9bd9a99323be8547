//! Keeping what a job writes apart from what it reads, by what the stores hold.

mod likeness;
mod origins;
mod probing;

pub use probing::{Doomed, check_outside, keep_apart};
