//! A block of strings in memory.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::packed::{Loaded, Packed};
use crate::block::{self, Layout};
use crate::budget::footprint;
use crate::engine::array::ArrayRun;
use crate::engine::load::Crop;
use crate::engine::reader::Reader;
use crate::engine::shared::Shared;
use crate::error::{Error, Result};
use crate::events::Counter;
use crate::grid::{Region, Tiling, product};
use crate::units::KIB;
use crate::zarr::Transfer;
use crate::zarr::framing::{self, too_large};
use crate::zarr::members::read_strings;

/// A handle is a tile's number above an offset into it.
const HANDLE: usize = 8;
const OFFSET_BITS: u32 = 40;
const TARGET_FILL: u64 = u64::MAX;
const SOURCE_FILL: u64 = u64::MAX - 1;
/// A tile's share of the heap, counted against the block.
const TILE_HEAP: u64 = 64;
/// Tiles up to this size share buffers.
const SMALL_TILE: u64 = 4 * KIB;
const SHARED_BUFFER: u64 = 32 * KIB;
const CHUNKS_AT_ONCE: usize = 16;

pub struct StringBlock {
    pub array: Arc<ArrayRun>,
    tiling: Tiling,
    /// For each source chunk: the handles of its crop, then the strings that they point at.
    tiles: Packed,
}

impl StringBlock {
    pub fn handles_len(shape: &[u64]) -> u64 {
        product(shape) * HANDLE as u64
    }

    /// `None` if the block does not fit.
    pub async fn load(shared: &Shared, array: &Arc<ArrayRun>, region: &Region) -> Result<Option<Self>> {
        let (steps, held) = (array.spec().steps(region), Counter::default());
        let fits = |bytes: u64| held.add(bytes) <= shared.hold.capacity();
        if steps.len() >= 1 << (63 - OFFSET_BITS) || !fits(steps.len() * TILE_HEAP) {
            return Ok(None);
        }
        // The error is `None` for a block that does not fit, so that either stops the rest.
        let load = async |number: u64| {
            let crop = Crop::new(array, region, &steps.index_at(number));
            let decoded = read_source_chunk(shared, array, &crop.chunk).await.map_err(Some)?;
            let handles_len = Self::handles_len(&crop.region.shape());
            let strings_len = decoded.as_ref().map_or(0, |chunk| framing::len(cropped(array, &crop, chunk)));
            let mut tile = match handles_len + strings_len {
                len @ ..=SMALL_TILE => Loaded::Small(vec![0; len as usize]),
                len if fits(footprint(len)) => Loaded::Large(shared.hold.buffer(len).await.map_err(Some)?),
                _ => return Err(None),
            };
            let array = array.clone();
            let keep = move || {
                let bytes: &mut [u8] = match &mut tile {
                    Loaded::Small(bytes) => bytes,
                    Loaded::Large(buffer) => buffer,
                };
                let (handles, strings) = bytes.split_at_mut(handles_len as usize);
                block::fill(handles, &SOURCE_FILL.to_ne_bytes());
                let items = decoded.iter().flat_map(|chunk| cropped(&array, &crop, chunk));
                items.zip(handles.as_chunks_mut().0).fold(0, |at, (item, handle)| {
                    *handle = (number << OFFSET_BITS | (handles_len + at as u64)).to_ne_bytes();
                    at + framing::put(item, &mut strings[at..])
                });
                Ok(tile)
            };
            shared.workers.run(keep).await.map_err(Some)
        };
        let pack = async {
            let mut tiles = Packed::default();
            let mut loads = futures::stream::iter(0..steps.len()).map(&load).buffered(CHUNKS_AT_ONCE);
            while let Some(tile) = loads.try_next().await? {
                if matches!(&tile, Loaded::Small(bytes) if !tiles.has_room_for(bytes)) {
                    fits(footprint(SHARED_BUFFER)).then_some(()).ok_or(None)?;
                    tiles.open(shared.hold.buffer(SHARED_BUFFER).await.map_err(Some)?);
                }
                tiles.push(tile);
            }
            Ok::<_, Option<Error>>(tiles)
        };
        match pack.await {
            Ok(tiles) => {
                let tiling = Tiling::new(region, |axis| array.spec().axes[axis].cuts(&region.0[axis], 1));
                Ok(Some(Self { array: array.clone(), tiling, tiles }))
            }
            Err(error) => error.map_or(Ok(None), Err),
        }
    }

