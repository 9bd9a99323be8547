//! Stores encoded batches: each chunk as an object, or in order into shards.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryFutureExt;
use tokio::sync::mpsc;

use super::array::ArrayRun;
use super::earlier::Effect;
use super::packer::Packer;
use super::scope::Pending;
use super::shared::{Shared, Slot};
use crate::error::{Error, Result};
use crate::events::Outflow;
use crate::grid::{Region, product};
use crate::zarr::Shards;

/// The chunks of a batch.
pub struct Encoded {
    pub chunks: Vec<EncodedChunk>,
    pub bytes: Bytes,
}

pub struct EncodedChunk {
    pub index: Vec<u64>,
    /// Among the batch's bytes. `None`: it is all fill.
    pub span: Option<Range<usize>>,
    pub effect: Effect,
}

impl EncodedChunk {
    /// One that has not been compared with any in the target.
    pub fn new(array: &ArrayRun, index: Vec<u64>, span: Option<Range<usize>>) -> Self {
        let is_recast = array.transfer.base.as_ref().is_some_and(|base| base.is_recast);
        Self { index, span, effect: if is_recast { Effect::Replaces } else { Effect::Adds } }
    }
}

enum ToShard {
    Batch(Pending<Encoded>, Slot),
    /// Said outright: a shard whose channel merely closes was cut short, and must not be stored.
    Complete,
}

struct OpenShard {
    array: Arc<ArrayRun>,
    index: Vec<u64>,
    batches: mpsc::UnboundedSender<ToShard>,
}

pub struct Writer {
    shared: Arc<Shared>,
    shard: Option<OpenShard>,
}

/// A batch's place in the queue.
pub struct Admitted<'a> {
    writer: &'a mut Writer,
    array: Arc<ArrayRun>,
    region: Region,
    slots: Slot,
}

impl Writer {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), shard: None }
    }

    /// Waits until a batch may start. The batches of one shard must come one after another.
    pub async fn admit(&mut self, array: &Arc<ArrayRun>, region: &Region) -> Result<Admitted<'_>> {
        let index = array.objects(region).start();
        if !self.shard.as_ref().is_some_and(|open| Arc::ptr_eq(&open.array, array) && open.index == index) {
            self.close();
            if let Some(shards) = array.transfer.target.shards.clone() {
                let slot = self.shared.open_objects.take(1).await?;
                let (sender, batches) = mpsc::unbounded_channel();
                let shard = write_shard(self.shared.clone(), array.clone(), shards, index.clone(), batches);
                self.shared.scope.spawn(async move { shard.await.map(|()| drop(slot)) });
                self.shard = Some(OpenShard { array: array.clone(), index, batches: sender });
            }
        }
        let requests = array.target.requests(region.cells_touched(&array.spec().chunks).len());
        let slots = self.shared.writes.take(requests).await?;
        Ok(Admitted { writer: self, array: array.clone(), region: region.clone(), slots })
    }

    /// Says that the open shard has had all its batches.
    pub fn close(&mut self) {
        if let Some(open) = self.shard.take() {
            open.batches.send(ToShard::Complete).ok();
        }
    }
}

impl Admitted<'_> {
    pub fn write(self, encode: impl Future<Output = Result<Encoded>> + Send + 'static) {
        let Self { writer, array, region, slots } = self;
        let shared = writer.shared.clone();
        let (meter, counted) = (shared.meter.clone(), array.clone());
        let encode = encode.inspect_ok(move |encoded| count_ready(&meter.outflow, &counted, &encoded.chunks));
        let Some(open) = &writer.shard else {
            writer.shared.scope.spawn(async move {
                write_chunks(&shared, &array, encode.await?).await?;
                drop(slots);
                Ok(())
            });
            return;
        };
        open.batches.send(ToShard::Batch(shared.scope.spawn(encode), slots)).ok();
        let shard = Region::cell(&open.index, array.spec().object()).intersect(&array.region);
        if shard.0.iter().zip(&region.0).all(|(shard, batch)| shard.end == batch.end) {
            writer.close();
        }
    }
}

