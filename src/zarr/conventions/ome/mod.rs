//! OME-Zarr: version 0.4 is Zarr v2 with its keys among a group's attributes, later ones are v3 with them under `ome`.

mod layout;
mod rules;
mod versions;

pub use layout::{levels, members, name_axes};
pub use rules::{check, mend, uneven};
pub use versions::convert;
