//! Where the steps of a source go in the target that they are appended to.

use std::ops::Range;
use std::sync::Arc;

use super::labels::Labels;
use super::succession::{Finder, check_follows};
use crate::grid::{Base, Picks, whole_ranges};
use crate::request::Overlap;
use crate::zarr::members::{Member, Members};

/// An array's members, what is selected of them, and what the target has of it.
pub type Joined = (Members, Vec<Picks>, Base);

/// Consecutive steps of the source, and where the first of them goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Placed {
    pub steps: Range<u64>,
    pub position: u64,
}

#[derive(Clone, Default)]
pub struct Placement {
    /// By position.
    pub runs: Vec<Placed>,
    pub gap: Option<String>,
}

impl Placed {
    pub fn positions(&self) -> Range<u64> {
        self.position..self.position + (self.steps.end - self.steps.start)
    }
}

impl Placement {
    /// All `count` steps, from `position` on.
    pub fn at(position: u64, count: u64) -> Self {
        Self { runs: Vec::from_iter((count > 0).then_some(Placed { steps: 0..count, position })), gap: None }
    }

    /// The error says what is wrong with the `new` labels, and the remedy.
    pub fn by_labels(old: &Labels, new: &Labels, overlap: Option<Overlap>) -> Result<Self, String> {
        let (finder, mut runs, mut repeat) = (Finder::new(old), Vec::<Placed>::new(), 0);
        let (mut shared, mut end) = (Vec::new(), old.len());
        for step in 0..new.len() {
            repeat = if step > 0 && new.get(step) == new.get(step - 1) { repeat + 1 } else { 0 };
            let position = match finder.find(&new.get(step), repeat) {
                Some(position) => {
                    shared.push(step);
                    if overlap != Some(Overlap::Last) {
                        continue;
                    }
                    position
                }
                None => {
                    end += 1;
                    end - 1
                }
            };
            match runs.last_mut().filter(|run| (run.steps.end, run.positions().end) == (step, position)) {
                Some(run) => run.steps.end += 1,
                None => runs.push(Placed { steps: step..step + 1, position }),
            }
        }
        if let (Some(&first), Some(&last), None) = (shared.first(), shared.last(), overlap) {
            let counted = if first == last { "the label".to_owned() } else { format!("{} labels, from", shared.len()) };
            return Err(format!(
                "overlaps: the target already has {counted} {}. Skip them with --overlap first, or replace them \
                 with --overlap last",
                new.show_range(first, last)
            ));
        }
        runs.sort_by_key(|run| run.position);
        if let Some(pair) = runs.windows(2).find(|pair| pair[0].positions().end > pair[1].position) {
            return Err(format!(
                "has {} twice. Mend the source, or leave one out with --isel",
                new.show(pair[1].steps.start)
            ));
        }
        let is_new = |step: &u64| shared.binary_search(step).is_err();
        let added = (0..new.len()).find(is_new).map_or(0..0, |first| first..new.len());
        let remedy = "Steps can only be added at the end: leave earlier ones out with --sel, mend the source, or write \
                      the target afresh from all its parts";
        let gap = check_follows(old, old.len(), new, added).map_err(|problem| format!("{problem}. {remedy}"))?;
        Ok(Self { runs, gap })
    }

    /// Without what goes before `position`.
    pub fn starting_at(mut self, position: u64) -> Self {
        self.runs.retain(|run| run.positions().end > position);
        for run in self.runs.iter_mut().filter(|run| run.position < position) {
            (run.steps.start, run.position) = (run.steps.start + position - run.position, position);
        }
        self
    }

    /// The `selected` steps of `members` at their positions in an array of the shape `held`, with blanks between them.
    pub fn line_up(&self, members: &Arc<Members>, selected: &[Picks], axis: usize, held: Vec<u64>) -> Joined {
        let old_length = held[axis];
        let length = self.runs.last().map_or(0, |run| run.positions().end).max(old_length);
        let (mut row, mut reread, mut end) = (Row::default(), Vec::new(), 0);
        for run in &self.runs {
            if run.position > end {
                row.push([members.blank(axis, run.position - end)], &(0..run.position - end).into());
            }
            for (leg, _) in selected[axis].slice(&run.steps).legs() {
                row.push(members.cut(axis, leg.hull()), &leg);
            }
            end = run.positions().end;
            reread.extend((run.position < old_length).then(|| run.position..end.min(old_length)));
        }
        if length > end || row.stretches.is_empty() {
            row.push([members.blank(axis, length - end)], &(0..length - end).into());
        }
        let mut base = Base::kept(held);
        if !reread.is_empty() {
            base.reread.insert(whole_ranges(&base.shape))[axis] = reread;
        }
        let mut picks = selected.to_vec();
        picks[axis] = if row.length == length { (0..length).into() } else { Picks::of_legs(&row.taken).sorted() };
        (Members::new(row.stretches, Some(axis), members.joint().1), picks, base)
    }
}

/// Stretches side by side, and the indices that are taken of them. A step leaves gaps, and so makes no more stretches.
#[derive(Default)]
struct Row {
    stretches: Vec<(Member, Range<u64>)>,
    taken: Vec<Picks>,
    length: u64,
}

impl Row {
    /// The `stretches` supply the hull of `picks`.
    fn push(&mut self, stretches: impl IntoIterator<Item = (Member, Range<u64>)>, picks: &Picks) {
        self.stretches.extend(stretches);
        self.taken.push(picks.moved(picks.hull().start, self.length));
        self.length += picks.hull().count() as u64;
    }
}
