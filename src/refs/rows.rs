//! The references of one array, a batch at a time, in C order of its chunks.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::find::PARTS_AT_ONCE;
use super::joined::{Content, Joined, JoinedArray, encode};
use super::opening::url;
use super::part::Part;
use crate::error::{Error, Result};
use crate::grid::{product, ravel, unravel};
use crate::key;
use crate::store::Store;
use crate::zarr::{Number, NumberType, ShardIndex, Shards, ZarrFormat};

pub const BATCH: u64 = 10_000;
/// A chunk of fill values up to this size is repeated inline; a larger one is stored once and pointed at.
const INLINE_FILL: usize = 1024;
const MAX_FILL: usize = 2 << 30;
const FILL_NAME: &str = "fill";

/// Where chunks of fill values are put, and where readers are going to find them.
#[derive(Clone, Copy)]
pub struct FillStore<'a> {
    pub written: &'a Store,
    pub read: &'a Store,
}

/// Whether a key names a chunk of fill values. Version 0.1.0 gave them no digest.
pub fn is_fill(key: &str) -> bool {
    let is_digest = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let rest = key::base_name(key).strip_prefix(FILL_NAME);
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_digest))
}

#[derive(Clone)]
pub enum Reference {
    Object(String),
    Range(String, Range<u64>),
    Inline(Bytes),
}

#[derive(Default)]
pub struct Counts {
    pub references: u64,
    pub absent: u64,
}

pub struct Rows<'a> {
    parts: &'a [Part],
    array: &'a JoinedArray,
    /// The URL of the array in each part, with its closing slash.
    prefixes: Vec<String>,
    /// Where a chunk of fill values may go: `None` if readers of the parts could not reach it there.
    fill_store: Option<FillStore<'a>>,
    fill: Option<Reference>,
}

impl<'a> Rows<'a> {
    pub fn new(joined: &'a Joined, array: &'a JoinedArray, fill_store: Option<FillStore<'a>>) -> Self {
        let prefixes = joined.parts.iter().map(|part| url(&part.place.store, &key::prefix(&array.path))).collect();
        Self { parts: &joined.parts, array, prefixes, fill_store, fill: None }
    }

    /// The positions of each batch.
    pub fn batches(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let count = product(&self.array.grid);
        (0..count.div_ceil(BATCH)).map(move |batch| batch * BATCH..count.min((batch + 1) * BATCH))
    }

    /// `None` for a chunk that no part stores.
    pub async fn batch(&self, positions: Range<u64>, counts: &mut Counts) -> Result<Vec<Option<Reference>>> {
        let rows = match &self.array.content {
            Content::Inline(chunk) => vec![Some(Reference::Inline(chunk.clone()))],
            Content::Stored { axis, starts } => self.stored(positions, *axis, starts).await?,
        };
        let present = rows.iter().flatten().count() as u64;
        counts.references += present;
        counts.absent += rows.len() as u64 - present;
        Ok(rows)
    }

