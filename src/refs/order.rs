//! Puts parts in the order of their coordinate, and notices overlaps and gaps.

use std::cmp::Ordering;

use futures::{StreamExt, TryStreamExt, stream};

use super::find::{PARTS_AT_ONCE, numbered_pieces};
use super::part::Part;
use crate::error::Result;
use crate::grid::Region;
use crate::request::cf::{Coordinate, Label};
use crate::request::names::{Names, text_attribute};
use crate::zarr::Number;

/// Numbers in names that start below this are taken for task ids, which count in ones.
const SMALL_ID: u64 = 100;
/// A step between two parts is a gap if it is this many times the longest step inside them. Months differ less.
const GAP: f64 = 1.5;

/// One part's stretch of the coordinate.
struct Span {
    coordinate: Coordinate,
    first: Number,
    last: Number,
    /// `None` for a single value.
    direction: Option<Ordering>,
    longest_step: f64,
}

impl Span {
    /// `None` unless the values are numbers or dates, and sorted.
    async fn read(part: &Part, path: &str) -> Result<Option<Self>> {
        let array = part.array(path);
        let Some(coordinate) = Coordinate::of(array) else { return Ok(None) };
        let items = part.read(path, &Region::whole(&array.shape)).await?;
        let mut span: Option<Self> = None;
        for item in items.chunks_exact(coordinate.item_size()) {
            let Some(Label::Number(value)) = coordinate.label(item) else { return Ok(None) };
            let span = span.get_or_insert_with(|| Self {
                coordinate: coordinate.clone(),
                first: value,
                last: value,
                direction: None,
                longest_step: 0.0,
            });
            if let Some(direction) = span.last.partial_cmp(&value).filter(|order| order.is_ne())
                && *span.direction.get_or_insert(direction) != direction
            {
                return Ok(None);
            }
            span.longest_step = span.longest_step.max(distance(span.last, value));
            span.last = value;
        }
        Ok(span)
    }

    fn show(&self) -> String {
        let [first, last] = [self.first, self.last].map(|value| self.coordinate.show(&Label::Number(value)));
        format!("{first} to {last}")
    }
}

fn distance(a: Number, b: Number) -> f64 {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        _ => (a.as_f64() - b.as_f64()).abs(),
    }
}

/// The path of the array that labels the joined dimension.
fn coordinate(part: &Part) -> Option<String> {
    let names = Names::new(&part.dataset);
    let found = part.members.values().find_map(|member| names.coordinate(names.array(member.index), member.axis?))?;
    Some(names.array(found).path.clone())
}

pub async fn sort(parts: Vec<Part>, dim: &str, warnings: &mut Vec<String>) -> Result<Vec<Part>> {
    let path = coordinate(&parts[0]);
    let mut spans = None;
    if let Some(path) = &path {
        let read = stream::iter(0..parts.len()).map(|index| Span::read(&parts[index], path)).buffered(PARTS_AT_ONCE);
        spans = read.try_collect::<Vec<_>>().await?.into_iter().collect::<Option<Vec<Span>>>();
    }
    let Some((spans, path)) = spans.zip(path) else {
        check_numbering(&parts, |_| true)?;
        if parts.len() > 1 {
            warnings
                .push(format!("'{dim}' has no sorted coordinate, so the parts are joined in the order of their names"));
        }
        return Ok(parts);
    };
    check_comparable(&parts, &spans, &path)?;
    let direction = spans.iter().find_map(|span| span.direction).unwrap_or(Ordering::Less);
    let mut sorted: Vec<(Part, Span)> = parts.into_iter().zip(spans).collect();
    sorted.sort_by(|(_, a), (_, b)| a.first.partial_cmp(&b.first).unwrap_or(Ordering::Equal));
    if direction == Ordering::Greater {
        sorted.reverse();
    }
    let (parts, spans): (Vec<Part>, Vec<Span>) = sorted.into_iter().unzip();
    if let Some(at) = spans.iter().position(|span| span.direction == Some(direction.reverse())) {
        return Err(parts[at].place.refuse(format!("'{dim}' runs from {}, against the other parts", spans[at].show())));
    }
    let between = |at: usize| {
        format!(
            "it runs from {} here, and from {} in {}",
            spans[at].show(),
            spans[at - 1].show(),
            parts[at - 1].place.location
        )
    };
    if let Some(at) = (1..parts.len()).find(|&at| spans[at - 1].last.partial_cmp(&spans[at].first) != Some(direction)) {
        return Err(parts[at].place.refuse(format!("the coordinate '{dim}' overlaps: {}", between(at))));
    }
    let usual_step = |at: usize| spans[at - 1].longest_step.max(spans[at].longest_step);
    let step = |at: usize| distance(spans[at - 1].last, spans[at].first);
    let shortest = (1..parts.len()).map(step).fold(f64::INFINITY, f64::min);
    let jumps = |at: usize| step(at) > GAP * if usual_step(at) > 0.0 { usual_step(at) } else { shortest };
    check_numbering(&parts, |at| jumps(at) || usual_step(at) == 0.0 && parts.len() == 2)?;
    if let Some(at) = (1..parts.len()).find(|&at| jumps(at)) {
        warnings.push(format!("'{dim}' has a gap before {}: {}", parts[at].place.location, between(at)));
    }
    Ok(parts)
}

