//! Copying and comparing objects of any size, a part at a time.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::handle::Store;
use super::read::Read;
use super::span::Part;
use crate::budget::{Buffer, Pool};
use crate::error::{Error, Result};
use crate::units::MIB;

pub(super) const LEAST_PART: u64 = 5 * MIB;
const MOST_PARTS: u64 = 10_000;

/// An object, and the size that it was last seen to have.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub store: &'a Store,
    pub key: &'a str,
    pub size: u64,
}

/// The length of the parts in which an object of `size` bytes is copied, unless its store takes only `whole` ones.
pub fn part_len(size: u64, whole: bool) -> u64 {
    if whole { size } else { size.min(size.div_ceil(MOST_PARTS).max(LEAST_PART)) }
}

impl Object<'_> {
    fn parts(self, len: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let size = self.size;
        (0..size).step_by(len.max(1) as usize).map(move |start| start..size.min(start + len))
    }

    async fn read(self, range: Range<u64>, buffer: Buffer) -> Result<Bytes> {
        let part = if range == (0..self.size) { Part::Whole { limit: self.size } } else { Part::Range(range) };
        let fetched = self.store.read(vec![Read { key: self.key.to_owned(), part }], buffer).await?;
        let gone = || Error::chunk(self.store.url(self.key), "it was deleted during the run");
        fetched.parts.into_iter().flatten().next().ok_or_else(gone)
    }

    /// `pool` has room for at least one part, and `count` hears of each that is stored. The copy appears in one step.
    pub async fn copy_to(self, target: &Store, key: &str, pool: &Pool, count: impl Fn(u64) + Sync) -> Result<()> {
        let len = part_len(self.size, target.takes_whole_objects());
        if len == self.size {
            // An empty file is not opened: it may be a pipe, which would wait for a writer.
            let bytes = if len == 0 { Bytes::new() } else { self.read(0..len, pool.buffer(len).await?).await? };
            return target.put(key, bytes).await.map(|()| count(len));
        }
        let upload = target.upload(key).await?;
        let admit = |(number, range): (usize, Range<u64>)| async move {
            pool.buffer(range.end - range.start).await.map(|buffer| (number, range, buffer))
        };
        let copy = |(number, range, buffer): (usize, Range<u64>, Buffer)| {
            let (upload, count, len) = (&upload, &count, range.end - range.start);
            async move { upload.put_part(number, range.start, self.read(range, buffer).await?).await.map(|()| count(len)) }
        };
        let copying = async {
            stream::iter(self.parts(len).enumerate()).then(admit).try_for_each_concurrent(None, copy).await?;
            upload.finish().await
        };
        let outcome = copying.await;
        if outcome.is_err() {
            upload.abort().await.ok();
        }
        outcome
    }

    /// The offset of the first byte in which an `other` of the same size differs. `pool` has room for two parts.
    pub async fn first_difference(self, other: Self, pool: &Pool) -> Result<Option<u64>> {
        for range in self.parts(part_len(self.size, false)) {
            let len = range.end - range.start;
            let mut room = pool.reserve(&[len, len]).await?;
            let (ours, theirs) = tokio::try_join!(
                self.read(range.clone(), room.take(len)?),
                other.read(range.clone(), room.take(len)?)
            )?;
            if ours != theirs {
                let same = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
                return Ok(Some(range.start + same as u64));
            }
        }
        Ok(None)
    }
}
