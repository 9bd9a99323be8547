//! Finds the indices of a coordinate that have some labels.

use super::cf::Coordinate;
use super::longitude;
use super::names::{text_attribute, title};
use super::search::Search;
use super::selection::{Interval, Invalid, Listed, Run};
use super::source::Source;
use crate::error::Result;
use crate::grid::Picks;
use crate::zarr::{Array, Kind, framing};

/// Searching a longer coordinate would look like a hang.
const MAX_LENGTH: u64 = 1 << 32;

pub struct Found {
    pub picks: Picks,
    /// The same, if they are longitudes that were found in another convention.
    pub runs: Vec<Run>,
    pub warning: Option<String>,
}

impl Found {
    pub fn is_shifted(&self) -> bool {
        self.runs.iter().any(|run| run.shift != 0.0)
    }
}

/// `interval` is of labels. Its step is not applied.
pub async fn find(source: &Source<'_>, array: &Array, interval: &Interval, invalid: Invalid<'_>) -> Result<Found> {
    let by_index = |problem: String| invalid(format!("{} {problem}: select with --isel", title(array)));
    let has_strings = array.data_type().is_ok_and(|data_type| matches!(data_type.kind, Kind::Text | Kind::Blob));
    let coordinate = if has_strings { Some(Coordinate::Strings) } else { Coordinate::of(array) };
    let coordinate =
        coordinate.ok_or_else(|| by_index(format!("has the type {}, which cannot be searched", array.dtype)))?;
    if array.shape[0] > MAX_LENGTH {
        return Err(by_index(format!("has more than {MAX_LENGTH} values to search")));
    }
    let (range, wanted) = match interval {
        Interval::Labels(labels) => (Some(labels), vec![Listed::Range(labels.clone())]),
        Interval::LabelList(items) => (None, items.clone()),
        Interval::Indices(_) | Interval::IndexList(_) => unreachable!("indices are not searched for"),
    };
    let mut search =
        Search::new(&coordinate, &wanted).map_err(|problem| invalid(explain(array, &coordinate, problem)))?;

    let mut warning = None;
    if let Some(asked) = range.and_then(|labels| longitude::asked(array, &coordinate, labels)) {
        let items = source.whole(array).await?;
        warning = longitude::long_way_round(array, asked);
        if let Some(runs) = longitude::wrap(&coordinate, &items, asked).map_err(by_index)? {
            return Ok(Found { picks: Picks::of_ranges(runs.iter().map(|run| run.indices.clone())), runs, warning });
        }
        search.feed(items.chunks_exact(coordinate.item_size())).map_err(by_index)?;
    } else {
        for stretch in source.stretches(array, coordinate.item_size()) {
            let fed = match has_strings {
                true => search.feed(framing::items(&source.strings(array, stretch).await?)),
                false => search.feed(source.stretch(array, stretch).await?.chunks_exact(coordinate.item_size())),
            };
            fed.map_err(by_index)?;
        }
    }
    let (picks, narrower) = search.finish(&title(array)).map_err(invalid)?;
    if range.is_some() && picks.as_range().is_none() {
        return Err(by_index("is not sorted, and the values asked for are not next to each other".to_owned()));
    }
    Ok(Found { picks, runs: Vec::new(), warning: warning.or(narrower) })
}

/// Says why a coordinate that looks like time is not read as dates.
fn explain(array: &Array, coordinate: &Coordinate, problem: String) -> String {
    match text_attribute(&array.attributes, "units") {
        Some(units) if units.contains(" since ") && coordinate.time().is_none() => {
            format!("{problem} ('{units}' gives no exact dates in this calendar, so labels are the stored numbers)")
        }
        _ => problem,
    }
}
