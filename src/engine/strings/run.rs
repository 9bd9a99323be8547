//! Writes or verifies arrays of strings, a block at a time.

use std::sync::Arc;

use super::block::StringBlock;
use super::chunk::StringChunk;
use crate::budget::footprint;
use crate::engine::array::ArrayRun;
use crate::engine::compare::first_difference;
use crate::engine::earlier::Effect;
use crate::engine::shared::Shared;
use crate::engine::work::Mode;
use crate::engine::writer::{Encoded, EncodedChunk, Writer};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::plan::{Pools, TaskPlan};
use crate::zarr::framing;

pub fn pools(plan: &TaskPlan) -> Pools {
    let all = plan.pools.total() - plan.pools.parts;
    Pools { input: all / 3, hold: all / 4, output: all / 12 * 5, parts: plan.pools.parts }
}

pub async fn run(shared: &Arc<Shared>, arrays: Vec<Arc<ArrayRun>>) -> Result<()> {
    shared.meter.enter(shared.mode.stage());
    let mut writer = Writer::new(shared);
    for array in arrays {
        let one_chunk = vec![1; array.spec().chunks.len()];
        for block in array.write_blocks(&array.region) {
            let mut regions = vec![block];
            while let Some(region) = regions.pop() {
                let Some(block) = StringBlock::load(shared, &array, &region).await?.map(Arc::new) else {
                    regions.extend(halves(&array, &region).ok_or_else(|| {
                        let chunk = region.cells_touched(&array.spec().chunks).start();
                        array
                            .target
                            .error(&chunk, framing::too_large(shared.hold.capacity()) + ", or choose smaller chunks")
                    })?);
                    continue;
                };
                for chunk in array.batches(&region, &one_chunk) {
                    match shared.mode {
                        Mode::Write => write(shared, &mut writer, &array, &block, chunk).await?,
                        Mode::Verify | Mode::Sample => verify(shared, &array, &block, chunk).await?,
                    }
                }
            }
        }
    }
    writer.close();
    Ok(())
}

/// Cuts between objects if there are several, else between chunks. The second half comes first, for a stack.
fn halves(array: &ArrayRun, region: &Region) -> Option<[Region; 2]> {
    [array.spec().object(), &array.spec().chunks].into_iter().find_map(|unit| {
        let counts = region.split_counts(unit);
        let axis = (0..counts.len()).filter(|&axis| counts[axis] > 1).max_by_key(|&axis| counts[axis])?;
        let at = region.0[axis].start + counts[axis] / 2 * unit[axis];
        let (mut first, mut second) = (region.clone(), region.clone());
        (first.0[axis].end, second.0[axis].start) = (at, at);
        Some([second, first])
    })
}

fn fitting(array: &ArrayRun, chunk: &[u64], lens: &[u64], room: u64) -> Result<(), Error> {
    if lens.iter().map(|&len| footprint(len)).sum::<u64>() <= room {
        return Ok(());
    }
    Err(array.target.error(chunk, framing::too_large(room) + ", or choose smaller chunks"))
}

async fn write(
    shared: &Shared,
    writer: &mut Writer,
    array: &Arc<ArrayRun>,
    block: &Arc<StringBlock>,
    region: Region,
) -> Result<()> {
    let target = &array.transfer.target;
    let index = region.cells_touched(&target.chunks).start();
    let admitted = writer.admit(array, &region).await?;
    let handles_len = StringBlock::handles_len(&target.chunks);
    fitting(array, &index, &[handles_len], shared.output.capacity())?;

    let chunk = StringChunk::new(shared, block, region.clone(), array.base_at(&region).is_some()).await?;

    // Once to measure and once to write, because a unit must reserve its whole peak at once.
    let mut handles = shared.output.buffer(handles_len).await?;
    let measured = chunk.clone();
    let measure = move || {
        let (target, items) = (&measured.block.array.transfer.target, measured.items(&mut handles));
        let is_stored = !target.has_fill || items.clone().any(|item| item != target.fill);
        Ok((measured.differs(items.clone()), is_stored.then(|| framing::len(items))))
    };
    let (differs, len) = shared.workers.run(measure).await?;
    let effect = Effect::of(array, &region, differs, len.is_some() == chunk.found.is_some());
    let Some(len) = len else {
        let chunks = vec![EncodedChunk { index, span: None, effect }];
        admitted.write(async { Ok(Encoded { chunks, bytes: Default::default() }) });
        return Ok(());
    };
    let lens = [handles_len, len, target.codecs.max_encoded(len), target.codecs.encode_scratch(len)];
    fitting(array, &index, &lens, shared.output.capacity())?;
    let mut room = shared.output.reserve(&lens).await?;
    let workers = shared.workers.clone();
    let encode = move || {
        let (array, target) = (&chunk.block.array, &chunk.block.array.transfer.target);
        let [handles, framed, encoded, scratch] = lens.map(|len| room.take(len));
        let (mut handles, mut framed, mut encoded, mut scratch) = (handles?, framed?, encoded?, scratch?);
        framing::write(chunk.items(&mut handles), product(&target.chunks), &mut framed);
        let len = target.codecs.encode(&framed, &mut encoded, &mut scratch);
        let len = len.map_err(|problem| array.target.error(&index, problem))?;
        let chunks = vec![EncodedChunk { index, span: Some(0..len), effect }];
        Ok(Encoded { chunks, bytes: encoded.freeze().slice(..len) })
    };
    admitted.write(async move { workers.run(encode).await });
    Ok(())
}

async fn verify(shared: &Shared, array: &Arc<ArrayRun>, block: &Arc<StringBlock>, region: Region) -> Result<()> {
    let chunks = &array.spec().chunks;
    let index = region.cells_touched(chunks).start();
    let chunk = StringChunk::new(shared, block, region, true).await?;
    let mut handles = shared.output.buffer(StringBlock::handles_len(chunks)).await?;
    shared.meter.data_bytes.add(array.spec().bytes(&chunk.region.shape()));
    let compare = move || {
        let (array, items) = (&chunk.block.array, chunk.items(&mut handles).zip(chunk.stored()));
        let show = |item: &[u8]| format!("{:?}", String::from_utf8_lossy(&item[..item.len().min(80)]));
        array.count_moved(&chunk.region);
        first_difference(array, &index, chunk.found.is_some(), items, show)
    };
    shared.workers.run(compare).await
}
