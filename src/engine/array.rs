//! One array in a run: its two ends, and which of its target objects are still to do.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use super::describe::{Stored, stays_sparse};
use super::reader::Reader;
use super::shared::Side;
use super::work::{Context, Mode, Outcome, Work};
use crate::budget::lock;
use crate::error::Result;
use crate::events::Meter;
use crate::grid::{Base, ChunkSet, Region, cells_met, product, ravel};
use crate::plan::{ArraySpec, Route, Step, TaskPlan};
use crate::store::temporary_name;
use crate::zarr::Transfer;

pub struct ArrayRun {
    pub number: usize,
    pub step: Arc<Step>,
    pub transfer: Arc<Transfer>,
    pub source: Reader,
    /// Reads the target to verify it. Its store is where the target is written.
    pub target: Reader,
    /// The part of the target that this task covers.
    pub region: Region,
    /// Whether what is absent in the source stays absent in the target.
    pub sparse: bool,
    /// Whether only the span of a source chunk that is wanted gets decoded.
    pub decodes_ranges: bool,
    revision: Option<String>,
    todo: ChunkSet,
    outcome: Arc<Mutex<Outcome>>,
    meter: Arc<Meter>,
}

impl ArrayRun {
    /// Finds out what is to do, and adds it to the meter's total.
    pub async fn new(step: &Arc<Step>, work: Work, plan: &TaskPlan, context: &Context) -> Result<Self> {
        let Work { transfer, stored, .. } = work;
        let (path, cache, stored) = (&transfer.path, plan.index_cache, only_fresh(&transfer, stored));
        // What a revision reads of its target counts among the reads.
        let side: Side = if context.mode == Mode::Write { |meter| &meter.source } else { |meter| &meter.target };
        let mut array = Self {
            number: work.array,
            step: step.clone(),
            source: Reader::new(work.source.sub(path), &transfer.source, stored, cache, |meter| &meter.source),
            target: Reader::new(work.target.sub(path), &transfer.target, Arc::<Stored>::default(), cache, side),
            region: match &step.route {
                Route::Own(region) | Route::Gather(_, region) => region.clone(),
                Route::Scatter(..) => step.spec.whole(),
            },
            sparse: stays_sparse(&transfer),
            // A sample is to tell how long whole chunks take.
            decodes_ranges: transfer.source.codecs.decodes_ranges()
                && transfer.rewrite.is_none()
                && context.mode != Mode::Sample,
            revision: context.revision.clone(),
            todo: ChunkSet::new(&transfer.target.objects()),
            outcome: work.outcome,
            meter: context.meter.clone(),
            transfer,
        };
        let objects = array.objects(&array.region);
        array.todo.insert_all(&objects);
        let bytes = step.spec.bytes(&array.region.shape()) as f64;
        let moved = match (&step.route, &step.staging) {
            (Route::Scatter(grid, blocks), _) => bytes * blocks.len() as f64 / grid.block_count().max(1) as f64,
            (route, staging) => {
                array.todo.remove(&work.finished);
                array.skip_absent(context.mode).await?;
                let passes = if matches!(route, Route::Own(_)) && staging.is_some() { 2.0 } else { 1.0 };
                let left = bytes * array.todo.len() as f64 / objects.len().max(1) as f64;
                let planned = if context.mode == Mode::Write { left as u64 } else { 0 };
                let is_compressed = array.transfer.target.codecs.codecs().iter().any(|codec| codec.is_compressor());
                context.meter.outflow.planned.add(planned);
                context.meter.outflow.uncompressed.add(if is_compressed { 0 } else { planned });
                passes * left
            }
        };
        context.meter.total.add(moved as u64);
        Ok(array)
    }

