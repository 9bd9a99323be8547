//! Stores and checks arrays the plain way, with `ndarray`. An element is an id, and 0 is fill.

use ndarray::{ArrayD, Axis, Slice};

use crate::grid::{ChunkSet, Picks, Region, product};
use crate::store::Store;
use crate::zarr::Encoding;

pub type Ids = ArrayD<u32>;

pub fn item(id: u32, size: Option<usize>) -> Vec<u8> {
    let size = size.unwrap_or(id as usize % 23);
    let hash = id.wrapping_mul(0x9e37_79b1).to_be_bytes();
    let mut item = hash.repeat(size.div_ceil(4));
    item.truncate(size);
    item
}

pub fn select(ids: &Ids, picks: &[Picks]) -> Ids {
    picks.iter().enumerate().fold(ids.clone(), |ids, (axis, picks)| {
        ids.select(Axis(axis), &picks.indices().map(|i| i as usize).collect::<Vec<_>>())
    })
}

/// The decoded chunk at `index`, unless it is all fill and need not be stored.
fn chunk(ids: &Ids, encoding: &Encoding, index: &[u64]) -> Option<Vec<u8>> {
    let region = Region::cell(index, &encoding.chunks).intersect(&Region::whole(&encoding.shape));
    if region.is_empty() {
        return None;
    }
    let mut padded = Ids::zeros(encoding.chunks.iter().map(|&len| len as usize).collect::<Vec<_>>());
    let range = |axis: Axis| region.0[axis.0].start as usize..region.0[axis.0].end as usize;
    let part = ids.slice_each_axis(|axis| Slice::from(range(axis.axis)));
    padded.slice_each_axis_mut(|axis| Slice::from(0..range(axis.axis).len())).assign(&part);
    let mut bytes = if encoding.item.is_none() { (padded.len() as u32).to_le_bytes().to_vec() } else { Vec::new() };
    let mut is_fill = encoding.has_fill;
    for &id in &padded.permuted_axes(encoding.order.clone()) {
        let item = item(id, encoding.item);
        is_fill &= item == encoding.fill;
        if encoding.item.is_none() {
            bytes.extend((item.len() as u32).to_le_bytes());
        }
        bytes.extend(item);
    }
    (!is_fill).then_some(bytes)
}

fn chunks_of(encoding: &Encoding, object: &[u64]) -> Region {
    Region::cell(object, encoding.object()).cells_touched(&encoding.chunks)
}

/// Writes the array, and returns the objects that it took.
pub async fn write(store: &Store, ids: &Ids, encoding: &Encoding) -> ChunkSet {
    let mut present = ChunkSet::new(&encoding.objects());
    for object in Region::whole(&encoding.objects()).indices() {
        let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
        for index in chunks_of(encoding, &object).indices() {
            ranges.push(chunk(ids, encoding, &index).map(|chunk| {
                let start = bytes.len();
                bytes.resize(start + encoding.codecs.max_encoded(chunk.len() as u64) as usize, 0);
                let len = encoding.codecs.encode(&chunk, &mut bytes[start..], &mut []).unwrap();
                bytes.truncate(start + len);
                start as u64..bytes.len() as u64
            }));
        }
        if let Some(shards) = &encoding.shards {
            let mut index = vec![0; shards.index_len() as usize];
            shards.encode_index(&ranges, &mut index);
            bytes.extend(index);
        }
        if ranges.iter().any(Option::is_some) {
            store.put(&encoding.key(&object), bytes.into()).await.unwrap();
            present.insert(&object);
        }
    }
    present
}

/// Asserts that exactly the chunks that are not fill are stored, with the right bytes, unless `skipped`.
pub async fn check(store: &Store, ids: &Ids, encoding: &Encoding, skipped: &ChunkSet) {
    for object in Region::whole(&encoding.objects()).indices() {
        let stored = store.get(&encoding.key(&object), 1 << 30).await.unwrap();
        let table = encoding.shards.as_ref().zip(stored.as_ref()).map(|(shards, stored)| {
            shards.decode_index(&stored[stored.len() - shards.index_len() as usize..]).unwrap()
        });
        for (position, index) in (0..).zip(chunks_of(encoding, &object).indices()) {
            let encoded = stored.as_ref().and_then(|stored| match &table {
                Some(table) => table.get(position).map(|range| &stored[range.start as usize..range.end as usize]),
                None => Some(&stored[..]),
            });
            let found = encoded.map(|encoded| {
                let mut decoded = vec![0; 4 + product(&encoding.chunks) as usize * encoding.item.unwrap_or(27)];
                let len = encoding.codecs.decode_capped(encoded, &mut decoded, &mut []).unwrap().unwrap();
                decoded[..len].to_vec()
            });
            let expected = chunk(ids, encoding, &index).filter(|_| !skipped.contains(&object));
            assert!(found == expected, "chunk {index:?} is wrong");
        }
    }
}
