//! Finds the indices of a coordinate that lie between two labels.

use std::ops::Range;

use super::cf::{Coordinate, Label};
use super::longitude;
use super::names::title;
use super::selection::{Invalid, Labels, Run};
use super::source::Source;
use crate::error::Result;
use crate::zarr::Array;

/// Searching a longer coordinate would look like a hang.
const MAX_LENGTH: u64 = 1 << 32;

pub struct Found {
    /// In the target's order.
    pub runs: Vec<Run>,
    pub warning: Option<String>,
}

impl Found {
    pub fn is_shifted(&self) -> bool {
        self.runs.iter().any(|run| run.shift != 0.0)
    }
}

pub async fn find(source: &Source<'_>, array: &Array, labels: &Labels, invalid: Invalid<'_>) -> Result<Found> {
    let by_index = |problem: String| invalid(format!("{} {problem}: select with --isel", title(array)));
    let coordinate = Coordinate::of(array)
        .ok_or_else(|| by_index(format!("has the type {}, which cannot be searched", array.dtype)))?;
    if array.shape[0] > MAX_LENGTH {
        return Err(by_index(format!("has more than {MAX_LENGTH} values to search")));
    }
    let mut search =
        Search::new(&coordinate, labels).map_err(|problem| invalid(explain(array, &coordinate, problem)))?;
    let mut warning = None;
    if let Some(asked) = longitude::asked(array, &coordinate, labels) {
        let items = source.whole(array).await?;
        warning = longitude::long_way_round(array, asked);
        if let Some(runs) = longitude::wrap(&coordinate, &items, asked).map_err(by_index)? {
            return Ok(Found { runs, warning });
        }
        search.feed(&items);
    } else {
        for stretch in source.stretches(array, coordinate.item_size()) {
            search.feed(&source.stretch(array, stretch).await?);
        }
    }
    match search.hits {
        Some(indices) if indices.end - indices.start == search.count => {
            Ok(Found { runs: vec![Run { indices, shift: 0.0 }], warning })
        }
        Some(_) => Err(by_index("is not sorted, and the values asked for are not next to each other".to_owned())),
        None => Err(invalid(match &search.extent {
            Some((least, greatest)) => format!(
                "it selects nothing: {} has {} values from {} to {}",
                title(array),
                array.shape[0],
                coordinate.show(least),
                coordinate.show(greatest)
            ),
            None => format!("it selects nothing: {} has no values", title(array)),
        })),
    }
}

/// Says why a coordinate that looks like time is not read as dates.
fn explain(array: &Array, coordinate: &Coordinate, problem: String) -> String {
    match super::names::text_attribute(&array.attributes, "units") {
        Some(units) if units.contains(" since ") && coordinate.time().is_none() => {
            format!("{problem} ('{units}' gives no exact dates in this calendar, so labels are the stored numbers)")
        }
        _ => problem,
    }
}

/// One pass over a coordinate, which need not be sorted.
struct Search<'a> {
    coordinate: &'a Coordinate,
    low: Option<Label>,
    high: Option<Label>,
    position: u64,
    /// From the first match to the last, and how many there are.
    hits: Option<Range<u64>>,
    count: u64,
    extent: Option<(Label, Label)>,
}

impl<'a> Search<'a> {
    fn new(coordinate: &'a Coordinate, labels: &Labels) -> Result<Self, String> {
        let parse = |typed: &Option<String>| typed.as_deref().map(|typed| coordinate.parse(typed)).transpose();
        let (mut from, mut to) = (parse(&labels.from)?, parse(&labels.to)?);
        if from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| from.start() > to.end()) {
            (from, to) = (to, from);
        }
        let (low, high) = (from.map(|from| from.into_inner().0), to.map(|to| to.into_inner().1));
        Ok(Self { coordinate, low, high, position: 0, hits: None, count: 0, extent: None })
    }

    fn feed(&mut self, items: &[u8]) {
        for item in items.chunks_exact(self.coordinate.item_size()) {
            self.position += 1;
            let Some(label) = self.coordinate.label(item) else { continue };
            if self.low.iter().all(|low| *low <= label) && self.high.iter().all(|high| label <= *high) {
                self.hits.get_or_insert(self.position - 1..0).end = self.position;
                self.count += 1;
            }
            match &mut self.extent {
                None => self.extent = Some((label.clone(), label)),
                Some((least, _)) if label < *least => *least = label,
                Some((_, greatest)) if label > *greatest => *greatest = label,
                Some(_) => {}
            }
        }
    }
}
