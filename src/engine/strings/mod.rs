//! Arrays of variable-length strings or bytes, whose size no plan can know.
//!
//! They run last, with all the memory of the pools. A block holds each string once, and a fixed-size
//! *handle* to it, so that the ordinary copy rearranges them. A block that turns out too large is halved.

mod block;
mod chunk;
mod packed;
mod run;

pub use run::{pools, run};
