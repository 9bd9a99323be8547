//! Change the chunk layout of Zarr datasets far larger than memory, inside a hard memory cap.
//!
//! Describe a [`Job`], then [`plan`](Job::plan), [`run`](Job::run) or [`verify`](Job::verify) it:
//!
//! ```
//! use rechunk::{Job, Size, ndarray::Array3};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (maps, series) = (folder.path().join("maps.zarr"), folder.path().join("series.zarr"));
//! let values = Array3::from_shape_fn((48, 20, 30), |(t, y, x)| (t * 600 + y * 30 + x) as f32);
//! rechunk::write_array(&maps, &values, &[1, 20, 30], &["time", "y", "x"])?;
//!
//! let job = Job::new(&maps, &series).chunks("time=-1,y=5,x=5".parse()?).max_mem(Size(100_000_000));
//! assert_eq!(job.plan()?.arrays[0].chunks, [48, 5, 5]);
//! assert!(job.run()?.complete);
//!
//! let one_place = rechunk::read_region::<f32>(&series, &[0..48, 7..8, 9..10])?;
//! assert_eq!(one_place[[47, 0, 0]], values[[47, 7, 9]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - The memory cap covers all that the job allocates, however slow the target is.
//! - The target opens only when it is complete. A job that was stopped, at any instant, continues when run again.
//! - A job can be divided into [`tasks`](Job::tasks) that share nothing but storage. [`Recorded`] shows how far they are.
//! - A [`Location`] is a path, a URL, or a prefix in your own [`ObjectStore`](object_store::ObjectStore) or zarrs storage.
//! - The crate never prints, exits or configures anything global. It logs through `tracing`.

mod api;
mod block;
mod budget;
mod engine;
mod error;
mod events;
mod formats;
mod grid;
mod job;
mod json;
mod key;
mod machine;
mod plan;
mod record;
mod refs;
mod request;
mod runtime;
mod settings_file;
mod setup;
mod show;
mod spill;
mod store;
mod target;
#[cfg(test)]
mod testing;
mod text;
mod typed_units;
mod units;
mod version;
mod workers;
mod zarr;

pub use api::{
    Element, Job, Recorded, References, info, info_async, read_region, read_region_async, write_array,
    write_array_async,
};
pub use error::{Error, ErrorKind, Result};
pub use events::{Cancel, Progress, Report};
pub use job::{Status, TaskState, TaskStatus};
pub use plan::Strategy;
pub use record::Stage;
pub use refs::ReferencesSummary;
pub use request::{Chunks, FloatType, Keepbits, Mismatch, Overlap, Selection, Split, Suggestion};
pub use setup::{ArrayChange, ArrayPlan, CompressorForecast, Forecast, Plan};
pub use store::{Access, Location};
pub use units::{Rate, Size};
pub use version::{COMMIT, VERSION};
pub use zarr::{ArrayInfo, Compressor, Info, ZarrFormat};

/// The versions of these crates whose types appear in this API.
pub use {ndarray, object_store, zarrs};

/// Lets the command word its own lines as the library does. It is no part of the API, and may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod wording {
    pub use crate::show::format::{counted, duration, number, printable};
    pub use crate::show::report::no_difference;
    pub use crate::show::shell::quote;
    pub use crate::show::status::{task_table, verdict};
    pub use crate::text::{id_ranges, join};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct ManualExample;
