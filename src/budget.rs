//! Memory that is counted: every large buffer comes from a [`Pool`] of fixed capacity.
//!
//! Buffers are anonymous mappings, not heap blocks: an allocator keeps freed memory resident in ways
//! that no count of ours could bound. Idle buffers are reused, which also saves their page faults.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use memmap2::MmapMut;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};
use crate::units::{MIB, Size};

fn page() -> u64 {
    rustix::param::page_size() as u64
}

/// The resident bytes that a buffer of `len` bytes can come to.
pub fn footprint(len: u64) -> u64 {
    len.div_ceil(page()).saturating_mul(page())
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A share of the memory cap. Its live and idle buffers together never exceed its capacity.
#[derive(Clone)]
pub struct Pool {
    capacity: u64,
    pages: Arc<Semaphore>,
    shelf: Arc<Mutex<Shelf>>,
    /// Held while idle buffers make way for one of another size.
    evicting: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Shelf {
    idle: BTreeMap<usize, Vec<MmapMut>>,
    mapped: u64,
}

impl Pool {
    pub fn new(capacity: u64) -> Self {
        let pages = (capacity / page()).min(u32::MAX.into());
        let (shelf, evicting) = Default::default();
        Self { capacity: pages * page(), pages: Arc::new(Semaphore::new(pages as usize)), shelf, evicting }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Waits, first come first served, until buffers of all these lengths fit.
    ///
    /// A unit of work reserves its whole peak at once, because growing later can deadlock.
    pub async fn reserve(&self, lens: &[u64]) -> Result<Reservation> {
        let bytes = lens.iter().fold(0u64, |sum, &len| sum.saturating_add(footprint(len)));
        if bytes > self.capacity {
            let problem = format!("one step needs {} of {}; raise --max-mem", Size(bytes), Size(self.capacity));
            return Err(Error::system("stay within the memory cap", problem));
        }
        let permit = self.pages.clone().acquire_many_owned((bytes / page()) as u32).await;
        Ok(Reservation { pool: self.clone(), permit: permit.map_err(|_| Error::Cancelled)? })
    }

    /// Reserves and takes one buffer.
    pub async fn buffer(&self, len: u64) -> Result<Buffer> {
        self.reserve(&[len]).await?.take(len)
    }

    /// No system call is made while the shelf is locked, for every thread needs it.
    fn map(&self, len: usize) -> Result<MmapMut> {
        let mut shelf = lock(&self.shelf);
        if let Some(map) = shelf.pop(len) {
            return Ok(map);
        }
        if shelf.mapped + len as u64 > self.capacity {
            drop(shelf);
            return self.map_in_place_of_idle(len);
        }
        shelf.mapped += len as u64;
        drop(shelf);
        self.counted(map_reusing(None, len), len)
    }

    /// Room counts as free only once it has been given back.
    fn map_in_place_of_idle(&self, len: usize) -> Result<MmapMut> {
        let _evicting = lock(&self.evicting);
        let mut spare: Option<MmapMut> = None;
        loop {
            let (mut shelf, kept) = (lock(&self.shelf), spare.as_ref().map_or(0, |map| map.len()));
            let growth = len.saturating_sub(kept) as u64;
            let nearest = shelf.idle.range(len..).next().or(shelf.idle.last_key_value()).map(|(&size, _)| size);
            let in_the_way = nearest.filter(|_| shelf.mapped + growth > self.capacity);
            let Some(idle) = in_the_way.and_then(|size| shelf.pop(size)) else {
                shelf.mapped += growth;
                drop(shelf);
                let map = map_reusing(spare, len);
                lock(&self.shelf).mapped -= kept.saturating_sub(len) as u64;
                return self.counted(map, len);
            };
            drop(shelf);
            if spare.is_none() {
                spare = Some(idle);
                continue;
            }
            let freed = idle.len() as u64;
            drop(idle);
            lock(&self.shelf).mapped -= freed;
        }
    }

    fn counted(&self, map: std::io::Result<MmapMut>, len: usize) -> Result<MmapMut> {
        map.map_err(|error| {
            lock(&self.shelf).mapped -= len as u64;
            Error::system("get memory from the system", format!("{error}; lower --max-mem"))
        })
    }
}

impl Shelf {
    fn pop(&mut self, len: usize) -> Option<MmapMut> {
        let maps = self.idle.get_mut(&len)?;
        let map = maps.pop();
        if maps.is_empty() {
            self.idle.remove(&len);
        }
        map
    }
}

/// A mapping of `len` bytes, keeping the pages of `spare` where the system can.
fn map_reusing(spare: Option<MmapMut>, len: usize) -> std::io::Result<MmapMut> {
    #[cfg(target_os = "linux")]
    if let Some(mut map) = spare {
        // SAFETY: the mapping is anonymous, so no file bounds it, and we own it, so nothing borrows it.
        unsafe { map.remap(len, memmap2::RemapOptions::new().may_move(true))? };
        return Ok(map);
    }
    #[cfg(not(target_os = "linux"))]
    drop(spare);
    let map = MmapMut::map_anon(len)?;
    #[cfg(target_os = "linux")]
    if len as u64 >= MIB {
        // Only a hint: without huge pages there are just more faults.
        map.advise(memmap2::Advice::HugePage).ok();
    }
    Ok(map)
}

/// Room in a pool, to be taken as buffers. What is not taken is given back on drop.
pub struct Reservation {
    pool: Pool,
    permit: OwnedSemaphorePermit,
}

impl Reservation {
    /// A buffer whose contents are whatever its last user left.
    pub fn take(&mut self, len: u64) -> Result<Buffer> {
        let size = footprint(len);
        let permit = self.permit.split((size / page()) as usize);
        let permit = permit.ok_or_else(|| Error::system("take a buffer", "it was not reserved (a bug in rechunk)"))?;
        let map = (len > 0).then(|| self.pool.map(size as usize)).transpose()?;
        Ok(Buffer { map, len: len as usize, shelf: self.pool.shelf.clone(), _permit: permit })
    }
}

/// Bytes that go back to their pool on drop.
pub struct Buffer {
    map: Option<MmapMut>,
    len: usize,
    shelf: Arc<Mutex<Shelf>>,
    _permit: OwnedSemaphorePermit,
}

impl Buffer {
    /// Shares the buffer. It stays counted until its last slice is dropped.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(map) = self.map.take() {
            lock(&self.shelf).idle.entry(map.len()).or_default().push(map);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.map.as_ref().map_or(&[], |map| &map[..self.len])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.map.as_mut().map_or(&mut [], |map| &mut map[..self.len])
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn live_and_idle_buffers_stay_within_capacity() {
        let pool = Pool::new(64 * page());
        let mut random = fastrand::Rng::with_seed(3);
        let mut live: Vec<Buffer> = Vec::new();
        for _ in 0..2000 {
            let len = random.u64(..30 * page());
            match tokio::task::unconstrained(pool.buffer(len)).now_or_never() {
                Some(buffer) => live.push(buffer.unwrap()),
                None => drop(live.swap_remove(random.usize(..live.len()))),
            }
            let shelf = lock(&pool.shelf);
            let idle: usize = shelf.idle.values().flatten().map(|map| map.len()).sum();
            let held: u64 = live.iter().map(|buffer| footprint(buffer.len() as u64)).sum();
            assert_eq!(shelf.mapped, held + idle as u64);
            assert!(shelf.mapped <= pool.capacity());
        }
    }

    #[tokio::test]
    async fn a_reservation_that_can_never_fit_is_an_error_and_not_a_wait() {
        assert!(Pool::new(page()).reserve(&[page(), 1]).await.is_err());
    }
}