/// Tells a cap on uploads what is coming.
fn count_ready(outflow: &Outflow, array: &ArrayRun, chunks: &[EncodedChunk]) {
    for EncodedChunk { index, span, effect } in chunks.iter().filter(|_| outflow.rate.get() > 0) {
        let stored = span.as_ref().filter(|_| *effect != Effect::Nothing || array.spec().shards.is_some());
        outflow.decoded.add(array.spec().bytes(&array.chunk_region(index).shape()));
        outflow.encoded.add(stored.map_or(0, |span| span.len() as u64));
    }
}

async fn write_chunks(shared: &Shared, array: &ArrayRun, Encoded { chunks, bytes }: Encoded) -> Result<()> {
    let object = |EncodedChunk { index, span, effect }: &EncodedChunk| {
        let span = span.clone().filter(|_| *effect != Effect::Nothing)?;
        Some((array.key(index, *effect == Effect::Replaces), bytes.slice(span)))
    };
    let objects: Vec<(String, Bytes)> = chunks.iter().filter_map(object).collect();
    let traffic = &shared.meter.target;
    if !objects.is_empty() {
        let (count, _waiting) = (objects.len() as u64, traffic.waiting.hold());
        array.target.store.put_many(objects).await?;
        traffic.count(count, bytes.len() as u64);
    }
    for EncodedChunk { index, span, effect } in chunks {
        array.count_moved(&array.chunk_region(&index));
        settle(array, &index, span.is_some(), effect == Effect::Replaces, effect);
    }
    Ok(())
}

fn settle(array: &ArrayRun, object: &[u64], is_stored: bool, waits: bool, effect: Effect) {
    if effect == Effect::Nothing {
        return array.leave(object, is_stored);
    }
    if waits {
        array.note_revised(object, is_stored, effect == Effect::Replaces);
    }
    array.finish(object, is_stored);
}

/// A shard's key is chosen before its chunks have been compared.
fn may_replace(array: &ArrayRun, shard: &Region) -> bool {
    array.transfer.base.as_ref().is_some_and(|base| {
        base.is_recast || base.rereads_any(shard) || base.meets(shard) && array.target.store.writes_in_place()
    })
}

async fn write_shard(
    shared: Arc<Shared>,
    array: Arc<ArrayRun>,
    shards: Shards,
    index: Vec<u64>,
    mut batches: mpsc::UnboundedReceiver<ToShard>,
) -> Result<()> {
    let target = &array.transfer.target;
    let part_len = array.target.store.needs_equal_parts().then_some(array.step.shard_part);
    let waits = may_replace(&array, &Region::cell(&index, &shards.shape));
    let mut packer =
        Packer::new(&shared, &array.target.store, array.key(&index, waits), part_len, |meter| &meter.target);
    let (mut stored, mut effect) = (Vec::new(), Effect::Nothing);
    while let ToShard::Batch(batch, _slots) = batches.recv().await.ok_or(Error::Cancelled)? {
        let Encoded { chunks, bytes } = batch.get().await?;
        if !shards.index_at_end && stored.is_empty() && !bytes.is_empty() {
            packer.leave_room(shards.index_len()).await?;
        }
        let offset = packer.append(bytes).await?;
        for chunk in chunks {
            array.count_moved(&array.chunk_region(&chunk.index));
            effect = effect.max(chunk.effect);
            let place = array.target.place(&chunk.index).1;
            stored.extend(chunk.span.map(|span| (place, offset + span.start as u64..offset + span.end as u64)));
        }
    }
    let is_stored = !stored.is_empty();
    if effect == Effect::Nothing {
        packer.discard().await?;
    } else if is_stored {
        let mut encoded = shared.output.buffer(shards.index_len()).await?;
        let mut table = vec![None; (product(&shards.shape) / product(&target.chunks)) as usize];
        stored.into_iter().for_each(|(position, range)| table[position as usize] = Some(range));
        shards.encode_index(&table, &mut encoded);
        drop(table);
        match shards.index_at_end {
            true => packer.append(encoded.freeze()).await.map(drop)?,
            false => packer.fill_room(encoded.freeze()).await?,
        }
        let requests = packer.finish().await?;
        shared.meter.target.requests.add(if array.target.store.is_remote() { requests } else { 1 });
    }
    settle(&array, &index, is_stored, waits, effect);
    Ok(())
}