    /// Finishes at once the objects that no stored chunk reaches, so that time follows what is stored.
    async fn skip_absent(&mut self, mode: Mode) -> Result<()> {
        let is_sparse = self.sparse && self.step.spec.present.is_some();
        let Some(present) = self.source.present().filter(|_| is_sparse) else { return Ok(()) };
        let Transfer { source, target, base, .. } = &*self.transfer;
        let axes = self.transfer.axes(source.object());
        let mut reached = ChunkSet::new(&target.objects());
        if let Some(base) = base {
            let published = if base.is_recast { &target.shape } else { &base.shape };
            reached.insert_all(&self.objects(&Region::whole(published)));
        }
        for index in present.iter() {
            let hull = axes.iter().zip(index).map(|(axis, i)| {
                axis.positions_of_chunk(i).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
            });
            reached.insert_all(&self.objects(&hull.collect()));
        }
        if mode == Mode::Verify {
            let mut visit = |entry: crate::store::Entry| {
                target.index_of(&entry.key).map(|index| reached.insert(&index));
                ControlFlow::Continue(())
            };
            if !self.target.store.try_list("", &mut visit).await? {
                return Ok(());
            }
        }
        let mut empty = self.todo.clone();
        empty.remove(&reached);
        self.todo.keep_only(&reached);
        self.meter.empty.add(empty.len());
        lock(&self.outcome).empty.add(&empty);
        Ok(())
    }

    pub fn spec(&self) -> &ArraySpec {
        &self.step.spec
    }

    pub fn item(&self) -> usize {
        self.spec().item as usize
    }

    /// The size of a decoded source chunk.
    pub fn chunk_len(&self) -> u64 {
        self.spec().source_chunk_bytes()
    }

    /// The indices of the target objects that `region` meets.
    pub fn objects(&self, region: &Region) -> Region {
        region.cells_touched(self.spec().object())
    }

    /// Whether any target object in `region` is still to do.
    pub fn wants(&self, region: &Region) -> bool {
        self.todo.meets(&self.objects(region))
    }

    /// Whether any value in `region` is to come from the source.
    pub fn has_fresh(&self, region: &Region) -> bool {
        self.transfer.base.as_ref().is_none_or(|base| base.has_fresh(region))
    }

    /// The base, if the target's chunks in `region` have to be read.
    pub fn base_at(&self, region: &Region) -> Option<&Base> {
        self.transfer.base.as_ref().filter(|base| !base.is_recast && base.meets(region))
    }

    /// Whether `region` has to be read: it is wanted, and may hold something.
    pub fn needs(&self, region: &Region) -> bool {
        if !self.has_fresh(region) {
            return false;
        }
        let Some(present) = self.source.present().filter(|_| self.sparse) else { return self.wants(region) };
        let hull = self.spec().axes.iter().zip(&region.0).map(|(axis, range)| axis.picks().slice(range).hull());
        present.meets(&hull.collect::<Region>().cells_touched(self.transfer.source.object())) && self.wants(region)
    }

