//! One pass over the labels of a coordinate, which need not be sorted.

use std::cmp::Ordering;

use super::cf::{Coordinate, Label};
use super::selection::{Labels, Listed};
use crate::grid::{Picks, PicksBuilder};
use crate::json::excerpt;
use crate::text::join;

/// What is found may lie in so many evenly spaced sequences. More would take memory that nothing has counted.
const MOST_SEQUENCES: usize = 50_000;

pub struct Search<'a> {
    coordinate: &'a Coordinate,
    /// Ascending. They do not overlap.
    singles: Vec<Wanted<'a>>,
    ranges: Vec<Wanted<'a>>,
    position: u64,
    found: PicksBuilder,
    extent: Option<(Label, Label)>,
}

/// A second pass, for the two labels that are most like one that is not there.
pub struct Nearest {
    missing: Label,
    /// With how unlike they are.
    found: Vec<(f64, Label)>,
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
        Ok(Self { only, low, high, period_end, is_found: false, has_more: false })
    }

    /// Returns whether it is wanted.
    fn meet(&mut self, label: &Label) -> bool {
        let is_above_low = self.low.iter().all(|low| low <= label);
        let is_wanted = is_above_low && self.high.iter().all(|high| label <= high);
        self.is_found |= is_wanted;
        self.has_more |= is_above_low && !is_wanted && self.period_end.as_ref().is_some_and(|end| label <= end);
        is_wanted
    }
}

impl Nearest {
    pub fn feed(&mut self, label: Label) {
        let distance = match (&self.missing, &label) {
            (Label::Number(missing), Label::Number(other)) => (missing.as_f64() - other.as_f64()).abs(),
            (Label::Text(missing), Label::Text(other)) => {
                1.0 - strsim::jaro_winkler(&missing.to_lowercase(), &other.to_lowercase())
            }
            _ => f64::INFINITY,
        };
        let place = self.found.partition_point(|(nearer, _)| *nearer <= distance);
        if place < 2 && self.found.iter().all(|(_, known)| *known != label) {
            self.found.insert(place, (distance, label));
            self.found.truncate(2);
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(coordinate: &'a Coordinate, items: &'a [Listed]) -> Result<Self, String> {
        let (mut singles, mut ranges) = (Vec::new(), Vec::new());
        for item in items {
            let kind = if matches!(item, Listed::One(_)) { &mut singles } else { &mut ranges };
            kind.push(Wanted::new(coordinate, item)?);
        }
        singles.sort_by(|a, b| a.low.partial_cmp(&b.low).unwrap_or(Ordering::Equal));
        singles.dedup_by(|a, b| (&a.low, &a.high) == (&b.low, &b.high));
        Ok(Self { coordinate, singles, ranges, position: 0, found: PicksBuilder::default(), extent: None })
    }

    /// Takes the next label, unless that item has none. The error says what is wrong with the coordinate.
    pub fn feed(&mut self, label: Option<Label>) -> Result<(), String> {
        self.position += 1;
        let Some(label) = label else { return Ok(()) };
        let above = self.singles.partition_point(|wanted| wanted.low.iter().all(|low| *low <= label));
        let candidates = self.singles[..above].last_mut().into_iter().chain(&mut self.ranges);
        if candidates.fold(false, |is_wanted, wanted| wanted.meet(&label) | is_wanted) {
            self.found.push(self.position - 1);
        }
        if self.found.sequence_count() > MOST_SEQUENCES {
            return Err(format!("has those labels in over {MOST_SEQUENCES} places"));
        }
        match &mut self.extent {
            None => self.extent = Some((label.clone(), label)),
            Some((least, _)) if label < *least => *least = label,
            Some((_, greatest)) if label > *greatest => *greatest = label,
            Some(_) => {}
        }
        Ok(())
    }

    fn missing(&self) -> Option<&Wanted<'a>> {
        self.singles.iter().chain(&self.ranges).find(|wanted| !wanted.is_found)
    }

    /// If a label that was asked for is not there.
    pub fn nearest(&self) -> Option<Nearest> {
        let missing = self.missing().filter(|wanted| wanted.only.is_some())?.low.clone()?;
        Some(Nearest { missing, found: Vec::new() })
    }

    /// What was found in the coordinate of this `title`, and a warning if a date in a list may have meant more.
    pub fn finish(self, title: &str, nearest: Option<Nearest>) -> Result<(Picks, Option<String>), String> {
        let show = |label: &Label| excerpt(&self.coordinate.show(label));
        if let Some(missing) = self.missing() {
            let Some((least, greatest)) = &self.extent else {
                return Err(format!("it selects nothing: {title} has no values"));
            };
            let extent = format!("{title} has {} values from {} to {}", self.position, show(least), show(greatest));
            let nearest =
                join(nearest.iter().flat_map(|nearest| &nearest.found).map(|(_, label)| show(label)), " and ");
            return Err(match missing.only {
                Some(typed) if nearest.is_empty() => format!("'{typed}' is not on the axis: {extent}"),
                Some(typed) => {
                    format!("'{typed}' is not on the axis, where the nearest labels are {nearest}: {extent}")
                }
                None if self.singles.len() + self.ranges.len() > 1 => {
                    format!("one of its ranges selects nothing: {extent}")
                }
                None => format!("it selects nothing: {extent}"),
            });
        }
        let narrower = self.singles.iter().filter(|wanted| wanted.has_more).find_map(|wanted| wanted.only).map(|typed| {
            format!("in a list, {typed} is the one step at which it starts, as in xarray. For all of it, write {typed}..{typed}")
        });
        Ok((self.found.finish(), narrower))
    }
}
