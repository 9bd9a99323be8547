//! Remote stores: every back end, credentials, and stores that misbehave.

mod back_ends;
mod credentials;
mod faults;
mod gzip;
mod renewal;
mod services;
mod sweeps;

use crate::support::{Array, Sandbox};

/// Writes a small array to `in`.
fn small_source(sandbox: &Sandbox) -> Array {
    let array = Array::new(&[12, 20, 30], &[1, 20, 30]);
    array.write(sandbox.path("in"));
    array
}

/// Asserts that `url` holds `array`, by copying it to the disk. `flags` say how to reach it.
#[track_caller]
fn assert_holds(sandbox: &Sandbox, url: &str, flags: &str, array: &Array, chunks: &[u64]) {
    let spec = chunks.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let copy = format!("--source {url} --target back --chunks {spec} --zarr-format 2 --compressor none --overwrite");
    sandbox.run(&format!("{copy} {flags}")).succeeds();
    array.assert_at(sandbox.path("back"), chunks);
}
