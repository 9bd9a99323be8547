//! Gathers a batch of target chunks from its tiles, and encodes them.

use std::sync::Arc;

use super::array::ArrayRun;
use super::earlier::{self, Earlier, Effect};
use super::shared::Shared;
use super::tile::Sources;
use super::writer::{Encoded, EncodedChunk, Writer};
use crate::block::{self, Layout};
use crate::budget::Reservation;
use crate::error::Result;
use crate::grid::Region;
use crate::plan::Content;

/// The layout of a batch: its chunks one after another, each ready for its codec.
pub fn layout(array: &ArrayRun, region: &Region) -> Layout {
    Layout::cells(region, &array.spec().chunks, &array.transfer.target.order, array.item())
}

/// The lengths of the buffers that a batch needs.
#[derive(Clone, Copy)]
struct Lengths {
    staged: u64,
    encoded: u64,
    scratch: u64,
    earlier: [u64; 4],
}

/// Waits for room for the batch, and starts it on its way to the target.
pub async fn start(
    shared: &Arc<Shared>,
    writer: &mut Writer,
    array: &Arc<ArrayRun>,
    region: Region,
    sources: Sources,
) -> Result<()> {
    let admitted = writer.admit(array, &region).await?;
    let has_earlier = array.base_at(&region).is_some();
    if sources.is_empty() && !has_earlier {
        let chunks = array.chunks(&region).map(|(_, index)| EncodedChunk::new(array, index, None)).collect();
        admitted.write(async { Ok(Encoded { chunks, bytes: Default::default() }) });
        return Ok(());
    }
    let (spec, codecs) = (array.spec(), &array.transfer.target.codecs);
    let (count, chunk_len) = (region.cells_touched(&spec.chunks).len(), spec.bytes(&spec.chunks));
    let moves_encoded = spec.content == Content::Chunks;
    let lengths = Lengths {
        staged: if moves_encoded { 0 } else { count * chunk_len },
        encoded: count * spec.encode.encoded,
        scratch: if moves_encoded { 0 } else { codecs.encode_scratch(chunk_len) },
        earlier: if has_earlier { Earlier::lengths(array, count) } else { [0; 4] },
    };
    let all = [&[lengths.staged, lengths.encoded, lengths.scratch], &lengths.earlier[..]].concat();
    let mut room = shared.output.reserve(&all).await?;
    let (workers, meter, array) = (shared.workers.clone(), shared.meter.clone(), array.clone());
    admitted.write(async move {
        let earlier = if has_earlier { Some(Earlier::fetch(&array, &region, &mut room, &meter).await?) } else { None };
        workers.run(move || encode(&array, &region, sources, earlier, room, lengths)).await
    });
    Ok(())
}

fn encode(
    array: &ArrayRun,
    region: &Region,
    sources: Sources,
    earlier: Option<Earlier>,
    mut room: Reservation,
    lengths: Lengths,
) -> Result<Encoded> {
    let (spec, target) = (array.spec(), &array.transfer.target);
    // Taken only now, so that they are the buffers that were last in use, and still in cache.
    let (mut staged, mut scratch) = (room.take(lengths.staged)?, room.take(lengths.scratch)?);
    let mut encoded = room.take(lengths.encoded)?;
    let (mut chunks, mut used) = (Vec::new(), 0);
    let span = |len: usize, used: &mut usize| std::mem::replace(used, *used + len)..*used;
    if spec.content == Content::Chunks {
        for (_, index) in array.chunks(region) {
            let chunk = sources.encoded(&index).inspect(|chunk| encoded[used..][..chunk.len()].copy_from_slice(chunk));
            chunks.push(EncodedChunk::new(array, index, chunk.map(|chunk| span(chunk.len(), &mut used))));
        }
        return Ok(Encoded { chunks, bytes: encoded.freeze().slice(..used) });
    }
    sources.gather(&mut staged, &layout(array, region), &spec.chunks, &target.fill);
    let (mut found, mut decoding) = (room.take(lengths.earlier[1])?, room.take(lengths.earlier[2])?);
    let chunk_len = spec.bytes(&spec.chunks) as usize;
    for (number, (place, index)) in array.chunks(region).enumerate() {
        let (chunk, part) = (&mut staged[place * chunk_len..][..chunk_len], array.chunk_region(&index));
        let (mut was_stored, mut differs) = (false, false);
        if let Some((earlier, base)) = earlier.as_ref().zip(array.base_at(&part)) {
            was_stored = earlier.decode(array, number, &index, &mut found, &mut decoding)?;
            earlier::keep(array, base, &index, chunk, &found);
            differs = earlier::differs(array, base, &index, chunk, &mut found);
        }
        let is_stored = !(target.has_fill && block::is_filled(chunk, &target.fill));
        let effect = Effect::of(array, &part, differs, is_stored == was_stored);
        let out = &mut encoded[used..][..spec.encode.encoded as usize];
        // A shard may yet turn out to have changed, and then needs all its chunks.
        let is_needed = effect != Effect::Nothing || target.shards.is_some();
        let len = is_stored.then(|| if is_needed { target.codecs.encode(chunk, out, &mut scratch) } else { Ok(0) });
        let len = len.transpose().map_err(|problem| array.target.error(&index, problem))?;
        chunks.push(EncodedChunk { index, span: len.map(|len| span(len, &mut used)), effect });
    }
    Ok(Encoded { chunks, bytes: encoded.freeze().slice(..used) })
}
