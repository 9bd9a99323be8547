//! The references of one array, a batch at a time, in C order of its chunks.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::joined::{Content, Joined, JoinedArray, Piece, Stored, encode};
use super::opening::url;
use crate::error::{Error, Result};
use crate::grid::{product, ravel, unravel};
use crate::key;
use crate::store::{IndexMember, SMALL_REQUESTS, Store};
use crate::zarr::members::{Member, Places};
use crate::zarr::{ShardIndex, Shards, framing};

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
    joined: &'a Joined,
    array: &'a JoinedArray,
    /// Where a chunk of fill values may go: `None` if readers of the parts could not reach it there.
    fill_store: Option<FillStore<'a>>,
    fill: Option<Reference>,
}

impl<'a> Rows<'a> {
    pub fn new(joined: &'a Joined, array: &'a JoinedArray, fill_store: Option<FillStore<'a>>) -> Self {
        Self { joined, array, fill_store, fill: None }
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
            Content::Stored(stored) => self.stored(positions, stored).await?,
        };
        let present = rows.iter().flatten().count() as u64;
        counts.references += present;
        counts.absent += rows.len() as u64 - present;
        Ok(rows)
    }

    async fn stored(
        &self,
        positions: Range<u64>,
        Stored { axis, pieces, .. }: &Stored,
    ) -> Result<Vec<Option<Reference>>> {
        let mut rows = Vec::new();
        // For each piece and shard, the rows that wait for its index, with their positions in it.
        let mut sharded: BTreeMap<(usize, String), Vec<(usize, u64)>> = BTreeMap::new();
        for position in positions {
            let mut index = unravel(position, &self.array.grid);
            let number = axis.map_or(0, |axis| pieces.partition_point(|piece| piece.start <= index[axis]) - 1);
            let Piece { member, start, own_start } = &pieces[number];
            axis.iter().for_each(|&axis| index[axis] = index[axis] - start + own_start);
            // Stacked parts lack the first axis.
            let index = &index[index.len() - member.encoding.shape.len()..];
            let Some(shards) = &member.encoding.shards else {
                rows.push(self.chunk(member, index).await?);
                continue;
            };
            let per_shard: Vec<u64> =
                shards.shape.iter().zip(&member.encoding.chunks).map(|(shard, chunk)| shard / chunk).collect();
            let (shard, inner): (Vec<u64>, Vec<u64>) =
                index.iter().zip(&per_shard).map(|(i, n)| (i / n, i % n)).unzip();
            if self.exists(member, &shard) {
                sharded.entry((number, member.key(&shard))).or_default().push((rows.len(), ravel(&inner, &per_shard)));
            }
            rows.push(None);
        }
        let look_up = |((number, key), waiting): ((usize, String), Vec<(usize, u64)>)| {
            let Member { store, encoding, .. } = &pieces[number].member;
            async move {
                let Some(shards) = &encoding.shards else { return Ok(Vec::new()) };
                let index = shard_index(store, key.clone(), shards).await?;
                let range = |inner| Some(Reference::Range(url(store, &key), index.get(inner)?));
                Ok::<_, Error>(waiting.into_iter().map(|(row, inner)| (row, range(inner))).collect())
            }
        };
        let mut found = stream::iter(sharded).map(look_up).buffer_unordered(SMALL_REQUESTS);
        while let Some(ranges) = found.try_next().await? {
            ranges.into_iter().for_each(|(row, reference)| rows[row] = reference);
        }
        Ok(rows)
    }

    fn exists(&self, member: &Member, object: &[u64]) -> bool {
        self.joined.objects[&member.part].get(&*member.path).is_some_and(|objects| objects.contains(object))
    }

    async fn chunk(&self, member: &Member, index: &[u64]) -> Result<Option<Reference>> {
        let Member { store, encoding, places, .. } = member;
        Ok(match places {
            Places::Objects if store.is_indexed() => store.member(&member.key(index)).await?.map(|found| match found {
                IndexMember::Inline(bytes) => Reference::Inline(bytes),
                IndexMember::Stored { store, range: Some(range), .. } => Reference::Range(store.url(""), range),
                IndexMember::Stored { store, .. } => Reference::Object(store.url("")),
            }),
            Places::Objects => self.exists(member, index).then(|| Reference::Object(url(store, &member.key(index)))),
            _ => places.range(encoding, index).map(|range| Reference::Range(store.url(""), range)),
        })
    }

    /// Whether a reader that finds no reference takes the chunk for what the parts do.
    pub fn absence_means_fill(&self) -> bool {
        matches!(self.array.content, Content::Stored(Stored { absence_means_fill: true, .. }))
    }

    /// The one chunk that stands in for all absent ones.
    pub async fn fill(&mut self) -> Result<Reference> {
        let Member { encoding, store, .. } = match (&self.fill, &self.array.content) {
            (Some(fill), _) => return Ok(fill.clone()),
            (None, Content::Inline(chunk)) => return Ok(Reference::Inline(chunk.clone())),
            (None, Content::Stored(stored)) => &stored.pieces[0].member,
        };
        let refuse = |problem: String| Error::Part { part: store.url(""), problem };
        let count = product(&encoding.chunks) as usize;
        if count.saturating_mul(encoding.fill.len().max(4)) > MAX_FILL {
            let problem = format!(
                "'{}' has absent chunks, too large to make one of fill values. Write .json references",
                self.array.name
            );
            return Err(refuse(problem));
        }
        let chunk = match encoding.item {
            Some(_) => encoding.fill.repeat(count),
            None => framing::chunk(std::iter::repeat_n(&encoding.fill[..], count), count as u64),
        };
        let encoded = encode(&encoding.codecs, &chunk).map_err(|problem| {
            let name = &self.array.name;
            refuse(format!("'{name}' has absent chunks, and its codecs cannot make one of fill values ({problem}). Write .json references"))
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
