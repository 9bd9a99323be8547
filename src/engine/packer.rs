//! Writes one object that may be larger than memory, a shard or a spill file, by appending to it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::scope::Pending;
use super::shared::{Shared, Side};
use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::store::{Store, Upload};

/// A file has one write under way, and another for every so many workers.
const WORKERS_A_WRITE: usize = 16;

/// Sends bytes as they come, which only a file takes. Or it sends equal parts, and one put if they come to less.
pub struct Packer {
    shared: Arc<Shared>,
    store: Store,
    key: String,
    part_len: Option<u64>,
    side: Side,
    upload: Option<Arc<Upload>>,
    /// The part being filled. It starts at `sent`.
    part: Option<Buffer>,
    len: u64,
    sent: u64,
    /// How many parts have been started, and those that may not have arrived.
    started: usize,
    parts: VecDeque<Pending<()>>,
}

impl Packer {
    pub fn new(shared: &Arc<Shared>, store: &Store, key: String, part_len: Option<u64>, side: Side) -> Self {
        let (shared, store) = (shared.clone(), store.clone());
        Self {
            shared,
            store,
            key,
            part_len,
            side,
            upload: None,
            part: None,
            len: 0,
            sent: 0,
            started: 0,
            parts: VecDeque::new(),
        }
    }

    /// Returns the offset of `bytes` in the object.
    pub async fn append(&mut self, mut bytes: Bytes) -> Result<u64> {
        let offset = self.len;
        while !bytes.is_empty() {
            let Some(part_len) = self.part_len else {
                self.len += bytes.len() as u64;
                self.send(bytes).await?;
                break;
            };
            // A full part waits for the next byte, because until then it may be the whole object.
            if let Some(full) = self.part.take_if(|_| self.len - self.sent == part_len) {
                self.send(full.freeze()).await?;
            }
            let part = match &mut self.part {
                Some(part) => part,
                none => none.insert(self.shared.parts.buffer(part_len).await?),
            };
            let free = &mut part[(self.len - self.sent) as usize..];
            let taken = bytes.split_to(free.len().min(bytes.len()));
            free[..taken.len()].copy_from_slice(&taken);
            self.len += taken.len() as u64;
        }
        Ok(offset)
    }

    /// Skips the first `len` bytes of the object, for [`Self::fill_room`].
    pub async fn leave_room(&mut self, len: u64) -> Result<()> {
        match self.part_len {
            Some(part_len) => self.part = Some(self.shared.parts.buffer(part_len).await?),
            None => self.sent = len,
        }
        self.len = len;
        Ok(())
    }

    /// Writes the start of the object. Only a file can take that after other parts.
    pub async fn fill_room(&mut self, bytes: Bytes) -> Result<()> {
        match (&self.upload, &mut self.part) {
            (None, Some(part)) => part[..bytes.len()].copy_from_slice(&bytes),
            (Some(upload), None) if self.part_len.is_none() => upload.put_part(self.started, 0, bytes).await?,
            _ => {
                let problem = "it starts with its index, so it must fit in memory; raise --max-mem";
                return Err(Error::chunk(self.store.url(&self.key), problem));
            }
        }
        Ok(())
    }

    /// Leaves no trace of the object.
    pub async fn discard(self) -> Result<()> {
        for part in self.parts {
            part.get().await?;
        }
        match self.upload {
            Some(upload) => upload.abort().await,
            None => Ok(()),
        }
    }

    async fn send(&mut self, bytes: Bytes) -> Result<()> {
        // On many file systems, writes to one file take turns in the kernel, where the one that waits would spin.
        let is_full = self.parts.len() > self.shared.workers.count() / WORKERS_A_WRITE;
        if let Some(oldest) = self.parts.pop_front_if(|_| is_full && !self.store.needs_equal_parts()) {
            oldest.get().await?;
        }
        let upload = match &self.upload {
            Some(upload) => upload.clone(),
            None => self.upload.insert(Arc::new(self.store.upload(&self.key).await?)).clone(),
        };
        let (number, offset, len) = (self.started, self.sent, bytes.len() as u64);
        let (meter, side) = (self.shared.meter.clone(), self.side);
        self.sent += len;
        self.started += 1;
        self.parts.push_back(self.shared.scope.spawn(async move {
            let _waiting = side(&meter).waiting.hold();
            upload.put_part(number, offset, bytes).await?;
            side(&meter).bytes.add(len);
            Ok(())
        }));
        Ok(())
    }

    /// Makes the object appear, and returns how many requests or writes it took.
    pub async fn finish(mut self) -> Result<u64> {
        let meter = self.shared.meter.clone();
        let _waiting = (self.side)(&meter).waiting.hold();
        let rest =
            self.part.take().map(|part| part.freeze().slice(..(self.len - self.sent) as usize)).unwrap_or_default();
        let Some(upload) = self.upload.clone() else {
            self.store.put(&self.key, rest).await?;
            (self.side)(&meter).bytes.add(self.len);
            return Ok(1);
        };
        if !rest.is_empty() {
            self.send(rest).await?;
        }
        let requests = self.started as u64 + if self.store.needs_equal_parts() { 2 } else { 0 };
        for part in self.parts {
            part.get().await?;
        }
        upload.finish().await?;
        Ok(requests)
    }
}
