//! Turns selections into ranges of each array's axes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::labels::{self, Found};
use super::longitude;
use super::names::{Names, title};
use super::selection::{Interval, Selection};
use super::source::Source;
use super::vars::BOUNDS;
use crate::error::{Error, Result};
use crate::zarr::Choice;
use crate::zarr::conventions::uneven_levels;

/// Narrows each choice's ranges, and returns warnings.
pub async fn apply(
    source: &Source<'_>,
    names: &Names<'_>,
    selections: &[Selection],
    choices: &mut [Choice],
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let mut selected = HashSet::new();
    for (dim, interval) in selections.iter().flat_map(|selection| &selection.0) {
        names.check_dim_to_cut(dim)?;
        let invalid = |problem: String| Error::invalid(interval.option(), format!("{dim}={interval}"), problem);
        // By coordinate: groups may each have their own for a dimension of the same name.
        let mut searched: BTreeMap<usize, Found> = BTreeMap::new();
        for choice in choices.iter_mut() {
            let array = names.array(choice.array);
            for axis in names.axes(array, dim) {
                if !selected.insert((choice.array, axis)) {
                    return Err(invalid(format!("'{dim}' is selected twice: give one range for it")));
                }
                choice.ranges[axis] = match interval {
                    Interval::Indices(indices) => {
                        let length = array.shape[axis];
                        let range = Some(indices.within(length)).filter(|range| !range.is_empty());
                        Vec::from([range.ok_or_else(|| {
                            invalid(uneven_levels(names.dataset, array, axis).unwrap_or_else(|| {
                                format!("it selects nothing: in {}, '{dim}' has the indices 0:{length}", title(array))
                            }))
                        })?])
                    }
                    Interval::Labels(labels) => {
                        let own = (array.dims == [None] && names.at(dim).is_some()).then_some(choice.array);
                        let coordinate = names.coordinate(array, axis).or(own).ok_or_else(|| {
                            invalid(format!("{} has no coordinate for '{dim}': select with --isel", title(array)))
                        })?;
                        let found = match searched.entry(coordinate) {
                            Entry::Occupied(known) => known.into_mut(),
                            Entry::Vacant(new) => {
                                let found = labels::find(source, names.array(coordinate), labels, &invalid).await?;
                                warnings.extend(found.warning.clone());
                                new.insert(found)
                            }
                        };
                        found.runs.iter().map(|run| run.indices.clone()).collect()
                    }
                };
            }
        }
        for (coordinate, found) in searched.iter().filter(|(_, found)| found.is_shifted()) {
            let bounds = BOUNDS.into_iter().flat_map(|name| names.listed_in(names.array(*coordinate), name));
            let shifted: Vec<usize> = bounds.chain([*coordinate]).collect();
            for choice in choices.iter_mut().filter(|choice| shifted.contains(&choice.array)) {
                let array = names.array(choice.array);
                if let Some(&axis) = names.axes(array, dim).first() {
                    choice.rewrite = Some(longitude::rewrite(source, array, axis, &found.runs, &invalid).await?);
                    warnings.extend(longitude::stale_attributes(array));
                }
            }
        }
    }
    Ok(warnings)
}

/// The length of an axis in the target.
pub fn length(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}
