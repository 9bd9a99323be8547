//! Where a sample is taken. It follows from shapes alone.
//!
//! A *site* is a box of source chunks, all of which are read. If it cannot be as long as a target chunk, the sample's
//! chunks are put together from shorter *windows* that lie side by side, so that they still have the real size.

use std::ops::Range;

use crate::grid::{Region, SourceAxis, product, unravel};
use crate::zarr::codec::Chain;
use crate::zarr::{Encoding, Transfer};

/// With fewer sites, one odd place would speak for all of an array.
const FEWEST_SITES: u64 = 4;
const MOST_SITES: u64 = 16;
const MOST_CHUNKS_AT_A_SITE: u64 = 1024;

/// What the sample of one array may take.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// The decoded size of the source chunks that are read, and their number. One is always read.
    pub source_bytes: u64,
    pub source_chunks: u64,
    /// The size of the chunks that are screened. Those of one site are held at a time, and are no more than `bytes`.
    pub screened_bytes: u64,
    /// The size of the chunks that are kept, and of one of them.
    pub bytes: u64,
    pub chunk_bytes: u64,
}

pub struct Site {
    /// Its target's chunks are those of the sample, uncompressed.
    pub transfer: Transfer,
    /// It divides those, and is the real chunk's shape where that was within reach.
    pub window: Vec<u64>,
}

/// `anchors` are positions of the target to start from, the best first. Without any, the sites are spread evenly.
pub fn sites(transfer: &Transfer, anchors: &[Vec<u64>], allowance: Allowance) -> Vec<Site> {
    let (axes, target) = (transfer.axes(&transfer.source.chunks), &transfer.target);
    let [source_item, item] = [&transfer.source, target].map(|side| side.item.unwrap_or(1).max(1) as u64);
    let chunk = shortened(target, allowance.chunk_bytes / item);
    let all: Vec<u64> = axes.iter().map(SourceAxis::step_count).collect();
    let needed: Vec<u64> =
        axes.iter().zip(&chunk).map(|(axis, &len)| axis.steps(&(0..len.min(axis.len()))).end).collect();

    let readable = allowance.source_bytes / product(&transfer.source.chunks).saturating_mul(source_item);
    let readable = readable.min(allowance.source_chunks).max(1);
    // A site that is a large part of the array speaks for itself.
    let is_large = product(&needed) <= readable && product(&needed) * FEWEST_SITES > product(&all);
    let fewest = if is_large { 1 } else { FEWEST_SITES };
    let holdable = allowance.bytes / (product(&chunk) * item);
    let count = (readable / product(&needed)).clamp(fewest, MOST_SITES).min(readable).min(holdable).max(1);
    let mut reach = vec![1; axes.len()];
    for &axis in target.order.iter().rev() {
        reach[axis] = needed[axis].min(readable / count / product(&reach)).max(1);
    }

    let boxes: Vec<u64> = all.iter().zip(&reach).map(|(all, reach)| all.div_ceil(*reach)).collect();
    let around = |anchor: &Vec<u64>| -> Vec<u64> {
        axes.iter()
            .zip(anchor)
            .zip(&reach)
            .map(|((axis, &at), reach)| axis.steps(&(at..at + 1)).start / reach)
            .collect()
    };
    let places: Vec<Vec<u64>> =
        if anchors.is_empty() { spread(&boxes, count) } else { anchors.iter().map(around).collect() };
    let mut extents: Vec<Region> = Vec::new();
    for place in places {
        let extent =
            axes.iter().zip(place).zip(&reach).map(|((axis, at), &reach)| extent(axis, at * reach, reach)).collect();
        if !extents.contains(&extent) && (extents.len() as u64) < count {
            extents.push(extent);
        }
    }
    let items = (allowance.screened_bytes / extents.len() as u64).min(allowance.bytes) / item;
    extents.iter().map(|extent| site(transfer, extent, &chunk, items)).collect()
}

/// The target's chunk, cut along its slowest axes to at most so many `items`.
fn shortened(target: &Encoding, items: u64) -> Vec<u64> {
    let mut chunk = vec![1; target.chunks.len()];
    for &axis in target.order.iter().rev() {
        chunk[axis] = target.chunks[axis].min(items / product(&chunk)).max(1);
    }
    chunk
}

/// One index from each of `count` equal parts of a grid. They follow no period, and are always the same.
fn spread(grid: &[u64], count: u64) -> Vec<Vec<u64>> {
    let (all, mut random) = (product(grid), fastrand::Rng::with_seed(0));
    let count = count.min(all);
    let edge = |part: u64| (u128::from(all) * u128::from(part) / u128::from(count)) as u64;
    (0..count).map(|part| unravel(random.u64(edge(part)..edge(part + 1)), grid)).collect()
}

/// The positions of `reach` steps from about `first` on.
fn extent(axis: &SourceAxis, first: u64, reach: u64) -> Range<u64> {
    let from = |first: u64| axis.positions(first).start..axis.positions(first + reach - 1).end;
    let first = first.min(axis.step_count() - reach);
    // The last chunk may be a sliver.
    let is_thin = first > 0 && 2 * from(first).count() < from(first - 1).count();
    from(first - u64::from(is_thin))
}

