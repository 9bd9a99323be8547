//! About how many requests it takes to read a sharded source in blocks.
//!
//! Chunks that are stored side by side come in one request, so the count depends on their order in a shard, which only
//! its index tells. Writers store them in rows, or along a Z curve as zarr-python does. This counts the worse of the two.

use std::ops::Range;

use super::spec::{ArraySpec, nth, sample};
use crate::grid::{Region, SourceAxis};

/// The shape of blocks: in items, or in source chunks where they are cut between those.
#[derive(Clone, Copy)]
pub(super) enum Blocks<'a> {
    Items(&'a [u64]),
    Chunks(&'a [u64]),
}

/// How the blocks along one axis meet the shards, summed over the blocks.
#[derive(Default)]
struct Along {
    chunks: f64,
    /// What a block and a shard have in common.
    parts: f64,
    /// The ends of blocks that lie inside a shard, each with the largest power of two that divides its place there.
    edges: Vec<(f64, f64)>,
}

impl Along {
    fn new(spec: &ArraySpec, shard: u64, axis: usize, range: &Range<u64>, blocks: Blocks) -> Self {
        let source = &spec.axes[axis];
        let (in_shard, last) = (shard / source.chunk(), spec.source_shape[axis].div_ceil(source.chunk()));
        let (all, step) = match blocks {
            Blocks::Items(block) => (range.clone(), block[axis]),
            Blocks::Chunks(block) => (source.steps(range), block[axis]),
        };
        let mut along = Self::default();
        for (number, weight) in sample((all.end - all.start).div_ceil(step)) {
            let block = match (blocks, nth(&all, step, number)) {
                (Blocks::Items(_), positions) => positions,
                (Blocks::Chunks(_), steps) => source.positions(steps.start).start..source.positions(steps.end - 1).end,
            };
            for (leg, _) in source.picks().slice(&block).legs() {
                let (start, end) = (leg.hull().start / source.chunk(), leg.hull().end.div_ceil(source.chunk()));
                let met = |cell: u64| SourceAxis::new(cell, &leg).step_count();
                let (chunks, shards) = (met(source.chunk()), met(shard));
                along.chunks += chunks as f64 * weight;
                along.parts += shards as f64 * weight;
                // Each chunk that is passed over may part two that are read.
                let gaps = (end - start - chunks).min(chunks - shards);
                along.edges.extend((gaps > 0).then_some((2.0 * gaps as f64 * weight, 1.0)));
                let inside = [start, end].into_iter().filter(|&edge| edge < last && edge % in_shard > 0);
                along.edges.extend(inside.map(|edge| (weight, (1u64 << (edge % in_shard).trailing_zeros()) as f64)));
            }
        }
        along
    }
}

/// The requests for `region`, in loads of `load` chunks, by a reader that keeps `cached` indexes.
pub(super) fn requests(spec: &ArraySpec, region: &Region, blocks: Blocks, load: u64, cached: u64) -> f64 {
    let Some(shard) = spec.source_shards.as_ref().filter(|_| !region.is_empty()) else { return 0.0 };
    let ranges = || region.0.iter().enumerate();
    let axes: Vec<Along> = ranges().map(|(axis, range)| Along::new(spec, shard[axis], axis, range, blocks)).collect();
    let total = |figure: fn(&Along) -> f64| axes.iter().map(figure).product::<f64>();
    let (chunks, parts) = (total(|along| along.chunks), total(|along| along.parts));

    // Where an edge runs through a shard, the stored order leaves the block once for each cell that lies along it.
    let breaks = |cell: fn(bool, f64) -> f64| -> f64 {
        let at_edge = |axis: usize, power: f64| {
            let others = axes.iter().enumerate().filter(|&(other, _)| other != axis);
            others.map(|(other, along)| along.parts.max(along.chunks / cell(other < axis, power))).product::<f64>()
        };
        let edges = axes.iter().enumerate().flat_map(|(axis, along)| along.edges.iter().map(move |edge| (axis, edge)));
        edges.map(|(axis, &(weight, power))| weight * at_edge(axis, power)).sum()
    };
    let in_rows = breaks(|is_earlier, _| if is_earlier { 2.0 } else { f64::INFINITY });
    let along_z = breaks(|is_earlier, power| if is_earlier { 2.0 * power } else { power });

    let shards =
        ranges().map(|(axis, range)| spec.axes[axis].with_chunk(shard[axis]).reads(range, u64::MAX / 2) as f64);
    let indexes = Some(shards.product::<f64>()).filter(|&shards| shards <= cached as f64).unwrap_or(parts);
    let loads = parts * (chunks / parts / load as f64).ceil();
    indexes + (loads + in_rows.max(along_z)).min(chunks)
}
