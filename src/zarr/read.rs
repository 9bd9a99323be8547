//! Reads a region of an array into memory: coordinates, and what the library's caller asks for.

use bytes::Bytes;

use super::array::Array;
use super::encoding::Encoding;
use super::members;
use crate::block::{self, Layout};
use crate::budget::{Pool, footprint};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::key;
use crate::store::{Part, Read, Store};
use crate::text::tuple;

const BATCH_CHUNKS: u64 = 1024;
const BATCH_BYTES: u64 = 32 << 20;

/// The least memory in which [`read_region`] reads so many items of `array`.
pub fn read_memory(array: &Array, items: u64) -> Result<u64> {
    let Encoding { chunks, item, codecs, shards, .. } = array.values()?;
    let item = item.unwrap_or(0) as u64;
    if let Some(members) = &array.members {
        return Ok(members::read_memory(members, items.saturating_mul(item)));
    }
    let len = product(&chunks) * item;
    let index_len = shards.map_or(0, |shards| shards.index_len());
    let decoding = [len, footprint(codecs.max_encoded(len)), codecs.decode_scratch(len), codecs.decode_workspace(len)];
    Ok(decoding.into_iter().chain([items.saturating_mul(item), 2 * index_len]).fold(0, u64::saturating_add))
}

/// The values in `region`, of the array's `dtype` and in C order. `store` is the dataset's root.
pub async fn read_region(store: &Store, array: &Array, region: &Region, memory: u64) -> Result<Vec<u8>> {
    let encoding = array.values()?;
    let refuse =
        |problem: String| Error::invalid("region", tuple(region.0.iter().map(|range| format!("{range:?}"))), problem);
    let name = key::shown(&array.path);
    let item = encoding.item.ok_or_else(|| refuse(format!("the items of '{name}' have no fixed size")))?;
    let inside =
        region.0.iter().zip(&array.shape).all(|(range, &length)| range.start <= range.end && range.end <= length);
    if region.0.len() != array.shape.len() || !inside {
        return Err(refuse(format!("'{name}' has the shape {}", tuple(&array.shape))));
    }
    if region.is_empty() {
        return Ok(Vec::new());
    }

    let index_len = encoding.shards.as_ref().map_or(0, |shards| shards.index_len());
    let limit = encoding.codecs.max_encoded(product(&encoding.chunks) * item as u64);
    let smallest = read_memory(array, region.len())?;
    if smallest > memory {
        return Err(Error::budget_too_small(memory, smallest));
    }
    if let Some(members) = &array.members {
        return members::read_items(members, region, zeroed(region.len() * item as u64)?, memory - smallest).await;
    }
    let fixed = smallest - footprint(limit);
    let batch = ((memory - fixed).min(BATCH_BYTES) / limit.max(1)).clamp(1, BATCH_CHUNKS) as usize;
    let pool = Pool::new(footprint((batch as u64 * limit).max(index_len).max(1)));
    let mut reader =
        Reader { store, path: &array.path, pool, assembly: Some(Assembly::new(encoding.clone(), region, item)?) };

    let Some(shards) = &encoding.shards else {
        let chunks = region.cells_touched(&encoding.chunks).indices();
        let reads = chunks.map(|index| (encoding.key(&index), Part::Whole { limit }, index));
        reader.read(reads, batch).await?;
        return Ok(reader.finish());
    };
    for shard in region.cells_touched(&shards.shape).indices() {
        let key = encoding.key(&shard);
        let corrupt = |problem: String| Error::chunk(store.url(&key::join(&array.path, &key)), problem);
        let part = shards.index_part();
        let Some(bytes) = reader.fetch(vec![(key.clone(), part)]).await?.pop().flatten() else { continue };
        let index = shards.decode_index(&bytes).map_err(corrupt)?;
        drop(bytes);

        let cell = Region::cell(&shard, &shards.shape);
        let (all, wanted) =
            (cell.cells_touched(&encoding.chunks), cell.intersect(region).cells_touched(&encoding.chunks));
        let stored = || wanted.indices().filter_map(|chunk| Some((index.get(all.position_of(&chunk))?, chunk)));
        if stored().any(|(range, _)| range.end - range.start > limit) {
            return Err(corrupt("its index gives a chunk more bytes than one can take".to_owned()));
        }
        reader.read(stored().map(|(range, chunk)| (key.clone(), Part::Range(range), chunk)), batch).await?;
    }
    Ok(reader.finish())
}

struct Reader<'a> {
    store: &'a Store,
    path: &'a str,
    pool: Pool,
    /// Away while another thread decodes into it.
    assembly: Option<Assembly>,
}

impl Reader<'_> {
    async fn fetch(&self, parts: Vec<(String, Part)>) -> Result<Vec<Option<Bytes>>> {
        let reads = parts.into_iter().map(|(key, part)| Read { key: key::join(self.path, &key), part }).collect();
        Ok(self.store.read(reads, self.pool.buffer(self.pool.capacity()).await?).await?.parts)
    }

    async fn read(&mut self, mut chunks: impl Iterator<Item = (String, Part, Vec<u64>)>, batch: usize) -> Result<()> {
        loop {
            let (mut parts, mut places) = (Vec::new(), Vec::new());
            for (key, part, index) in chunks.by_ref().take(batch) {
                places.push((key::join(self.path, &key), index));
                parts.push((key, part));
            }
            let Some(mut assembly) = self.assembly.take_if(|_| !parts.is_empty()) else { return Ok(()) };
            let (fetched, store) = (self.fetch(parts).await?, self.store.clone());
            let decode = move || {
                for ((key, index), encoded) in places.iter().zip(fetched) {
                    let Some(encoded) = encoded else { continue };
                    assembly.add(index, &encoded).map_err(|problem| Error::chunk(store.url(key), problem))?;
                }
                Ok::<_, Error>(assembly)
            };
            self.assembly = Some(tokio::task::spawn_blocking(decode).await??);
        }
    }

    fn finish(self) -> Vec<u8> {
        self.assembly.map(|assembly| assembly.values).unwrap_or_default()
    }
}

struct Assembly {
    encoding: Encoding,
    layout: Layout,
    values: Vec<u8>,
    chunk: Vec<u8>,
    scratch: Vec<u8>,
}

impl Assembly {
    fn new(encoding: Encoding, region: &Region, item: usize) -> Result<Self> {
        let layout = Layout::plain(region, &(0..region.0.len()).collect::<Vec<_>>(), item);
        let len = product(&encoding.chunks) * item as u64;
        let mut values = zeroed(layout.len())?;
        block::fill(&mut values, &encoding.fill);
        Ok(Self {
            layout,
            values,
            chunk: zeroed(len)?,
            scratch: zeroed(encoding.codecs.decode_scratch(len))?,
            encoding,
        })
    }

    fn add(&mut self, index: &[u64], encoded: &[u8]) -> Result<(), String> {
        let Encoding { chunks, order, fill, codecs, .. } = &self.encoding;
        codecs.decode(encoded, &mut self.chunk, &mut self.scratch)?;
        let from = Layout::plain(&Region::cell(index, chunks), order, fill.len());
        block::copy(&self.chunk, &from, &mut self.values, &self.layout);
        Ok(())
    }
}

/// Like `vec![0; len]`, but a refusal by the system is an error.
pub(super) fn zeroed(len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|error| Error::system("get memory from the system", error))?;
    bytes.resize(len as usize, 0);
    Ok(bytes)
}
