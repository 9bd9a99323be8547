//! Runs a plan: tokio for I/O, rayon for codecs and copies, joined by the pools of the budget.
//!
//! One loop ([`feed`]) admits the loads of block after block, and another ([`drain`]) admits their batches.
//! Each waits for memory before it starts a unit, and a unit keeps its memory until its write is
//! acknowledged. So all stages overlap, and a slow target slows the reads.

mod array;
mod batch;
mod compare;
mod describe;
mod drain;
mod earlier;
mod feed;
mod load;
mod packer;
mod partial;
mod pieces;
mod read;
mod reader;
mod run;
mod scope;
mod shared;
mod strings;
#[cfg(test)]
mod tests;
mod tile;
mod work;
mod writer;

pub use describe::{Stored, describe, describe_check, describe_sample};
pub use read::read;
pub use run::run;
pub use work::{Context, Mode, Outcome, Work};
