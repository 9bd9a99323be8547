//! Whether the labels of a source carry on from those that a target has.

use std::cmp::Ordering;
use std::ops::Range;

use super::labels::{GAP, Labels, distance};
use crate::request::cf::Label;

/// A label that moves by up to this share of a step is still that of its step, as from a month's first day to its middle.
const CORRECTION: f64 = 0.75;

/// The positions of labels, for finding them.
pub struct Finder<'a> {
    labels: &'a Labels,
    /// The positions that have a label, in the labels' order.
    sorted: Vec<u64>,
}

impl<'a> Finder<'a> {
    pub fn new(labels: &'a Labels) -> Self {
        let mut sorted: Vec<u64> = (0..labels.len()).filter(|&at| labels.get(at).is_some()).collect();
        sorted.sort_by(|&a, &b| compare(&labels.get(a), &labels.get(b)));
        Self { labels, sorted }
    }

    /// The position at which `label` appears for the time after the `repeat`th.
    pub fn find(&self, label: &Option<Label>, repeat: usize) -> Option<u64> {
        let first = self.sorted.partition_point(|&at| compare(&self.labels.get(at), label).is_lt());
        self.sorted.get(first + repeat).copied().filter(|&at| compare(&self.labels.get(at), label).is_eq())
    }
}

fn compare(a: &Option<Label>, b: &Option<Label>) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Less)
}

/// Checks that the `added` positions of `new` follow the first `held` labels of `old`. Labels in no order may go on in
/// none. The error says how they go backwards, and the result where they leave a gap.
pub fn check_follows(old: &Labels, held: u64, new: &Labels, added: Range<u64>) -> Result<Option<String>, String> {
    let last = held.checked_sub(1).and_then(|last| old.number(last));
    let (Some(span), Some(mut before)) = (old.span_of(0..held), last) else { return Ok(None) };
    // Time runs forwards unless the target shows otherwise.
    let Some(direction) =
        span.direction.or(old.time().map(|_| Ordering::Less)).or(new.span().and_then(|span| span.direction))
    else {
        return Ok(None);
    };
    let allows_repeats = span.shortest_step == 0.0;
    let usual = if held > 1 { span.longest_step } else { new.span().map_or(f64::INFINITY, |span| span.shortest_step) };
    let mut gap = None;
    for position in added.clone() {
        let step = || {
            format!(
                "from {} to {}",
                if position == added.start { old.show(held - 1) } else { new.show(position - 1) },
                new.show(position)
            )
        };
        let number = new.number(position).ok_or_else(|| format!("goes {}", step()))?;
        match before.partial_cmp(&number) {
            Some(Ordering::Equal) if allows_repeats => {}
            Some(Ordering::Equal) => return Err(format!("repeats {}", new.show(position))),
            order if order == Some(direction) => {}
            _ => return Err(format!("goes backwards, {}", step())),
        }
        if gap.is_none() && distance(before, number) > GAP * usual {
            gap = Some(format!("has a gap, {}", step()));
        }
        before = number;
    }
    Ok(gap)
}

/// The step from the last of the `old` labels to the first of the `new`, if it is shorter than those before and after.
pub fn restart(old: &Labels, new: &Labels) -> Option<String> {
    let last = old.len().checked_sub(1).filter(|_| new.len() > 0)?;
    let steps = [old, new].into_iter().filter(|labels| labels.len() > 1).filter_map(Labels::span);
    let shortest = steps.map(|span| span.shortest_step).reduce(f64::min)?;
    let between = distance(old.number(last)?, new.number(0)?);
    // Months differ in length by less than this.
    (between > 0.0 && between < 0.9 * shortest).then(|| format!("from {} to {}", old.show(last), new.show(0)))
}

/// Checks the labels that a source has now against the `old` ones of its target, in the same way. Single labels may
/// have been corrected, as may all whose data is not `reread`, and steps put in between. Labels that grow count as steps,
/// as do those that `are_steps`.
pub fn check_updated(
    old: &Labels,
    new: &Labels,
    are_steps: bool,
    is_reread: impl Fn(u64) -> bool,
) -> Result<Option<String>, String> {
    let finder = Finder::new(new);
    let mut lost = None;
    for position in changed(old, new) {
        match (finder.find(&old.get(position), 0), lost) {
            (None, _) => lost = lost.or(is_reread(position).then_some(position)),
            (Some(now), Some(lost)) if now < position => {
                return Err(format!(
                    "no longer has {}, and later steps have moved up: the source shrank",
                    old.show(lost)
                ));
            }
            (Some(_), _) => {}
        }
    }
    let gap = check_follows(new, old.len(), new, old.len()..new.len())?;
    if are_steps || new.len() > old.len() {
        check_no_step_lost(old, &finder, is_reread)?;
    }
    Ok(gap)
}

/// The positions at which `old` has a label that `new` does not have there.
fn changed(old: &Labels, new: &Labels) -> impl Iterator<Item = u64> {
    (0..old.len()).filter(|&at| old.get(at).is_some() && old.get(at) != new.get(at))
}

/// Checks that no other step has taken the place of one that the target has, as when a source holds only the latest
/// steps. A label that is gone was merely corrected, if the data at its position is not `reread`, or if the new one is
/// within a step of the target's range and no other has moved.
fn check_no_step_lost(old: &Labels, finder: &Finder, is_reread: impl Fn(u64) -> bool) -> Result<(), String> {
    let new = finder.labels;
    let is_kept = |at: &u64| finder.find(&old.get(*at), 0).is_some();
    let has_moved = changed(old, new).any(|at| is_kept(&at));
    let is_all_gone = changed(old, new).count() as u64 == old.len();
    let range = old.span().filter(|_| old.len() > 1).zip(old.len().checked_sub(1).and_then(|last| old.number(last)));
    let is_another_step = |at: u64| match range.zip(new.number(at)) {
        Some(((span, last), label)) => {
            let (to_ends, extent) = ([span.first, last].map(|end| distance(end, label)), distance(span.first, last));
            to_ends[0].max(to_ends[1]) - extent > CORRECTION * span.shortest_step
        }
        None => is_all_gone,
    };
    let lost = changed(old, new).find(|&at| !is_kept(&at) && is_reread(at) && (has_moved || is_another_step(at)));
    let Some(at) = lost else { return Ok(()) };
    Err(format!(
        "no longer has {}, and has {} in its place: the source shrank. An update needs all of the data: add a source \
         of further steps with --append",
        old.show(at),
        new.show(at)
    ))
}