/// Chunks of about the shape `chunk`, spread evenly over `extent`, with at most so many `items` in all.
fn site(transfer: &Transfer, extent: &Region, chunk: &[u64], items: u64) -> Site {
    let (target, lengths, axes) = (&transfer.target, extent.shape(), 0..chunk.len());
    let is_whole = |axis: usize| lengths[axis] == target.shape[axis];
    let window: Vec<u64> =
        axes.clone().map(|axis| if is_whole(axis) { chunk[axis] } else { chunk[axis].min(lengths[axis]) }).collect();
    // Real chunks at the array's edge are padded, and so are the sample's.
    let windows_along = |axis: usize| match is_whole(axis) && window[axis] == target.chunks[axis] {
        true => lengths[axis].div_ceil(window[axis]),
        false => (lengths[axis] / window[axis]).max(1),
    };
    let windows: Vec<u64> = axes.clone().map(windows_along).collect();
    let most_folds = grown(&windows, &window, product(chunk) / product(&window));
    let places: Vec<u64> = axes.clone().map(|axis| windows[axis].div_ceil(most_folds[axis])).collect();
    let chunks: Vec<u64> = axes.clone().map(|axis| windows[axis].div_ceil(places[axis]) * window[axis]).collect();
    let taken = grown(&places, &vec![1; chunk.len()], (items / product(&chunks)).min(MOST_CHUNKS_AT_A_SITE));

    let along = |axis: usize| {
        let starts = (0..taken[axis]).map(|number| (2 * number + 1) * places[axis] / (2 * taken[axis]) * chunks[axis]);
        let Range { start, end } = extent.0[axis];
        match taken[axis] == places[axis] {
            true => transfer.picks[axis].slice(&(start..end.min(start + taken[axis] * chunks[axis]))),
            false => transfer.picks[axis].at(starts.map(|at| start + at..end.min(start + at + chunks[axis]))),
        }
    };
    let picks: Vec<_> = axes.map(along).collect();
    let shape = picks.iter().map(|picks| picks.len()).collect();
    let target = Encoding { shape, chunks, codecs: Chain::default(), shards: None, ..target.clone() };
    Site { transfer: Transfer { target, picks, base: None, ..transfer.clone() }, window }
}

/// Counts within `bounds` whose product is at most `most`, for a box of such `units` that is as even as can be.
fn grown(bounds: &[u64], units: &[u64], most: u64) -> Vec<u64> {
    let mut counts = vec![1; bounds.len()];
    loop {
        let fits =
            |&axis: &usize| counts[axis] < bounds[axis] && product(&counts) / counts[axis] * (counts[axis] + 1) <= most;
        match (0..counts.len()).filter(fits).min_by_key(|&axis| counts[axis] * units[axis]) {
            Some(axis) => counts[axis] += 1,
            None => return counts,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grid::Picks;
    use crate::zarr::DataType;

    #[test]
    fn sites_keep_to_their_allowance_and_to_the_selection() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut real_shapes = 0;
        for _ in 0..2000 {
            let shape: Vec<u64> = (0..random.usize(..4)).map(|_| random.u64(1..80)).collect();
            let picks: Vec<Picks> = shape.iter().map(|&length| Picks::random(&mut random, length)).collect();
            let mut encoding = |shape: Vec<u64>| {
                let chunks =
                    shape.iter().map(|&length| [1, length, random.u64(1..length + 3)][random.usize(..3)]).collect();
                Encoding::plain(shape, chunks, Some(4), vec![0; 4], Vec::new())
            };
            let (source, target) = (encoding(shape), encoding(picks.iter().map(Picks::len).collect()));
            let (path, items) = (String::new(), DataType::from_numpy("<f4").unwrap());
            let transfer = Transfer {
                path,
                source,
                target,
                items,
                picks,
                rewrite: None,
                rounding: None,
                members: None,
                base: None,
            };
            let chunk_bytes = 4 << random.u8(..16);
            let (source_chunks, bytes) = (random.u64(1..200), chunk_bytes * random.u64(1..9));
            let screened_bytes = bytes * random.u64(1..5);
            let allowance = Allowance { source_bytes: u64::MAX, source_chunks, screened_bytes, bytes, chunk_bytes };
            let sites = sites(&transfer, &[], allowance);

            let (mut read, mut screened) = (0, 0);
            for Site { transfer: site, window } in &sites {
                read += site.axes(&site.source.chunks).iter().map(SourceAxis::step_count).product::<u64>();
                let held = 4 * product(&site.target.objects()) * product(&site.target.chunks);
                assert!(held <= bytes && 4 * product(&site.target.chunks) * sites.len() as u64 <= bytes);
                screened += held;
                assert!(site.target.chunks.iter().zip(window).all(|(chunk, &window)| chunk.is_multiple_of(window)));
                assert!(site.picks.iter().zip(&transfer.picks).all(|(own, all)| {
                    own.len() > 0 && own.indices().all(|index| all.positions_of(&(index..index + 1)).next().is_some())
                }));
                real_shapes += u32::from(*window == transfer.target.chunks);
            }
            assert!(!sites.is_empty() && read <= source_chunks && screened <= screened_bytes, "{transfer:?}");
        }
        assert!(real_shapes > 1000, "{real_shapes}");
    }
}
