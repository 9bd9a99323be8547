//! Zarr as other programs write it. `tests/peers/test_other_writers.py` has those programs judge the result.

mod attachments;
mod codecs;
mod conventions;
mod folders;
mod nodes;
