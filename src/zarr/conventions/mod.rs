//! What other programs write into attributes and rely on, a file for each. `all.rs` lists them.
//!
//! A convention may name axes, object to a request, and mend the target's attributes or note what it cannot.

mod all;
mod anndata;
mod cf_indexes;
mod cf_references;
mod draft;
mod extensions;
mod extents;
mod gdal;
mod geo_transform;
mod multiscales;
mod nczarr;
mod offsets;
pub mod ome;
mod selected;
mod spatial;
mod vcf;
mod window;
pub mod xarray;

pub use all::{check, mend, mend_longer, name_axes, uneven_levels};
pub use draft::{Draft, Notes};
pub use selected::{Cause, Objection, Selected};
