//! Attributes that sum up the data or its grid: ACDD's, GRIB's, WRF's and others. Nothing but a person relies on most of
//! them, and to mend them takes the values, so they are named.

use super::draft::{Draft, stale};
use super::selected::{Kept, Selected};
use super::window::direction;
use crate::key;

/// What makes an attribute untrue.
#[derive(Clone, Copy)]
enum Change {
    Place,
    Time,
    Height,
    /// HEALPix numbers its cells by their position.
    Cells,
    Values,
    Chunks,
}

/// By the starts of their names.
const ATTRIBUTES: [(Change, &[&str]); 6] = [
    (
        Change::Place,
        &[
            "geospatial_lat_m",
            "geospatial_lon_m",
            "northernmost_",
            "southernmost_",
            "easternmost_",
            "westernmost_",
            "proj:geometry",
            "proj:centroid",
            "GRIB_Nx",
            "GRIB_Ny",
            "GRIB_latitudeOf",
            "GRIB_longitudeOf",
            "WEST-EAST_GRID_DIMENSION",
            "SOUTH-NORTH_GRID_DIMENSION",
            "StructMetadata",
            "stac_discovery",
        ],
    ),
    (Change::Time, &["time_coverage_start", "time_coverage_end", "time_coverage_duration", "valid_time_st"]),
    (Change::Height, &["geospatial_vertical_m", "BOTTOM-TOP_GRID_DIMENSION"]),
    (Change::Cells, &["healpix_nside", "refinement_level", "dggs"]),
    (Change::Values, &["actual_range", "STATISTICS_"]),
    (Change::Chunks, &["_ChunkSizes", "_Chunksizes"]),
];
/// As a start, this would take in the attributes that name its reference system.
const BOUNDS: &str = "geospatial_bounds";

impl Change {
    fn of(name: &str) -> Option<Self> {
        let listed = ATTRIBUTES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)));
        listed.map(|(change, _)| *change).or((name == BOUNDS).then_some(Self::Place))
    }

    fn is_in(self, selected: &Selected, kept: Kept) -> bool {
        let cuts =
            |parts: &[&str]| kept.cut_dims().any(|dim| parts.iter().any(|part| dim.to_lowercase().contains(part)));
        match self {
            Self::Place => {
                (0..kept.array.shape.len()).any(|axis| kept.cuts(axis) && direction(selected, kept, axis).is_some())
            }
            Self::Time => cuts(&["time", "date"]),
            Self::Height => cuts(&["lev", "depth", "height", "altitude", "bottom_top"]),
            Self::Cells => cuts(&["cell", "value", "pix"]),
            Self::Values => kept.is_cut(),
            Self::Chunks => kept.choice.chunks != kept.array.chunks,
        }
    }
}

pub fn warn(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter() {
        let is_scalar = selected.at(&node.path).is_some_and(|kept| kept.array.shape.is_empty());
        let (mut untrue, mut chunked) = (Vec::new(), Vec::new());
        for (name, change) in node.attributes.names().filter_map(|name| Some((name, Change::of(name)?))) {
            // A scalar, such as a grid mapping, describes the grid of its group.
            let is_about_group = is_scalar && matches!(change, Change::Place | Change::Cells);
            let subject = if is_about_group { key::parent(&node.path) } else { &node.path };
            if selected.within(subject).any(|kept| change.is_in(selected, kept)) {
                if matches!(change, Change::Chunks) { &mut chunked } else { &mut untrue }.push(name);
            }
        }
        if !untrue.is_empty() {
            notes.add(node, stale(&untrue));
        }
        chunked.iter().for_each(|name| notes.add(node, format!("{name} is copied, and gives the source's chunks")));
    }
}
