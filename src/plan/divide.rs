//! Which task writes which target object. It follows from shapes alone, never from a node's memory.

use super::spec::ArraySpec;
use crate::grid::{Region, gcd};
use crate::units::KIB;

/// Writing an object takes about as long as moving this many bytes.
const OBJECT_WEIGHT: f64 = (64 * KIB) as f64;
/// A task does not start on an array for less than this much of its load.
const SLIVER: f64 = 0.05;

/// The part of an array that one task writes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Share {
    pub array: usize,
    /// On the boundaries of target objects, or the array's end.
    pub region: Region,
}

/// Lays the arrays end to end, cuts that line into equal loads, and cuts each array that two tasks meet in.
pub fn divide(specs: &[ArraySpec], tasks: u32) -> Vec<Vec<Share>> {
    divide_work(specs, &specs.iter().map(|spec| Some(spec.whole())).collect::<Vec<_>>(), tasks)
}

/// The same where only one box of whole objects in each array takes `work`, or none does. The shares at the faces of
/// that box reach on to the array's ends, so that every object still has an owner.
pub fn divide_work(specs: &[ArraySpec], work: &[Option<Region>], tasks: u32) -> Vec<Vec<Share>> {
    let weight = |(spec, work): (&ArraySpec, &Option<Region>)| {
        let Some(region) = work else { return 1.0 };
        spec.bytes(&region.shape()) as f64 + region.cells_touched(spec.object()).len().max(1) as f64 * OBJECT_WEIGHT
    };
    let load = specs.iter().zip(work).map(weight).sum::<f64>() / f64::from(tasks);
    let mut shares = vec![Vec::new(); tasks as usize];
    let task_at = |position: f64| (position as usize).min(tasks as usize - 1);
    let mut start = 0.0;
    for (array, (spec, work)) in specs.iter().zip(work).enumerate() {
        let end = start + weight((spec, work)) / load;
        let overlap = |task: usize| (task, end.min(task as f64 + 1.0) - start.max(task as f64));
        let mut takers: Vec<_> =
            (task_at(start)..=task_at(end)).map(overlap).filter(|taker| taker.1 > SLIVER).collect();
        if takers.is_empty() {
            takers.push((task_at((start + end) / 2.0), 1.0));
        }
        let (whole, work) = (spec.whole(), work.clone().unwrap_or_else(|| spec.whole()));
        let mut give = |task: usize, region| shares[task].push(Share { array, region: stretch(region, &work, &whole) });
        bisect(spec, work.clone(), &takers, &mut give);
        start = end;
    }
    shares
}

fn stretch(mut share: Region, work: &Region, whole: &Region) -> Region {
    for ((range, work), whole) in share.0.iter_mut().zip(&work.0).zip(&whole.0) {
        range.start = if range.start == work.start { whole.start } else { range.start };
        range.end = if range.end == work.end { whole.end } else { range.end };
    }
    share
}

/// Cuts `region` in two where the extra reads and the imbalance add up to the least, and so on.
fn bisect(spec: &ArraySpec, region: Region, takers: &[(usize, f64)], give: &mut impl FnMut(usize, Region)) {
    let total: f64 = takers.iter().map(|taker| taker.1).sum();
    let sums = takers[..takers.len() - 1].iter().scan(0.0, |sum, taker| {
        *sum += taker.1 / total;
        Some(*sum)
    });
    let fractions: Vec<f64> = sums.collect();
    let mut best: Option<(f64, usize, u64, usize)> = None;
    for (axis, range) in region.0.iter().enumerate().filter(|_| !fractions.is_empty() && !region.is_empty()) {
        let source = &spec.axes[axis];
        let reads = |range| source.steps(&range).count() as f64;
        for at in places(spec, axis, &region, fractions[(fractions.len() - 1) / 2]) {
            let extra = (reads(range.start..at) + reads(at..range.end)) / reads(range.clone());
            let first = (at - range.start) as f64 / (range.end - range.start) as f64;
            for (index, fraction) in fractions.iter().enumerate() {
                let cost = 2.0 * extra + (first / fraction).max((1.0 - first) / (1.0 - fraction));
                if best.is_none_or(|best| cost < best.0) {
                    best = Some((cost, axis, at, index + 1));
                }
            }
        }
    }
    let Some((_, axis, at, count)) = best else {
        let heaviest = takers.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or(&takers[0]);
        return give(heaviest.0, region);
    };
    let (mut first, mut second) = (region.clone(), region);
    (first.0[axis].end, second.0[axis].start) = (at, at);
    bisect(spec, first, &takers[..count], give);
    bisect(spec, second, &takers[count..], give);
}

/// Boundaries of target objects near `fraction` of the way, among them some that cut no source chunk.
fn places(spec: &ArraySpec, axis: usize, region: &Region, fraction: f64) -> Vec<u64> {
    let (range, object, chunk) = (&region.0[axis], spec.object()[axis], spec.axes[axis].supply());
    let ideal = range.start + ((range.end - range.start) as f64 * fraction) as u64;
    let aligned = (object / gcd(object, chunk)).saturating_mul(chunk);
    let around = |step: u64| [ideal / step * step, (ideal / step + 1).saturating_mul(step)];
    [object, aligned].into_iter().flat_map(around).filter(|&at| range.start < at && at < range.end).collect()
}
