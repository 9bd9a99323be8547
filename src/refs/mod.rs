//! Kerchunk references that join stores into one dataset, and intake catalogs that open them.

mod agree;
mod catalog;
mod find;
mod inline;
mod joined;
mod json;
mod opening;
mod order;
mod parquet;
mod part;
mod replace;
mod rows;
mod write;
mod yaml;

use std::time::Duration;

use serde::Serialize;

use crate::error::Result;
use crate::events::Cancel;
use crate::runtime::block_on;
use crate::store::{Location, Policy};

/// How many parts are read at once.
const PARTS_AT_ONCE: usize = 8;

/// Joins stores along one dimension with kerchunk references, which copy no data.
///
/// ```no_run
/// use rechunk::{Location, References};
///
/// let parts: Location = "s3://bucket/era5/*/usa.zarr".parse()?;
/// let output: Location = "s3://bucket/era5/usa.parq".parse()?;
/// let summary = References::new([parts], "time", output).write()?;
/// println!("{}", summary.python);
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct References {
    parts: Vec<Location>,
    dim: String,
    output: Location,
    catalog: Option<Location>,
    catalog_name: Option<String>,
    catalog_anon: bool,
    retry_for: Option<Duration>,
    cancel: Cancel,
}

/// What [`References::write`] wrote.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ReferencesSummary {
    /// The parts, in the order in which they are joined.
    pub parts: Vec<String>,
    /// How many arrays the joined dataset has.
    pub arrays: u64,
    /// The length of the joined dimension.
    pub length: u64,
    /// How many chunks have a reference or are held inline.
    pub references: u64,
    /// How many chunks no part stores. They read as the fill value.
    pub absent_chunks: u64,
    /// The name of the catalog's entry, if a catalog was written.
    pub catalog_name: Option<String>,
    /// One line of Python that opens the dataset as `ds`. It holds no secret.
    pub python: String,
    /// What was odd but not wrong. Each is also logged.
    pub warnings: Vec<String>,
}

impl References {
    /// `parts` may hold the wildcards `*`, `?` and `[…]`. The end of `output` decides the format: `.parq`,
    /// `.parquet` or `.json`. References that are already there are replaced, and anything else is refused.
    pub fn new(
        parts: impl IntoIterator<Item = impl Into<Location>>,
        dim: impl Into<String>,
        output: impl Into<Location>,
    ) -> Self {
        Self {
            parts: parts.into_iter().map(Into::into).collect(),
            dim: dim.into(),
            output: output.into(),
            catalog: None,
            catalog_name: None,
            catalog_anon: false,
            retry_for: None,
            cancel: Cancel::new(),
        }
    }

    /// Also writes an intake catalog, or adds an entry to the one that is there.
    pub fn catalog(mut self, catalog: impl Into<Location>) -> Self {
        self.catalog = Some(catalog.into());
        self
    }

    /// Names the catalog's entry. The default is the output's name without its ending.
    pub fn catalog_name(mut self, name: impl Into<String>) -> Self {
        self.catalog_name = Some(name.into());
        self
    }

    /// Makes the catalog and the line of Python open a public bucket without keys.
    pub fn catalog_anon(mut self, anon: bool) -> Self {
        self.catalog_anon = anon;
        self
    }

    /// How long a store may make no progress before giving up.
    pub fn retry_for(mut self, patience: Duration) -> Self {
        self.retry_for = Some(patience);
        self
    }

    /// Stops the work when `cancel` fires. Unfinished references do not open.
    pub fn cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Checks that the parts fit together, then writes the references and the catalog. It blocks, and may be
    /// called inside a tokio runtime.
    pub fn write(&self) -> Result<ReferencesSummary> {
        block_on(self.write_async())
    }

    /// [`write`](Self::write) on the caller's tokio runtime.
    pub async fn write_async(&self) -> Result<ReferencesSummary> {
        let mut policy = Policy::default();
        policy.retry_for = self.retry_for.unwrap_or(policy.retry_for);
        write::write(self, &policy).await
    }
}
