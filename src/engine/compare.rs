//! Compares a batch, gathered from the source, with what the target holds.

use std::sync::Arc;

use super::array::ArrayRun;
use super::batch;
use super::describe::decoding;
use super::earlier;
use super::shared::Shared;
use super::tile::Sources;
use crate::error::{Error, Result};
use crate::grid::{Region, unravel};
use crate::text::tuple;
use crate::zarr::show_item;

pub async fn start(shared: &Arc<Shared>, array: &Arc<ArrayRun>, region: Region, sources: Sources) -> Result<()> {
    let slots = shared.writes.take(array.target.requests(region.cells_touched(&array.spec().chunks).len())).await?;
    let (owned, array) = (shared.clone(), array.clone());
    shared.scope.spawn(async move {
        let _slots = slots;
        compare(&owned, array, region, sources).await
    });
    Ok(())
}

async fn compare(shared: &Shared, array: Arc<ArrayRun>, region: Region, sources: Sources) -> Result<()> {
    let (places, chunks): (Vec<usize>, Vec<Vec<u64>>) = array.chunks(&region).unzip();
    let located = array.target.locate(&chunks, array.target.limit(), &shared.output, &shared.meter).await?;
    let layout = batch::layout(&array, &region);
    let (chunk_len, scratch_len) = (array.spec().bytes(&array.spec().chunks), decoding(&array.transfer.target).scratch);
    let mut room = shared.output.reserve(&[located.len, layout.len(), chunk_len, scratch_len]).await?;
    let buffer = room.take(located.len)?;
    let encoded = array.target.fetch(located, buffer, &shared.meter).await?;
    let meter = shared.meter.clone();
    shared
        .workers
        .run(move || {
            let target = &array.transfer.target;
            let (mut staged, mut found, mut scratch) =
                (room.take(layout.len())?, room.take(chunk_len)?, room.take(scratch_len)?);
            sources.gather(&mut staged, &layout, &target.chunks, &target.fill);
            for ((place, index), encoded) in places.into_iter().zip(chunks).zip(encoded) {
                earlier::decode(&array, &index, encoded.as_deref(), &mut found, &mut scratch)?;
                let expected = &mut staged[place * found.len()..][..found.len()];
                if let Some(base) = &array.transfer.base {
                    earlier::keep(&array, base, &index, expected, &found);
                }
                if *expected != *found {
                    let items = expected.chunks_exact(array.item()).zip(found.chunks_exact(array.item()));
                    let show = |item: &[u8]| show_item(item, &array.transfer.items);
                    first_difference(&array, &index, encoded.is_some(), items, show)?;
                }
            }
            array.count_moved(&region);
            meter.data_bytes.add(array.spec().bytes(&region.shape()));
            Ok(())
        })
        .await
}

/// Names the first pair of a chunk's items, in stored order, that differs. Padding past the array's edge may.
pub fn first_difference<'a>(
    array: &ArrayRun,
    chunk: &[u64],
    is_stored: bool,
    items: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    show: impl Fn(&[u8]) -> String,
) -> Result<()> {
    let (target, region) = (&array.transfer.target, array.chunk_region(chunk));
    let stored_shape: Vec<u64> = target.order.iter().map(|&axis| target.chunks[axis]).collect();
    for (position, (expected, found)) in items.enumerate().filter(|(_, (expected, found))| expected != found) {
        let mut index = region.start();
        target.order.iter().zip(unravel(position as u64, &stored_shape)).for_each(|(&axis, i)| index[axis] += i);
        if region.contains(&index) {
            let key = array.target.store.url(&target.key(&array.target.place(chunk).0));
            let found =
                if is_stored { format!("{key} has {}", show(found)) } else { format!("its chunk, {key}, is missing") };
            let difference = format!("at index {} the source has {}, and {found}", tuple(index), show(expected));
            return Err(Error::Different { node: crate::key::shown(&array.transfer.path).to_owned(), difference });
        }
    }
    Ok(())
}
