//! Which part supplies each stretch of one array.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::families::Families;
use super::timeline::{Run, Timeline};

#[derive(Default)]
pub struct Cover {
    pub supplied: Vec<Run>,
    /// What is supplied, and the same stretch in a part of another family, where it should have the same values.
    pub repeated: Vec<[Run; 2]>,
    /// By the part that loses.
    pub overlaps: BTreeMap<usize, Shared>,
    pub lacking: Vec<Range<u64>>,
}

/// The steps of a part that rivals have too.
pub struct Shared {
    pub rival: usize,
    /// In the part.
    pub first: u64,
    pub last: u64,
    pub count: u64,
}

impl Cover {
    /// `holds` says which parts have the array.
    pub fn new(timeline: &Timeline, holds: impl Fn(usize) -> bool, families: &Families, last_wins: bool) -> Self {
        let mut runs = timeline.runs.iter().filter(|run| holds(run.part)).peekable();
        let (mut cover, mut latest_repeat) = (Self::default(), HashMap::new());
        let (mut active, mut position) = (Vec::<&Run>::new(), 0);
        while position < timeline.len {
            active.retain(|run| run.end() > position);
            active.extend(std::iter::from_fn(|| runs.next_if(|run| run.position <= position)));
            active.sort_by_key(|run| if last_wins { usize::MAX - run.part } else { run.part });
            let ends = active.iter().map(|run| run.end()).chain(runs.peek().map(|run| run.position));
            let end = ends.min().unwrap_or(timeline.len);
            let cut = |run: &&Run| Run {
                part: run.part,
                start: run.start + position - run.position,
                position,
                len: end - position,
            };
            let winners = cover.winners(active.iter().map(cut), families);
            match winners.split_first() {
                Some((first, others)) => cover.supply(*first, others, &mut latest_repeat),
                None => cover.lacking.push(position..end),
            }
            position = end;
        }
        cover
    }

    /// One of each set of rivals, in the order of the parts.
    fn winners(&mut self, runs: impl Iterator<Item = Run>, families: &Families) -> Vec<Run> {
        let mut winners: Vec<Run> = Vec::new();
        for run in runs {
            let Some(rival) = winners.iter().find(|winner| families.are_rivals(winner.part, run.part)) else {
                winners.push(run);
                continue;
            };
            let shared = Shared { rival: rival.part, first: run.start, last: 0, count: 0 };
            let shared = self.overlaps.entry(run.part).or_insert(shared);
            (shared.last, shared.count) = (run.start + run.len - 1, shared.count + run.len);
        }
        winners.sort_by_key(|run| run.part);
        winners
    }

    fn supply(&mut self, first: Run, others: &[Run], latest_repeat: &mut HashMap<usize, usize>) {
        if !self.supplied.last_mut().is_some_and(|last| last.absorb(&first)) {
            self.supplied.push(first);
        }
        for other in others {
            let longer = latest_repeat.get(&other.part).and_then(|&at: &usize| {
                let [mut a, mut b] = self.repeated[at];
                (a.absorb(&first) && b.absorb(other)).then_some((at, [a, b]))
            });
            if let Some((at, pair)) = longer {
                self.repeated[at] = pair;
            } else {
                latest_repeat.insert(other.part, self.repeated.len());
                self.repeated.push([first, *other]);
            }
        }
    }
}
