//! Reads a region of an array of members into memory.

use std::sync::Arc;

use bytes::Bytes;

use super::joined::{Load, Members};
use super::member::Member;
use super::places::Places;
use crate::block::{self, Layout};
use crate::budget::{Pool, footprint};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::store::{Part, Read};
use crate::units::{KIB, MIB};
use crate::zarr::framing;

const LOAD_CHUNKS: u64 = 256;
const LOAD_BYTES: u64 = 4 * MIB;

/// The least memory in which [`read_items`] reads `bytes` of items.
pub fn read_memory(members: &Members, bytes: u64) -> u64 {
    let decoding = members.most(|stretch| stretch.member.decoding_room() + stretch.member.decode_workspace());
    let fetching = members.most(|stretch| footprint(stretch.largest()) + 2 * footprint(stretch.member.index_len()));
    bytes.saturating_add(decoding + fetching + footprint(1))
}

/// Fills `values` with the items of `region` in C order, taking up to `spare` more than [`read_memory`].
pub async fn read_items(members: &Arc<Members>, region: &Region, mut values: Vec<u8>, spare: u64) -> Result<Vec<u8>> {
    let item = values.len() / region.len().max(1) as usize;
    let to = Arc::new(Layout::plain(region, &(0..region.0.len()).collect::<Vec<_>>(), item));
    for load in members.loads(region, LOAD_CHUNKS, spare.min(LOAD_BYTES)) {
        let stretch = &members.stretches[load.stretch];
        let stored = fetch(&stretch.member, &load, stretch.largest()).await?;
        let (members, to) = (members.clone(), to.clone());
        let decode = move || {
            let member = &members.stretches[load.stretch].member;
            let mut room = vec![0; member.decoding_room() as usize];
            for (crop, stored) in load.crops.iter().zip(stored) {
                let items = member.decode(&crop.chunk, stored.as_deref(), &mut room)?;
                let (first, from) = members.layout(load.stretch, crop, item);
                block::copy(&items[first..], &from, &mut values, &to);
            }
            Ok::<_, Error>(values)
        };
        values = tokio::task::spawn_blocking(decode).await??;
    }
    Ok(values)
}

async fn fetch(member: &Member, load: &Load, limit: u64) -> Result<Vec<Option<Bytes>>> {
    let reads = member.locate(&load.chunks(), limit, &Pool::new(footprint(member.index_len()))).await?;
    let len = reads.iter().flatten().map(|read| read.part.room()).sum();
    Ok(member.fetch(reads, Pool::new(footprint(len)).buffer(len).await?).await?.parts)
}

/// The strings of `region` as one decoded chunk in C order, with `fill` where it reaches past the array.
pub async fn read_strings(members: &Members, region: &Region, fill: &[u8], memory: u64) -> Result<Vec<u8>> {
    let too_large = |member: &Member, chunk: &[u64]| member.error(chunk, framing::too_large(memory));
    let first = &members.stretches[0].member;
    let left = memory.checked_sub(region.len().saturating_mul(size_of::<Bytes>() as u64));
    let mut left = left.ok_or_else(|| too_large(first, &[]))?;
    let mut items = vec![Bytes::copy_from_slice(fill); region.len() as usize];

    for load in members.loads(&region.intersect(&Region::whole(&members.shape)), 1, 0) {
        let (member, crop) = (&members.stretches[load.stretch].member, &load.crops[0]);
        let chunk = string_chunk(member, &load, left / 4).await?.ok_or_else(|| too_large(member, &crop.chunk))?;
        left -= if matches!(member.places, Places::Held(_)) { 0 } else { chunk.len() as u64 };
        let ((cell, order), start) = (members.cell(load.stretch), crop.region.start());
        let mut index = vec![0; cell.len()];
        for (mut position, item) in (0u64..).zip(framing::items(&chunk)) {
            for &axis in order.iter().rev() {
                index[axis] = (start[axis] + position % cell[axis]).wrapping_sub(crop.within[axis]);
                position /= cell[axis];
            }
            if crop.region.contains(&index) {
                items[region.position_of(&index) as usize] = chunk.slice_ref(item);
            }
        }
    }

    let items = items.iter().map(|item| &item[..]);
    if framing::len(items.clone()) > left {
        Err(too_large(first, &[]))
    } else {
        Ok(framing::chunk(items, region.len()))
    }
}

/// The only chunk of `load`, decoded. `None`: that has more than `limit` bytes.
async fn string_chunk(member: &Member, load: &Load, limit: u64) -> Result<Option<Bytes>> {
    let (encoding, chunk) = (&member.encoding, &load.crops[0].chunk);
    if let Places::Held(framed) = &member.places {
        return Ok(Some(Bytes::from_owner(framed.clone())));
    }
    let count = product(&encoding.chunks);
    let indexes = Pool::new(footprint(member.index_len()));
    let stored = match member.locate(&load.chunks(), u64::MAX, &indexes).await?.pop().flatten() {
        Some(Read { key, part: Part::Whole { .. } }) => match member.store.get(&key, limit).await {
            Err(Error::Chunk { .. }) if member.store.length(&key).await?.is_some_and(|length| length > limit) => {
                return Ok(None);
            }
            stored => stored?,
        },
        Some(read) if read.part.room() > limit => return Ok(None),
        Some(read) => member.store.get_part(&read.key, read.part).await?,
        None => None,
    };
    let Some(stored) = stored else {
        let len = count.saturating_mul((framing::HEADER + encoding.fill.len()) as u64) + framing::HEADER as u64;
        let items = std::iter::repeat_n(&encoding.fill[..], count as usize);
        return Ok((len <= limit).then(|| framing::chunk(items, count).into()));
    };

    let mut len = (4 * stored.len() as u64).saturating_add(count.saturating_mul(8) + KIB).min(limit);
    loop {
        let (mut decoded, mut scratch) = (vec![0; len as usize], vec![0; encoding.codecs.decode_scratch(len) as usize]);
        let fail = |problem| member.error(chunk, problem);
        match encoding.codecs.decode_capped(&stored, &mut decoded, &mut scratch).map_err(fail)? {
            Some(used) => {
                framing::check(&decoded[..used], count).map_err(fail)?;
                return Ok(Some(Bytes::copy_from_slice(&decoded[..used])));
            }
            None if len == limit => return Ok(None),
            None => len = (8 * len).min(limit),
        }
    }
}

/// The items or the framed strings of `region`, read within `memory`.
pub async fn read_values(members: &Arc<Members>, region: &Region, memory: u64) -> Result<Vec<u8>> {
    let first = &members.stretches[0].member;
    let Some(item) = first.item() else { return read_strings(members, region, &first.fill(), memory).await };
    let len = region.len().saturating_mul(item as u64);
    match memory.checked_sub(read_memory(members, len)) {
        _ if len == 0 => Ok(Vec::new()),
        Some(spare) => read_items(members, region, vec![0; len as usize], spare).await,
        None => Err(Error::budget_too_small(memory, read_memory(members, len))),
    }
}