    /// The strings of the target chunk that holds `region`, in stored order, with its padding.
    pub fn gather<'a>(
        &'a self,
        region: &Region,
        handles: &'a mut [u8],
    ) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        let (source, target) = (&self.array.transfer.source, &self.array.transfer.target);
        let layout = Layout::cells(region, &target.chunks, &target.order, HANDLE);
        block::fill(handles, &TARGET_FILL.to_ne_bytes());
        for number in self.tiling.meeting(region) {
            let from = Layout::plain(&self.tiling.tile(number), &source.order, HANDLE);
            block::copy(self.tiles.get(number), &from, handles, &layout);
        }
        handles.as_chunks().0.iter().map(move |&handle| match u64::from_ne_bytes(handle) {
            TARGET_FILL => &target.fill[..],
            SOURCE_FILL => &source.fill[..],
            handle => {
                let (tile, offset) = (handle >> OFFSET_BITS, handle % (1 << OFFSET_BITS));
                framing::split(&self.tiles.get(tile)[offset as usize..]).unwrap_or_default().0
            }
        })
    }
}

/// The strings of a decoded source chunk that `crop` takes, in stored order.
fn cropped<'a>(array: &'a ArrayRun, crop: &'a Crop, chunk: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let source = &array.transfer.source;
    let inside = move |mut position: u64| {
        source.order.iter().rev().all(|&axis| {
            let index = position % source.chunks[axis];
            position /= source.chunks[axis];
            crop.takes(axis, index)
        })
    };
    (0..).zip(framing::items(chunk)).filter(move |(position, _)| inside(*position)).map(|(_, item)| item)
}

async fn read_source_chunk(shared: &Shared, array: &Arc<ArrayRun>, chunk: &[u64]) -> Result<Option<Bytes>> {
    let Transfer { source, members: Some(members), .. } = &*array.transfer else {
        return read_chunk(shared, array, |array| &array.source, chunk).await;
    };
    // Half of the pool stands for the heap that gathering takes, and the result moves into the other half.
    let half = shared.input.capacity() / 2 / footprint(1) * footprint(1);
    let mut room = shared.input.reserve(&[half, half]).await?;
    let framed = read_strings(members, &Region::cell(chunk, &source.chunks), &source.fill, half).await?;
    let mut buffer = room.take(framed.len() as u64)?;
    buffer.copy_from_slice(&framed);
    Ok(Some(buffer.freeze()))
}

/// Reads and decodes one chunk, with more room each time that it does not fit.
pub async fn read_chunk(
    shared: &Shared,
    array: &Arc<ArrayRun>,
    side: fn(&ArrayRun) -> &Reader,
    chunk: &[u64],
) -> Result<Option<Bytes>> {
    let (reader, pool, meter) = (side(array), &shared.input, &*shared.meter);
    let (encoding, capacity) = (&reader.encoding, pool.capacity());
    let stored_size = async || Ok::<_, Error>(reader.store.length(&encoding.key(chunk)).await?.unwrap_or(0));
    let size = match (reader.longest(), &encoding.shards) {
        (_, Some(_)) => {
            let range = reader.range_in(&reader.shard_of(chunk, pool, meter).await?, chunk);
            range.map_or(0, |range| range.end - range.start)
        }
        (Some(largest), None) if largest <= capacity / 2 => largest,
        // A web server may give no length.
        (Some(_), None) => Some(stored_size().await?).filter(|&size| size > 0).unwrap_or(capacity / 2),
        (None, None) => stored_size().await?,
    };
    if size > capacity / 2 {
        return Err(reader.error(chunk, too_large(capacity / 2)));
    }
    let mut growth = 8;
    loop {
        let located = reader.locate(&[chunk.to_vec()], size, pool, meter).await?;
        let left = capacity.saturating_sub(footprint(located.len) + 2 * footprint(1));
        let wanted = (located.len + 4 * product(&encoding.chunks) + 8 * KIB).saturating_mul(growth).next_power_of_two();
        let mut len = wanted.min(left);
        while len > 0 && len + encoding.codecs.decode_scratch(len) > left {
            len = len / 8 * 7;
        }
        let scratch_len = encoding.codecs.decode_scratch(len);
        let mut room = pool.reserve(&[located.len, len, scratch_len]).await?;
        let buffer = room.take(located.len)?;
        let Some(encoded) = reader.fetch(located, buffer, meter).await?.pop().flatten() else { return Ok(None) };
        let (array, index) = (array.clone(), chunk.to_vec());
        let decode = move || {
            let (reader, mut decoded) = (side(&array), room.take(len)?);
            let fail = |problem| reader.error(&index, problem);
            let used = reader.encoding.codecs.decode_capped(&encoded, &mut decoded, &mut room.take(scratch_len)?);
            let Some(used) = used.map_err(fail)? else { return Ok(None) };
            framing::check(&decoded[..used], product(&reader.encoding.chunks)).map_err(fail)?;
            Ok(Some(decoded.freeze().slice(..used)))
        };
        match shared.workers.run(decode).await? {
            None if len < wanted => return Err(reader.error(chunk, too_large(len))),
            None => growth *= 8,
            decoded => return Ok(decoded),
        }
    }
}
