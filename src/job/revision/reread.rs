//! What an update reads from the source again.

use super::examine::Examined;
use crate::budget::lock;
use crate::error::Result;
use crate::grid::{Base, Ranges, Region, merged, ranges_of};
use crate::record::{Fingerprint, Ledger, Record};
use crate::setup::{Division, Known, Setup, Survey, changed};

/// The most ranges of the axes that have most. Each combination of them is a box, and any further axis has one range.
const MOST_RANGES: [usize; 3] = [256, 4, 4];

pub struct Comparison<'a> {
    pub setup: &'a Setup,
    pub division: &'a Division,
    pub survey: &'a Survey,
    pub fingerprint: &'a Fingerprint,
    /// The last job that read all of the source, and its ledger.
    pub job: &'a Record,
    pub ledger: Ledger,
    /// Whether the target still holds what that job read.
    pub is_trusted: bool,
}

impl Comparison<'_> {
    /// For each array.
    pub async fn bases(&self, examined: &Examined) -> Result<Vec<Option<Base>>> {
        let earlier =
            self.ledger.slabs(self.setup.spare_memory()).await.map_err(|error| self.setup.limits.restate(error))?;
        let mut bases = Vec::new();
        for (number, transfer) in self.division.whole.transfers.iter().enumerate() {
            let path = &transfer.path;
            let Some((shape, print)) = examined.shapes[number].clone().zip(self.job.fingerprint.arrays.get(path))
            else {
                bases.push(None);
                continue;
            };
            let slabs = lock(&self.survey.slabs).as_ref().and_then(|file| file.arrays.get(path).cloned());
            let was = Known { print, slabs: earlier.as_ref().and_then(|file| file.arrays.get(path)) };
            let now = Known { print: &self.fingerprint.arrays[path], slabs: slabs.as_ref() };
            let is_recast = !print.agrees_on(now.print, &["codecs", "data type", "fill value"]);
            let Some(recorded) = print.shape().filter(|_| self.is_trusted && !is_recast) else {
                bases.push(Some(Base { is_recast, ..Base::reread_whole(shape) }));
                continue;
            };
            let mut doubted = changed(&self.setup.source, number, transfer, was, now).await?;
            // Steps that were appended since came from another source.
            doubted.extend(Base::kept(recorded).added_boxes(&Region::whole(&shape)).iter().map(ranges_of));
            doubted.extend(examined.lost[number].clone());
            bases.push(Some(Base { reread: union(doubted, &shape), ..Base::kept(shape) }));
        }
        Ok(bases)
    }
}

/// One set of boxes inside `shape` that holds all of `sets` there.
fn union(sets: Vec<Ranges>, shape: &[u64]) -> Option<Ranges> {
    let mut all: Option<Ranges> = None;
    for mut set in sets {
        for (ranges, &length) in set.iter_mut().zip(shape) {
            ranges.iter_mut().for_each(|range| range.end = range.end.min(length));
            ranges.retain(|range| !range.is_empty());
        }
        if !set.iter().any(Vec::is_empty) {
            let all = all.get_or_insert_with(|| vec![Vec::new(); shape.len()]);
            all.iter_mut().zip(set).for_each(|(all, ranges)| all.extend(ranges));
        }
    }
    let mut all: Ranges = all?.into_iter().map(|ranges| merged(ranges, usize::MAX)).collect();
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(all[axis].len()));
    for (axis, most) in axes.into_iter().zip(MOST_RANGES.into_iter().chain(std::iter::repeat(1))) {
        all[axis] = merged(std::mem::take(&mut all[axis]), most);
    }
    Some(all)
}