/// Values in different calendars, or in units that are not dates, cannot be put in order.
fn check_comparable(parts: &[Part], spans: &[Span], path: &str) -> Result<()> {
    for (part, span) in parts.iter().zip(spans) {
        match spans[0].coordinate.time().zip(span.coordinate.time()) {
            Some((first, ours)) if first.shares_calendar(&ours) => {}
            Some(_) => {
                let calendar = |part: &Part| text_attribute(&part.array(path).attributes, "calendar");
                let [ours, theirs] = [part, &parts[0]].map(|part| calendar(part).unwrap_or("standard".to_owned()));
                return Err(part.differs(&parts[0], path, "the calendar", &ours, &theirs));
            }
            None => super::agree::units(&parts[0], part, path)?,
        }
    }
    Ok(())
}

/// Refuses a skipped number in the parts' names, where `may_be_gap` does not show the coordinate running on.
fn check_numbering(parts: &[Part], may_be_gap: impl Fn(usize) -> bool) -> Result<()> {
    let names: Vec<String> = parts.iter().map(|part| part.place.location.path().to_owned()).collect();
    match skipped(&names).into_iter().find(|&(at, _)| may_be_gap(at)) {
        None => Ok(()),
        Some((at, number)) => Err(parts[at].place.refuse(format!(
            "there is a gap in the parts' numbers between {} and this one: part {number:02} is missing",
            parts[at - 1].place.location
        ))),
    }
}

/// For names that differ in a number alone: each position before which the count skips, and the number skipped.
fn skipped(names: &[String]) -> Vec<(usize, u64)> {
    let pieces: Vec<_> = names.iter().map(|name| numbered_pieces(name)).collect();
    let number = |name: &Vec<Result<u64, String>>, at: usize| {
        let alike =
            name.len() == pieces[0].len() && name.iter().zip(&pieces[0]).all(|(a, b)| a == b || a.is_ok() && b.is_ok());
        name.get(at)?.clone().ok().filter(|_| alike)
    };
    let varying = (0..pieces[0].len()).find(|&at| pieces.iter().any(|name| name.get(at) != pieces[0].get(at)));
    let numbers: Option<Vec<u64>> = varying.and_then(|at| pieces.iter().map(|name| number(name, at)).collect());
    let Some(numbers) = numbers.filter(|numbers| numbers.is_sorted() || numbers.iter().rev().is_sorted()) else {
        return Vec::new();
    };
    let difference = |at: usize| numbers[at].abs_diff(numbers[at - 1]);
    let counts_tasks = numbers.iter().any(|&number| number < SMALL_ID);
    let step = if counts_tasks { 1 } else { (1..numbers.len()).map(difference).min().unwrap_or(1).max(1) };
    let gaps = (1..numbers.len()).filter(|&at| difference(at) > step);
    gaps.map(|at| (at, numbers[at].min(numbers[at - 1]) + step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_numbers() {
        let skips = |names: &[&str]| skipped(&names.iter().map(|name| format!("v2/{name}/a.zarr")).collect::<Vec<_>>());
        assert_eq!(skips(&["00", "01", "03"]), [(2, 2)]);
        assert_eq!(skips(&["p0", "p2"]), [(1, 1)]);
        assert_eq!(skips(&["1950", "1960", "1980"]), [(2, 1970)]);
        for names in [&["1950", "1960"][..], &["9", "10", "11"], &["a1", "b3"], &["0", "2", "1"], &["7"]] {
            assert_eq!(skips(names), [], "{names:?}");
        }
    }
}