    /// The wanted boxes among those of shape `step`, made of whole objects, that cut `region`.
    pub fn boxes<'a>(&'a self, region: &Region, step: &[u64]) -> Box<dyn Iterator<Item = Region> + Send + 'a> {
        let counts = region.split_counts(step);
        if product(&counts) <= self.todo.len() {
            return Box::new(region.split(step).filter(|part| self.wants(part)));
        }
        let mut wanted = ChunkSet::new(&counts);
        for object in self.todo.within(&self.objects(region)) {
            let start = Region::cell(&object, self.spec().object()).start();
            let index =
                start.iter().zip(&region.0).zip(step).map(|((at, range), step)| at.saturating_sub(range.start) / step);
            wanted.insert(&index.collect::<Vec<_>>());
        }
        let (region, step) = (region.clone(), step.to_vec());
        Box::new(wanted.into_indices().map(move |index| region.split_at(&index, &step)))
    }

    /// The wanted write blocks of `wave`. Those of one shard come one after another.
    pub fn write_blocks<'a>(&'a self, wave: &Region) -> impl Iterator<Item = Region> + Send + use<'a> {
        let block = &self.step.write_block;
        let blocks = self.boxes(wave, &self.spec().whole_objects(block)).flat_map(|objects| objects.split(block));
        blocks.map(|block| block.intersect(&self.region))
    }

    /// The wanted batches of `block`, each of up to `chunks` chunks. Those of one shard come one after another.
    pub fn batches<'a>(&'a self, block: &Region, chunks: &[u64]) -> Box<dyn Iterator<Item = Region> + Send + 'a> {
        let shape: Vec<u64> = chunks.iter().zip(&self.spec().chunks).map(|(count, len)| count * len).collect();
        match &self.spec().shards {
            Some(shard) => Box::new(self.boxes(block, shard).flat_map(move |part| part.split(&shape))),
            None => self.boxes(block, &shape),
        }
    }

    /// The wanted target chunks of a batch, each with its place among all of the batch's.
    pub fn chunks<'a>(&'a self, batch: &Region) -> impl Iterator<Item = (usize, Vec<u64>)> + Send + use<'a> {
        let all = batch.cells_touched(&self.spec().chunks).indices().enumerate();
        all.filter(|(_, index)| self.spec().shards.is_some() || self.todo.contains(index))
    }

    /// The part of the array that the target chunk at `index` holds.
    pub fn chunk_region(&self, index: &[u64]) -> Region {
        Region::cell(index, &self.spec().chunks).intersect(&self.region)
    }

    /// The target's chunk along each axis where `region` holds whole ones, and else the region's own length.
    pub fn target_cell(&self, region: &Region) -> Vec<u64> {
        let along = |(range, &chunk): (&Range<u64>, &u64)| {
            let aligned = range.start.is_multiple_of(chunk) && range.end.is_multiple_of(chunk);
            if aligned { chunk } else { range.end - range.start }
        };
        region.0.iter().zip(&self.spec().chunks).map(along).collect()
    }

    /// Cells of target chunks, where the target has short rows. Cutting those out of a chunk that has just been decoded,
    /// and is in cache, is far quicker than picking them from all over a block.
    pub fn cell_by_target(&self, tile: &Region, crop: &[u64]) -> Option<Vec<u64>> {
        const SHORT_ROW: u64 = 256;
        const LONG_RUN: u64 = 1024;
        let (spec, cell) = (self.spec(), self.target_cell(tile));
        let &fastest = spec.source_order.last()?;
        let run: Vec<u64> = cell.iter().zip(crop).map(|(&cell, &crop)| cell.min(crop)).collect();
        let has_short_rows = cell[fastest] < crop[fastest] && cell[fastest] * spec.item <= SHORT_ROW;
        (has_short_rows && spec.bytes(&run) >= LONG_RUN).then_some(cell)
    }

    pub fn count_moved(&self, region: &Region) {
        self.meter.done.add(self.spec().bytes(&region.shape()));
    }

    /// The key that an object is written under. One that `waits` does not take the place of its predecessor yet.
    pub fn key(&self, object: &[u64], waits: bool) -> String {
        let target = &self.transfer.target;
        let pending = self.revision.as_ref().filter(|_| waits);
        pending.map_or_else(|| target.key(object), |owner| temporary_name(owner, ravel(object, &target.objects())))
    }

    /// Comes before [`Self::finish`], for an object that `waits` or that changes what readers see.
    pub fn note_revised(&self, object: &[u64], waits: bool, replaces: bool) {
        let mut outcome = lock(&self.outcome);
        outcome.replaces |= replaces;
        if waits {
            outcome.pending.insert(object);
        }
    }

    /// Notes that a target object already is as it should be.
    pub fn leave(&self, object: &[u64], is_stored: bool) {
        let mut outcome = lock(&self.outcome);
        if is_stored { &mut outcome.written } else { &mut outcome.empty }.insert(object);
        self.meter.unchanged.add(1);
    }

    /// Notes that a target object is stored, or needs no storing.
    pub fn finish(&self, object: &[u64], written: bool) {
        let region = Region::cell(object, self.spec().object()).intersect(&self.region);
        self.meter.data_bytes.add(self.spec().bytes(&region.shape()));
        let mut outcome = lock(&self.outcome);
        let (set, count) =
            if written { (&mut outcome.written, &self.meter.written) } else { (&mut outcome.empty, &self.meter.empty) };
        let is_new = set.insert(object);
        debug_assert!(is_new, "{object:?} was finished twice");
        count.add(1);
    }
}

/// Source objects that supply only kept values count as absent, so that no load fetches them.
fn only_fresh(transfer: &Transfer, stored: Arc<Stored>) -> Arc<Stored> {
    let (Some(_), None, Some(present)) = (&transfer.base, &transfer.members, &stored.present) else { return stored };
    let fresh = transfer.fresh_boxes().into_iter().flat_map(|region| transfer.picked(&region));
    let fresh: Vec<Region> = fresh.map(|picked| picked.hull()).collect();
    let mut needed = cells_met(&fresh, &transfer.source.shape, transfer.source.object());
    needed.keep_only(present);
    Arc::new(Stored { present: Some(needed), ..*stored })
}
