//! Keeping what a job writes apart from what it reads: first by the places' names, then by what the stores hold.

mod likeness;
mod names;
mod origins;
mod probing;

pub use names::check_names;
pub use probing::{Doomed, check_outside};
