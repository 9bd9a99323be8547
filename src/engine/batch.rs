//! Gathers a batch of target chunks from its tiles, and encodes them.

use std::sync::Arc;

use super::array::ArrayRun;
use super::shared::Shared;
use super::tile::Sources;
use super::writer::{Encoded, Writer};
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
    if sources.is_empty() {
        let chunks = array.chunks(&region).map(|(_, index)| (index, None)).collect();
        admitted.write(async { Ok(Encoded { chunks, bytes: Default::default() }) });
        return Ok(());
    }
    let spec = array.spec();
    let count = region.cells_touched(&spec.chunks).len();
    let staged = if spec.content == Content::Chunks { 0 } else { count * spec.bytes(&spec.chunks) };
    let lengths = Lengths { staged, encoded: count * spec.encode.encoded, scratch: spec.encode.scratch };
    let room = shared.output.reserve(&[lengths.staged, lengths.encoded, lengths.scratch]).await?;
    let (workers, array) = (shared.workers.clone(), array.clone());
    admitted.write(async move { workers.run(move || encode(&array, &region, sources, room, lengths)).await });
    Ok(())
}

fn encode(
    array: &ArrayRun,
    region: &Region,
    sources: Sources,
    mut room: Reservation,
    lengths: Lengths,
) -> Result<Encoded> {
    let (spec, target) = (array.spec(), &array.transfer.target);
    // Taken only now, so that they are the buffers that were last in use, and still in cache.
    let (mut staged, mut scratch) = (room.take(lengths.staged)?, room.take(lengths.scratch)?);
    let mut encoded = room.take(lengths.encoded)?;
    let (mut chunks, mut used) = (Vec::new(), 0);
    let mut add = |index, len: Option<usize>, used: &mut usize| {
        chunks.push((index, len.map(|len| *used..*used + len)));
        *used += len.unwrap_or(0);
    };
    if spec.content == Content::Chunks {
        for (_, index) in array.chunks(region) {
            let chunk = sources.encoded(&index).inspect(|chunk| encoded[used..][..chunk.len()].copy_from_slice(chunk));
            add(index, chunk.map(<[u8]>::len), &mut used);
        }
    } else {
        sources.gather(&mut staged, &layout(array, region), &spec.chunks, &target.fill);
        let chunk_len = spec.bytes(&spec.chunks) as usize;
        for (place, index) in array.chunks(region) {
            let chunk = &staged[place * chunk_len..][..chunk_len];
            let out = &mut encoded[used..][..spec.encode.encoded as usize];
            let stored = !(target.has_fill && block::is_filled(chunk, &target.fill));
            let len = stored.then(|| target.codecs.encode(chunk, out, &mut scratch)).transpose();
            let len = len.map_err(|problem| array.target.error(&index, problem))?;
            add(index, len, &mut used);
        }
    }
    Ok(Encoded { chunks, bytes: encoded.freeze().slice(..used) })
}
