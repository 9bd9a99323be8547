//! The description of a set of references, and the call that writes them.

use std::time::Duration;

use crate::error::Result;
use crate::events::Cancel;
use crate::refs::{self, ReferencesSpec, ReferencesSummary};
use crate::request::{Joining, Mismatch, Overlap};
use crate::runtime::block_on;
use crate::store::Location;

/// Joins stores, NetCDF files or other references along one dimension with kerchunk references, which copy no data.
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
    spec: ReferencesSpec,
}

impl References {
    /// `parts` may hold the wildcards `*`, `?` and `[…]`. The end of `output` decides the format: `.parq`,
    /// `.parquet` or `.json`. References that are already there are replaced, and anything else is refused.
    pub fn new(
        parts: impl IntoIterator<Item = impl Into<Location>>,
        dim: impl Into<String>,
        output: impl Into<Location>,
    ) -> Self {
        Self::of(parts, output).concat(dim)
    }

    /// Like [`new`](Self::new), along the dimension that [`Job::concat`](crate::Job::concat) has by default.
    pub fn of(parts: impl IntoIterator<Item = impl Into<Location>>, output: impl Into<Location>) -> Self {
        let spec = ReferencesSpec {
            parts: parts.into_iter().map(Into::into).collect(),
            joining: Joining::default(),
            vars: Vec::new(),
            drop: Vec::new(),
            output: output.into(),
            catalog: None,
            catalog_name: None,
            catalog_anon: false,
            retry_for: None,
            cancel: Cancel::new(),
        };
        Self { spec }
    }

    /// See [`Job::concat`](crate::Job::concat).
    pub fn concat(mut self, dim: impl Into<String>) -> Self {
        self.spec.joining.concat = Some(dim.into());
        self
    }

    /// See [`Job::overlap`](crate::Job::overlap).
    pub fn overlap(mut self, rule: Overlap) -> Self {
        self.spec.joining.overlap = Some(rule);
        self
    }

    /// See [`Job::mismatch`](crate::Job::mismatch).
    pub fn mismatch(mut self, rule: Mismatch) -> Self {
        self.spec.joining.mismatch = Some(rule);
        self
    }

    /// See [`Job::vars`](crate::Job::vars).
    pub fn vars(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.vars.extend(names.into_iter().map(Into::into));
        self
    }

    /// See [`Job::drop`](crate::Job::drop).
    pub fn drop(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.drop.extend(names.into_iter().map(Into::into));
        self
    }

    /// Also writes an intake catalog, or adds an entry to the one that is there.
    pub fn catalog(mut self, catalog: impl Into<Location>) -> Self {
        self.spec.catalog = Some(catalog.into());
        self
    }

    /// Names the catalog's entry. The default is the output's name without its ending.
    pub fn catalog_name(mut self, name: impl Into<String>) -> Self {
        self.spec.catalog_name = Some(name.into());
        self
    }

    /// Makes the catalog and the line of Python open a public bucket without keys.
    pub fn catalog_anon(mut self, anon: bool) -> Self {
        self.spec.catalog_anon = anon;
        self
    }

    /// How long a store may make no progress before giving up.
    pub fn retry_for(mut self, patience: Duration) -> Self {
        self.spec.retry_for = Some(patience);
        self
    }

    /// Stops the work when `cancel` fires. Unfinished references do not open.
    pub fn cancel(mut self, cancel: Cancel) -> Self {
        self.spec.cancel = cancel;
        self
    }

    /// Checks that the parts fit together, then writes the references and the catalog. It blocks, and may be
    /// called inside a tokio runtime.
    pub fn write(&self) -> Result<ReferencesSummary> {
        block_on(self.write_async())
    }

    /// [`write`](Self::write) on the caller's tokio runtime.
    pub async fn write_async(&self) -> Result<ReferencesSummary> {
        refs::write(&self.spec).await
    }
}
