//! Every convention, at each step of a job.

use super::draft::Draft;
use super::selected::{Objection, Selected};
use super::{
    anndata, cf_indexes, cf_references, extensions, extents, gdal, geo_transform, multiscales, nczarr, offsets, ome,
    spatial, vcf,
};
use crate::key;
use crate::zarr::array::Array;
use crate::zarr::dataset::Dataset;

/// Names the axes that only a convention names.
pub fn name_axes(dataset: &mut Dataset) {
    dataset.groups.iter().for_each(|group| ome::name_axes(group, &mut dataset.arrays));
    dataset.arrays.iter_mut().for_each(nczarr::name_axes);
}

/// Refuses a target that its own readers would take for something else, and that no simple rule mends.
pub fn check(selected: &Selected) -> Result<(), Objection> {
    [ome::check, multiscales::check, vcf::check, anndata::check].iter().try_for_each(|check| check(selected))
}

pub fn mend(draft: &mut Draft) {
    let conventions = [
        anndata::mend,
        cf_indexes::warn,
        cf_references::warn,
        extensions::warn,
        extents::warn,
        gdal::warn,
        geo_transform::mend,
        multiscales::mend,
        nczarr::mend,
        offsets::mend,
        ome::mend,
        spatial::mend,
        spatial::warn_of_joins,
        vcf::warn,
    ];
    conventions.iter().for_each(|mend| mend(draft));
}

/// The same for a target that is appended to, of which only the arrays that get longer are selected.
pub fn mend_longer(draft: &mut Draft) {
    nczarr::mend_lists(draft.nodes);
    spatial::warn_of_joins(draft);
}

/// Why indices cannot select along `axis`, if `array` is in a pyramid whose levels have other lengths there.
pub fn uneven_levels(dataset: &Dataset, array: &Array, axis: usize) -> Option<String> {
    dataset.groups.iter().filter(|group| key::is_within(&array.path, &group.path)).find_map(|group| {
        let levels = [ome::levels(group), multiscales::levels(group)].concat();
        let is_in_level = |array: &&Array| levels.iter().any(|level| key::is_within(&array.path, level));
        let is_uneven = |other: &Array| {
            other.dims.get(axis) == array.dims.get(axis) && other.shape.get(axis) != array.shape.get(axis)
        };
        (is_in_level(&array) && dataset.arrays.iter().filter(is_in_level).any(is_uneven))
            .then(|| if array.in_pyramid { ome::uneven(group) } else { multiscales::uneven(group) })
    })
}
