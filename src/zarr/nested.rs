//! Shards that cannot be read by ranges, because they lie inside another shard or under another codec.

use super::codec::Decoder;
use super::encoding::Encoding;
use super::shards::Shards;
use crate::block::{self, Layout};
use crate::grid::{Region, product};

/// Decodes a whole shard as one chunk, in C order.
#[derive(Debug)]
pub struct WholeShard {
    pub shards: Shards,
    /// Of the chunks inside, whose items have a fixed size.
    pub inner: Encoding,
}

impl WholeShard {
    fn chunk_len(&self) -> u64 {
        product(&self.inner.chunks).saturating_mul(self.inner.fill.len() as u64)
    }
}

impl Decoder for WholeShard {
    fn name(&self) -> &'static str {
        "sharding"
    }

    fn max_encoded(&self, len: u64) -> u64 {
        let chunks = (len / self.chunk_len()).saturating_mul(self.inner.codecs.max_encoded(self.chunk_len()));
        chunks.saturating_add(self.shards.index_len())
    }

    fn workspace(&self, _len: u64) -> u64 {
        let (len, codecs) = (self.chunk_len(), &self.inner.codecs);
        let parts = [len, codecs.decode_scratch(len), codecs.decode_workspace(len), self.shards.index_len()];
        parts.into_iter().fold(0, u64::saturating_add)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Self { shards, inner } = self;
        let index_len = encoded.len().min(shards.index_len() as usize);
        let index_at = if shards.index_at_end { encoded.len() - index_len } else { 0 };
        let index = shards.decode_index(&encoded[index_at..index_at + index_len])?;

        let (whole, item) = (Region::whole(&shards.shape), inner.fill.len());
        let layout = Layout::plain(&whole, &(0..shards.shape.len()).collect::<Vec<_>>(), item);
        let Some(decoded) = decoded.get_mut(..layout.len() as usize) else { return Ok(None) };
        let mut chunk = vec![0; self.chunk_len() as usize];
        let mut scratch = vec![0; inner.codecs.decode_scratch(self.chunk_len()) as usize];
        for (position, cell) in (0..).zip(whole.split(&inner.chunks)) {
            match index.get(position) {
                None => block::fill(&mut chunk, &inner.fill),
                Some(range) => {
                    let bytes = encoded.get(range.start as usize..range.end as usize);
                    inner.codecs.decode(
                        bytes.ok_or("the shard's index points past its end")?,
                        &mut chunk,
                        &mut scratch,
                    )?;
                }
            }
            block::copy(&chunk, &Layout::plain(&cell, &inner.order, item), decoded, &layout);
        }
        Ok(Some(decoded.len()))
    }
}
