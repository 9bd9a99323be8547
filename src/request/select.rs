//! Turns selections into the picks of each array's axes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU64;

use super::labels::{self, Found};
use super::longitude;
use super::names::{Names, title};
use super::selection::{Indices, Interval, Invalid, Selection};
use super::source::Source;
use super::vars::BOUNDS;
use crate::error::{Error, Result};
use crate::grid::{Picks, PicksBuilder};
use crate::zarr::conventions::uneven_levels;
use crate::zarr::{Array, Choice};

/// Narrows each choice's picks, and returns warnings.
pub async fn apply(
    source: &Source<'_>,
    names: &Names<'_>,
    selections: &[Selection],
    choices: &mut [Choice],
) -> Result<Vec<String>> {
    let mut intervals: Vec<_> = selections.iter().flat_map(|selection| &selection.0).collect();
    intervals.sort_by_key(|(_, interval)| interval.bare_step().is_some());
    let (mut warnings, mut selected) = (Vec::new(), HashSet::new());
    for (dim, interval) in intervals {
        names.check_dim_to_cut(dim)?;
        let invalid = |problem: String| Error::invalid(interval.option(), format!("{dim}={interval}"), problem);
        let mut cutter =
            Cutter { source, names, dim, invalid: &invalid, searched: BTreeMap::new(), listed: BTreeMap::new() };
        for choice in choices.iter_mut() {
            for axis in names.axes(names.array(choice.array), dim) {
                if !selected.insert((choice.array, axis, interval.bare_step().is_some())) {
                    return Err(invalid(format!("'{dim}' is selected twice: give one range for it")));
                }
                choice.picks[axis] = cutter.picks(choice, axis, interval).await?;
            }
        }
        warnings.extend(cutter.searched.values().flat_map(|found| found.warning.clone()));
        warnings.extend(cutter.shift_longitudes(choices).await?);
    }
    Ok(warnings)
}

/// Applies the interval of one dimension.
struct Cutter<'a> {
    source: &'a Source<'a>,
    names: &'a Names<'a>,
    dim: &'a str,
    invalid: Invalid<'a>,
    /// By coordinate: groups may each have their own for a dimension of the same name.
    searched: BTreeMap<usize, Found>,
    /// By the length of the axis, so that arrays share a long list.
    listed: BTreeMap<u64, Picks>,
}

impl Cutter<'_> {
    async fn picks(&mut self, choice: &Choice, axis: usize, interval: &Interval) -> Result<Picks> {
        let array = self.names.array(choice.array);
        let thinned =
            |picks: &Picks, step: Option<NonZeroU64>| step.map_or(picks.clone(), |step| picks.every(step.get()));
        Ok(match interval {
            _ if interval.bare_step().is_some() => thinned(&choice.picks[axis], interval.bare_step()),
            Interval::Indices(indices) => thinned(&self.range(array, axis, *indices)?, indices.step),
            Interval::IndexList(indices) => self.list(array, axis, indices)?,
            Interval::Labels(labels) => thinned(&self.search(choice.array, axis, interval).await?.picks, labels.step),
            Interval::LabelList(_) => self.search(choice.array, axis, interval).await?.picks.clone(),
        })
    }

    fn out_of_range(&self, array: &Array, axis: usize, problem: &str) -> Error {
        let plain =
            || format!("{problem}: in {}, '{}' has the indices 0:{}", title(array), self.dim, array.shape[axis]);
        (self.invalid)(uneven_levels(self.names.dataset, array, axis).unwrap_or_else(plain))
    }

    fn range(&self, array: &Array, axis: usize, indices: Indices) -> Result<Picks> {
        let range = Some(indices.within(array.shape[axis])).filter(|range| !range.is_empty());
        range.map(Picks::from).ok_or_else(|| self.out_of_range(array, axis, "it selects nothing"))
    }

    fn list(&mut self, array: &Array, axis: usize, indices: &[i64]) -> Result<Picks> {
        let length = array.shape[axis];
        if let Some(known) = self.listed.get(&length) {
            return Ok(known.clone());
        }
        let from_start = |&index: &i64| {
            let counted = u64::try_from(index).ok().or(length.checked_sub(index.unsigned_abs()));
            counted
                .filter(|&at| at < length)
                .ok_or_else(|| self.out_of_range(array, axis, &format!("there is no index {index}")))
        };
        let mut picks = PicksBuilder::default();
        indices
            .iter()
            .map(from_start)
            .collect::<Result<BTreeSet<u64>>>()?
            .into_iter()
            .for_each(|index| picks.push(index));
        Ok(self.listed.entry(length).or_insert(picks.finish()).clone())
    }

    async fn search(&mut self, index: usize, axis: usize, interval: &Interval) -> Result<&Found> {
        let Self { source, names, dim, invalid, .. } = *self;
        let array = names.array(index);
        let own = (array.dims == [None] && names.at(dim).is_some()).then_some(index);
        let coordinate = names
            .coordinate(array, axis)
            .or(own)
            .ok_or_else(|| invalid(format!("{} has no coordinate for '{dim}': select with --isel", title(array))))?;
        Ok(match self.searched.entry(coordinate) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(labels::find(source, names.array(coordinate), interval, invalid).await?),
        })
    }

    /// Relabels the longitudes that were found in another convention, and their bounds. Returns warnings.
    async fn shift_longitudes(&self, choices: &mut [Choice]) -> Result<Vec<String>> {
        let (names, mut warnings) = (self.names, Vec::new());
        for (coordinate, found) in self.searched.iter().filter(|(_, found)| found.is_shifted()) {
            let bounds = BOUNDS.into_iter().flat_map(|name| names.listed_in(names.array(*coordinate), name));
            let shifted: Vec<usize> = bounds.chain([*coordinate]).collect();
            for choice in choices.iter_mut().filter(|choice| shifted.contains(&choice.array)) {
                let array = names.array(choice.array);
                if let Some(&axis) = names.axes(array, self.dim).first() {
                    choice.rewrite =
                        Some(longitude::rewrite(self.source, array, axis, &found.runs, self.invalid).await?);
                    warnings.extend(longitude::stale_attributes(array));
                }
            }
        }
        Ok(warnings)
    }
}
