//! Finds the indices of a coordinate that have some labels.

use super::cf::{Coordinate, Label};
use super::longitude;
use super::names::{text_attribute, title};
use super::search::Search;
use super::selection::{Interval, Invalid, Labels, Listed, Run};
use super::source::Source;
use crate::error::{Error, Result};
use crate::grid::{Picks, Region};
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
    // `[none]` may be a label, brackets and all.
    let is_text = has_strings(array)
        || Coordinate::of(array).is_some_and(|coordinate| !matches!(coordinate, Coordinate::Numbers { .. }));
    if is_text && matches!(interval, Interval::LabelList(items) if items.len() == 1) {
        let typed = Some(interval.to_string());
        let literal = Interval::Labels(Labels { from: typed.clone(), to: typed, step: None });
        match search(source, array, &literal, invalid).await {
            Err(Error::Invalid { .. }) => {}
            outcome => return outcome,
        }
    }
    search(source, array, interval, invalid).await
}

fn has_strings(array: &Array) -> bool {
    array.data_type().is_ok_and(|data_type| matches!(data_type.kind, Kind::Text | Kind::Blob))
}

async fn search(source: &Source<'_>, array: &Array, interval: &Interval, invalid: Invalid<'_>) -> Result<Found> {
    let by_index = |problem: String| invalid(format!("{} {problem}: select with --isel", title(array)));
    let coordinate = if has_strings(array) { Some(Coordinate::Strings) } else { Coordinate::of(array) };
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
        Search::new(&coordinate, &wanted).map_err(|problem| invalid(explain(array, &coordinate, interval, problem)))?;

    let mut warning = None;
    let ranges = wanted.iter().filter_map(|item| if let Listed::Range(labels) = item { Some(labels) } else { None });
    for (labels, asked) in ranges.filter_map(|labels| Some((labels, longitude::asked(array, &coordinate, labels)?))) {
        warning = warning.or(longitude::long_way_round(array, asked));
        let Some(runs) = longitude::wrap(&coordinate, &source.whole(array).await?, asked).map_err(by_index)? else {
            continue;
        };
        if range.is_none() {
            return Err(invalid(format!(
                "{labels} is in another convention than {}, and a list does not shift longitudes. Give that range \
                 without brackets, or write it as the axis does",
                title(array)
            )));
        }
        return Ok(Found { picks: Picks::of_ranges(runs.iter().map(|run| run.indices.clone())), runs, warning });
    }
    scan(source, array, &coordinate, |label| search.feed(label).map_err(by_index)).await?;
    let mut nearest = search.nearest();
    if let Some(nearest) = &mut nearest {
        let compare = |label: Option<Label>| {
            label.into_iter().for_each(|label| nearest.feed(label));
            Ok(())
        };
        scan(source, array, &coordinate, compare).await?;
    }
    let (picks, narrower) = search.finish(&title(array), nearest).map_err(invalid)?;
    if range.is_some() && picks.as_range().is_none() {
        return Err(by_index("is not sorted, and the values asked for are not next to each other".to_owned()));
    }
    Ok(Found { picks, runs: Vec::new(), warning: warning.or(narrower) })
}

/// Shows `visit` the label of each item in turn.
async fn scan(
    source: &Source<'_>,
    array: &Array,
    coordinate: &Coordinate,
    mut visit: impl FnMut(Option<Label>) -> Result<()>,
) -> Result<()> {
    let mut visit = |item: &[u8]| visit(coordinate.label(item));
    if has_strings(array) {
        // Nothing tells how long they are, so one chunk is read at a time.
        for chunk in Region::whole(&array.shape).split(&array.chunks) {
            framing::items(&source.strings(array, chunk.0[0].clone()).await?).try_for_each(&mut visit)?;
        }
        return Ok(());
    }
    for stretch in source.stretches(array, coordinate.item_size()) {
        source.stretch(array, stretch).await?.chunks_exact(coordinate.item_size()).try_for_each(&mut visit)?;
    }
    Ok(())
}

/// Adds to the `problem` with a label why a coordinate that looks like time is not read as dates, or how a step is written.
fn explain(array: &Array, coordinate: &Coordinate, interval: &Interval, problem: String) -> String {
    let has_colon = matches!(interval, Interval::Labels(Labels { to: Some(to), .. }) if to.contains(':'));
    match text_attribute(&array.attributes, "units") {
        Some(units) if units.contains(" since ") && coordinate.time().is_none() => {
            format!("{problem} ('{units}' gives no exact dates in this calendar, so labels are the stored numbers)")
        }
        _ if has_colon && coordinate.time().is_none() => format!("{problem}. Write FROM..TO, or FROM..TO::STEP"),
        _ => problem,
    }
}
