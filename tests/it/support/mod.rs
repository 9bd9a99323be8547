//! What the topics share: a sandbox to run the binary in, and datasets to run it on.

mod dataset;
mod faulty;
mod proxy;
mod s3;
mod sandbox;
mod snapshot;
#[cfg(target_os = "linux")]
mod traced;

pub use dataset::{Array, copy_folder, files_under, opens, write_group};
pub use faulty::{Fault, Faulty, files};
pub use proxy::{Action, Proxy, Request, Traffic};
pub use s3::S3;
pub use sandbox::{Run, Sandbox, signal, wait_until};
pub use snapshot::{Files, assert_closed_or_exact, snapshot};
#[cfg(target_os = "linux")]
pub use traced::{Call, Kind, Traced};
