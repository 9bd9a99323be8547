//! Finding box shapes: those that read the source least, and larger ones that still fit.

use super::spec::{ArraySpec, clip};
use crate::grid::{Region, gcd};

/// A shape to cut a region into, and how many chunks' worth of the source this reads.
#[derive(Debug, Clone)]
pub struct Cut {
    pub shape: Vec<u64>,
    pub elements: f64,
    pub reads: f64,
}

/// Boxes of whole target objects that no smaller box beats, from the smallest to the one that reads least.
pub fn object_cuts(spec: &ArraySpec, region: &Region) -> Vec<Cut> {
    frontier(spec, region, |axis| {
        let unit = spec.object()[axis];
        lengths(unit, (region.0[axis].end - region.0[axis].start).div_ceil(unit), spec.axes[axis].supply())
    })
}

/// The same among the boxes that cut a target shard.
pub fn cuts_of_a_shard(spec: &ArraySpec, region: &Region) -> Vec<Cut> {
    frontier(spec, region, |axis| {
        let (unit, count) = (spec.chunks[axis], spec.object()[axis] / spec.chunks[axis]);
        let small = (1..=count.isqrt()).filter(|&divisor| count.is_multiple_of(divisor));
        let divisors = small.flat_map(|divisor| [divisor * unit, count / divisor * unit]);
        divisors.chain(lengths(unit, count, spec.axes[axis].supply())).collect()
    })
}

/// Lengths worth trying for runs of up to `count` units: even ones, and those that end where a source `chunk` does.
fn lengths(unit: u64, count: u64, chunk: u64) -> Vec<u64> {
    let period = chunk / gcd(unit, chunk);
    let even = ladder(count).map(|units| balanced(count, units));
    let aligned = ladder(count / period).map(|periods| periods * period);
    even.chain(aligned).chain([count]).map(|units| units * unit).collect()
}

/// 1, 2, 3, … up to `last`, in steps that grow by an eighth.
fn ladder(last: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(1u64), |&rung| rung.checked_add((rung / 8).max(1))).take_while(move |&rung| rung <= last)
}

/// The shortest length that cuts `count` into as few runs as `most` does.
fn balanced(count: u64, most: u64) -> u64 {
    count.div_ceil(count.div_ceil(most))
}

/// Size and reads are both products over the axes, so the best pairs can be built an axis at a time.
fn frontier(spec: &ArraySpec, region: &Region, lengths: impl Fn(usize) -> Vec<u64>) -> Vec<Cut> {
    let mut cuts = vec![Cut { shape: Vec::new(), elements: 1.0, reads: 1.0 }];
    for (axis, range) in region.0.iter().enumerate() {
        let along = lengths(axis)
            .into_iter()
            .map(|length| (length.min(range.end - range.start) as f64, spec.work_along(axis, range, length), length));
        let along = undominated(along.collect());
        let pairs = cuts.iter().flat_map(|cut| {
            along
                .iter()
                .map(move |&(elements, reads, length)| (cut.elements * elements, cut.reads * reads, (cut, length)))
        });
        let longer = undominated(pairs.collect()).into_iter().map(|(elements, reads, (cut, length))| Cut {
            shape: [&cut.shape[..], &[length]].concat(),
            elements,
            reads,
        });
        cuts = longer.collect();
    }
    cuts
}

/// Keeps the `(size, reads, _)` that read notably less than every smaller one, and the one that reads least.
fn undominated<T>(mut options: Vec<(f64, f64, T)>) -> Vec<(f64, f64, T)> {
    options.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let least = options.iter().map(|option| option.1).fold(f64::INFINITY, f64::min);
    let mut best = f64::INFINITY;
    options.retain(|&(_, reads, _)| {
        let better = reads < 0.98 * best || (reads == least && reads < best);
        best = if better { reads } else { best };
        better
    });
    options
}

/// Multiplies `shape` along each axis, the last first, towards `bounds` for as long as it `fits`.
pub fn multiply(shape: &mut [u64], bounds: &[u64], fits: impl Fn(&[u64]) -> bool) {
    for axis in (0..shape.len()).rev() {
        let (unit, count) = (shape[axis], bounds[axis].div_ceil(shape[axis]).max(1));
        let (mut good, mut bad) = (1, count + 1);
        while bad - good > 1 {
            let factor = good + (bad - good) / 2;
            shape[axis] = unit * factor;
            if fits(shape) { good = factor } else { bad = factor }
        }
        shape[axis] = unit * balanced(count, good);
        if !fits(shape) {
            shape[axis] = unit * good;
        }
    }
}

/// Enlarges a block of target chunks, first towards `wanted`, then towards `whole`.
///
/// A block is either a part of one shard or made of whole shards, so that shards are written one after another.
pub fn enlarge(spec: &ArraySpec, block: &mut [u64], wanted: &[u64], whole: &[u64], fits: impl Fn(&[u64]) -> bool) {
    let wanted = clip(wanted, whole);
    let shard = spec.object();
    if block.iter().zip(shard).all(|(len, shard)| len <= shard) {
        for bounds in [&wanted, whole] {
            multiply(block, &clip(bounds, shard), |block| fits(&clip(block, shard)));
            block.copy_from_slice(&clip(block, shard));
        }
    }
    if (0..block.len()).all(|axis| block[axis] >= spec.object()[axis].min(whole[axis])) {
        block.copy_from_slice(&spec.whole_objects(block));
        multiply(block, &wanted, &fits);
        multiply(block, whole, &fits);
    }
}
