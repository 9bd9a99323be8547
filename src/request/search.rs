//! One pass over the labels of a coordinate, which need not be sorted.

use std::cmp::Ordering;

use super::cf::{Coordinate, Label};
use super::selection::{Labels, Listed};
use crate::grid::{Picks, PicksBuilder};
use crate::text::join;

/// What is found may lie in so many evenly spaced sequences. More would take memory that nothing has counted.
const MOST_SEQUENCES: usize = 50_000;
/// A label is a candidate for the nearest of so many wanted ones on either side of it.
const NEIGHBOURS: usize = 16;

pub struct Search<'a> {
    coordinate: &'a Coordinate,
    /// By their lower ends.
    wanted: Vec<Wanted<'a>>,
    /// Whether any of those is more than one label. Otherwise they do not overlap.
    has_ranges: bool,
    position: u64,
    found: PicksBuilder,
    extent: Option<(Label, Label)>,
}

/// A label, or a range of them.
struct Wanted<'a> {
    /// As it was typed, if it is one label.
    only: Option<&'a str>,
    low: Option<Label>,
    high: Option<Label>,
    /// For a date in a list, which is the instant at which it starts: where it ends.
    period_end: Option<Label>,
    is_found: bool,
    /// Whether the rest of that period has labels too.
    has_more: bool,
    /// Among those that are not wanted, the two that are most like it, with how unlike.
    nearest: Vec<(f64, Label)>,
}

impl<'a> Wanted<'a> {
    fn new(coordinate: &Coordinate, item: &'a Listed) -> Result<Self, String> {
        let (only, low, high, period_end) = match item {
            Listed::One(typed) => match coordinate.parse(typed)?.into_inner() {
                (start, end) if coordinate.time().is_some() => {
                    (Some(&typed[..]), Some(start.clone()), Some(start), Some(end))
                }
                (low, high) => (Some(&typed[..]), Some(low), Some(high), None),
            },
            Listed::Range(labels @ Labels { from, to, .. }) => {
                let parse = |typed: &Option<String>| typed.as_deref().map(|typed| coordinate.parse(typed)).transpose();
                let (mut from, mut to) = (parse(from)?, parse(to)?);
                if from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| from.start() > to.end()) {
                    (from, to) = (to, from);
                }
                (labels.only(), from.map(|from| from.into_inner().0), to.map(|to| to.into_inner().1), None)
            }
        };
        Ok(Self { only, low, high, period_end, is_found: false, has_more: false, nearest: Vec::new() })
    }

    /// Returns whether it is wanted.
    fn meet(&mut self, label: &Label) -> bool {
        let is_above_low = self.low.iter().all(|low| low <= label);
        let is_wanted = is_above_low && self.high.iter().all(|high| label <= high);
        self.is_found |= is_wanted;
        self.has_more |= is_above_low && !is_wanted && self.period_end.as_ref().is_some_and(|end| label <= end);
        is_wanted
    }

    fn note_nearness(&mut self, label: &Label) {
        let distance = |end: &Label| match (end, label) {
            (Label::Number(end), Label::Number(other)) => (end.as_f64() - other.as_f64()).abs(),
            (Label::Text(end), Label::Text(other)) => {
                1.0 - strsim::jaro_winkler(&end.to_lowercase(), &other.to_lowercase())
            }
            _ => f64::INFINITY,
        };
        let distance = self.low.iter().chain(&self.high).map(distance).fold(f64::INFINITY, f64::min);
        let place = self.nearest.partition_point(|(nearer, _)| *nearer <= distance);
        if place < 2 && self.nearest.iter().all(|(_, known)| known != label) {
            self.nearest.insert(place, (distance, label.clone()));
            self.nearest.truncate(2);
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(coordinate: &'a Coordinate, items: &'a [Listed]) -> Result<Self, String> {
        let mut wanted: Vec<Wanted> =
            items.iter().map(|item| Wanted::new(coordinate, item)).collect::<Result<_, _>>()?;
        wanted.sort_by(|a, b| a.low.partial_cmp(&b.low).unwrap_or(Ordering::Equal));
        wanted.dedup_by(|a, b| (&a.low, &a.high) == (&b.low, &b.high));
        let has_ranges = items.iter().any(|item| matches!(item, Listed::Range(_)));
        Ok(Self { coordinate, wanted, has_ranges, position: 0, found: PicksBuilder::default(), extent: None })
    }

    /// The error says what is wrong with the coordinate.
    pub fn feed<'b>(&mut self, items: impl Iterator<Item = &'b [u8]>) -> Result<(), String> {
        for item in items {
            self.position += 1;
            let Some(label) = self.coordinate.label(item) else { continue };
            // Only the wanted labels next to it in order are compared with it, so a long list takes no longer.
            let above = self.wanted.partition_point(|wanted| wanted.low.iter().all(|low| *low <= label));
            let first = if self.has_ranges { 0 } else { above.saturating_sub(1) };
            if self.wanted[first..above].iter_mut().fold(false, |is_wanted, wanted| wanted.meet(&label) | is_wanted) {
                self.found.push(self.position - 1);
            }
            let near = self.wanted.iter_mut().take(above + NEIGHBOURS).skip(above.saturating_sub(NEIGHBOURS));
            near.filter(|wanted| wanted.only.is_some() && !wanted.is_found)
                .for_each(|wanted| wanted.note_nearness(&label));
            if self.found.sequence_count() > MOST_SEQUENCES {
                return Err(format!("has those labels in over {MOST_SEQUENCES} places"));
            }
            match &mut self.extent {
                None => self.extent = Some((label.clone(), label)),
                Some((least, _)) if label < *least => *least = label,
                Some((_, greatest)) if label > *greatest => *greatest = label,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// What was found in the coordinate of this `title`, and a warning if a date in a list may have meant more.
    pub fn finish(self, title: &str) -> Result<(Picks, Option<String>), String> {
        let show = |label: &Label| self.coordinate.show(label);
        if let Some(missing) = self.wanted.iter().find(|wanted| !wanted.is_found) {
            let Some((least, greatest)) = &self.extent else {
                return Err(format!("it selects nothing: {title} has no values"));
            };
            let extent = format!("{title} has {} values from {} to {}", self.position, show(least), show(greatest));
            let nearest = join(missing.nearest.iter().map(|(_, label)| show(label)), " and ");
            return Err(match missing.only {
                Some(typed) if nearest.is_empty() => format!("'{typed}' is not on the axis: {extent}"),
                Some(typed) => {
                    format!("'{typed}' is not on the axis, where the nearest labels are {nearest}: {extent}")
                }
                None if self.wanted.len() > 1 => format!("one of its ranges selects nothing: {extent}"),
                None => format!("it selects nothing: {extent}"),
            });
        }
        let narrower = self.wanted.iter().filter(|wanted| wanted.has_more).find_map(|wanted| wanted.only).map(|typed| {
            format!("in a list, {typed} is the one step at which it starts, as in xarray. For all of it, write {typed}..{typed}")
        });
        Ok((self.found.finish(), narrower))
    }
}
