//! Reading into the caller's memory, with neighbouring ranges joined into one request.

use bytes::Bytes;

use super::entry::Entry;
use super::handle::Store;
use super::span::{MAX_GAP, Part, Sink, Span};
use crate::budget::Buffer;
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Read {
    pub key: String,
    pub part: Part,
}

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    /// One for each read. `None` means not found, and nothing else.
    pub parts: Vec<Option<Bytes>>,
    pub requests: u64,
    pub bytes: u64,
}

impl Store {
    /// A small object, on the heap. One of more than `limit` bytes is an [`Error::Chunk`].
    pub async fn get(&self, key: &str, limit: u64) -> Result<Option<Bytes>> {
        self.get_part(key, Part::Whole { limit }).await
    }

    /// A metadata document. If it has more than `limit` bytes, `too_large` says what to do.
    pub async fn get_document(&self, key: &str, limit: u64, too_large: impl Fn() -> String) -> Result<Option<Bytes>> {
        match self.get(key, limit).await {
            Err(Error::Chunk { key: url, problem }) => {
                let is_large = self.length(key).await?.is_some_and(|length| length > limit);
                Err(Error::metadata(url, if is_large { too_large() } else { problem }))
            }
            other => other,
        }
    }

    /// How many bytes a read of the whole object gives. Where the store does not say, it is read to count them.
    pub async fn length(&self, key: &str) -> Result<Option<u64>> {
        self.backend.length(&self.resolve(key)?).await
    }

    /// [`Self::head`], with the size that a read of the whole object gives.
    pub async fn measure(&self, key: &str) -> Result<Option<Entry>> {
        match self.head(key).await? {
            Some(entry) if self.may_understate_sizes() => {
                Ok(self.length(key).await?.map(|size| Entry { size, ..entry }))
            }
            entry => Ok(entry),
        }
    }

    /// A small part of an object, on the heap.
    pub async fn get_part(&self, key: &str, part: Part) -> Result<Option<Bytes>> {
        let sink = Sink::growing();
        let found = self.backend.fetch(vec![Span { path: self.resolve(key)?, part, at: 0 }], &sink).await?;
        Ok(found[0].map(|len| sink.freeze().slice(..len as usize)))
    }

    /// Reads into `buffer`, which holds at least the sum of the limits and ranges. Room beyond that lets ranges
    /// with small gaps between them be read together.
    pub async fn read(&self, reads: Vec<Read>, buffer: Buffer) -> Result<Fetched> {
        let needed = reads.iter().fold(0u64, |sum, read| sum.saturating_add(read.part.room()));
        let spare = (buffer.len() as u64).checked_sub(needed);
        let spare = spare.ok_or_else(|| Error::system("read", "the buffer is too small (a bug in rechunk)"))?;
        let (mut spans, owners) = coalesce(&reads, spare);
        for span in &mut spans {
            span.path = self.resolve(&span.path)?;
        }
        let sink = Sink::pooled(buffer);
        let lens = self.backend.fetch(spans, &sink).await?;
        let bytes = sink.freeze();
        let parts = reads.iter().zip(owners).map(|(read, (span, at))| {
            let len = lens[span]?.min(read.part.room());
            Some(bytes.slice(at as usize..(at + len) as usize))
        });
        Ok(Fetched { parts: parts.collect(), requests: lens.len() as u64, bytes: lens.iter().flatten().sum() })
    }
}

/// The requests to make, and for each read its request and its offset in the sink. Gaps use up `spare`.
fn coalesce(reads: &[Read], mut spare: u64) -> (Vec<Span>, Vec<(usize, u64)>) {
    let mut order: Vec<usize> = (0..reads.len()).collect();
    order.sort_by_key(|&index| match &reads[index] {
        Read { key, part: Part::Range(range) } => Some((key, range.start)),
        _ => None,
    });
    let mut spans: Vec<Span> = Vec::new();
    let mut owners = vec![(0, 0); reads.len()];
    for index in order {
        let Read { key, part } = &reads[index];
        let count = spans.len();
        if let (Some(Span { path, part: Part::Range(joined), at }), Part::Range(range)) = (spans.last_mut(), part)
            && path == key
            && range.start.saturating_sub(joined.end) <= MAX_GAP.min(spare)
        {
            spare -= range.start.saturating_sub(joined.end);
            joined.end = joined.end.max(range.end).max(range.start);
            owners[index] = (count - 1, *at + (range.start - joined.start));
        } else {
            let at = spans.last().map_or(0, |last| last.at + last.part.room());
            spans.push(Span { path: key.clone(), part: part.clone(), at });
            owners[index] = (count, at);
        }
    }
    (spans, owners)
}