    async fn stored(
        &self,
        positions: Range<u64>,
        axis: Option<usize>,
        starts: &[u64],
    ) -> Result<Vec<Option<Reference>>> {
        let members: Vec<_> = self.parts.iter().map(|part| &part.members[&self.array.path]).collect();
        let mut rows = Vec::new();
        // For each part and shard, the rows that wait for its index, with their positions in it.
        let mut sharded: BTreeMap<(usize, String), Vec<(usize, u64)>> = BTreeMap::new();
        for position in positions {
            let mut index = unravel(position, &self.array.grid);
            let part = axis.map_or(0, |axis| starts.partition_point(|&start| start <= index[axis]) - 1);
            axis.into_iter().for_each(|axis| index[axis] -= starts[part]);
            let (stored, encoding) = (&members[part].stored, &members[part].encoding);
            let Some(shards) = &encoding.shards else {
                let object = || Reference::Object([&*self.prefixes[part], &encoding.key(&index)].concat());
                rows.push(stored.contains(&index).then(object));
                continue;
            };
            let per_shard: Vec<u64> =
                shards.shape.iter().zip(&encoding.chunks).map(|(shard, chunk)| shard / chunk).collect();
            let (shard, inner): (Vec<u64>, Vec<u64>) =
                index.iter().zip(&per_shard).map(|(i, n)| (i / n, i % n)).unzip();
            if stored.contains(&shard) {
                sharded.entry((part, encoding.key(&shard))).or_default().push((rows.len(), ravel(&inner, &per_shard)));
            }
            rows.push(None);
        }
        let look_up = |((part, key), waiting): ((usize, String), Vec<(usize, u64)>)| {
            let shards = members[part].encoding.shards.as_ref();
            async move {
                let Some(shards) = shards else { return Ok(Vec::new()) };
                let index =
                    shard_index(&self.parts[part].place.store, key::join(&self.array.path, &key), shards).await?;
                let range = |inner| Some(Reference::Range([&*self.prefixes[part], &key].concat(), index.get(inner)?));
                Ok::<_, Error>(waiting.into_iter().map(|(row, inner)| (row, range(inner))).collect())
            }
        };
        let mut found = stream::iter(sharded).map(look_up).buffer_unordered(PARTS_AT_ONCE);
        while let Some(ranges) = found.try_next().await? {
            ranges.into_iter().for_each(|(row, reference)| rows[row] = reference);
        }
        Ok(rows)
    }

    /// Whether a reader that finds no reference takes the chunk for what the parts do.
    pub fn absence_means_fill(&self) -> bool {
        let (array, member) = (self.parts[0].array(&self.array.path), &self.parts[0].members[&self.array.path]);
        // For xarray's sake, the translation of v3 declares the mark of missing data as the fill value.
        let stored =
            NumberType::parse(&array.dtype).zip(array.values().ok()).map(|(kind, values)| kind.read(&values.fill));
        let declared = member.zarray.get("fill_value").unwrap_or_default();
        array.format == ZarrFormat::V2
            || stored
                .map(Number::as_f64)
                .is_some_and(|stored| declared == stored || stored.is_nan() && declared == "NaN")
    }

    /// The one chunk that stands in for all absent ones.
    pub async fn fill(&mut self) -> Result<Reference> {
        if let Some(fill) = &self.fill {
            return Ok(fill.clone());
        }
        let encoding = &self.parts[0].members[&self.array.path].encoding;
        let count = product(&encoding.chunks) as usize;
        if count.saturating_mul(encoding.fill.len().max(4)) > MAX_FILL {
            let problem = format!(
                "'{}' has absent chunks, too large to make one of fill values. Write .json references",
                self.array.name
            );
            return Err(self.parts[0].place.refuse(problem));
        }
        let chunk = match encoding.item {
            Some(_) => encoding.fill.repeat(count),
            None => {
                let item = [&(encoding.fill.len() as u32).to_le_bytes()[..], &encoding.fill].concat();
                [(count as u32).to_le_bytes().to_vec(), item.repeat(count)].concat()
            }
        };
        let encoded = encode(&encoding.codecs, &chunk).map_err(|problem| {
            let name = &self.array.name;
            self.parts[0].place.refuse(format!("'{name}' has absent chunks, and its codecs cannot make one of fill values ({problem}). Write .json references"))
        })?;
        let fill = match self.fill_store.filter(|_| encoded.len() > INLINE_FILL) {
            Some(FillStore { written, read }) => {
                // Named by its contents, so that it never changes under the references that are being replaced.
                let key = key::join(&self.array.name, &format!("{FILL_NAME}-{:016x}", xxh3_64(&encoded)));
                written.put(&key, encoded).await?;
                Reference::Object(url(read, &key))
            }
            None => Reference::Inline(encoded),
        };
        Ok(self.fill.insert(fill).clone())
    }
}

async fn shard_index(store: &Store, key: String, shards: &Shards) -> Result<ShardIndex> {
    let bytes = store.get_part(&key, shards.index_part()).await?;
    let index = bytes.ok_or("it has disappeared".to_owned()).and_then(|bytes| shards.decode_index(&bytes));
    index.map_err(|problem| Error::chunk(store.url(&key), problem))
}
