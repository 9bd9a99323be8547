//! What the source holds inside the selection: which objects exist, how large they are, and in which versions.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tracing::warn;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::objects::{Digest, SAMPLE, first_object, survey_objects};
use super::source::Source;
use super::stretches;
use crate::engine::Stored;
use crate::error::{Error, Result};
use crate::formats::Stamp;
use crate::grid::Region;
use crate::request::names::is_dimension_coordinate;
use crate::store::{Part, SMALL_REQUESTS, Store};
use crate::units::{KIB, MIB};
use crate::zarr::members::Places;
use crate::zarr::{self, Array, Transfer};

/// The largest coordinate that is known by its values.
const MAX_COORDINATE: u64 = 16 * MIB;
/// To see whether its version is steady, an object is watched for over a second, the unit of HTTP's times.
const VERSION_CHECKS: u32 = 8;
const VERSION_PAUSE: Duration = Duration::from_millis(160);
const COMPARED_BYTES: u64 = 32 * KIB;

/// For each array of a job.
pub struct Survey {
    pub stored: Vec<Arc<Stored>>,
    pub digests: Vec<Digest>,
}

impl Survey {
    /// Coordinates are read within `memory`.
    pub async fn take(source: &Source, transfers: &[Arc<Transfer>], memory: u64) -> Result<Self> {
        // The index was made from the files as they were then.
        let places = source.archive.iter().flat_map(|archive| &archive.places);
        let (room, stamps) = (&Room::new(memory), &places.map(|place| place.stamp.clone()).collect::<Vec<_>>());
        let surveys =
            stream::iter(0..transfers.len()).map(|number| survey(source, number, &transfers[number], stamps, room));
        let (stored, digests) = surveys.buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(Self { stored, digests })
    }

    /// Surveys again, and returns the number of the first array that has changed.
    pub async fn first_change(
        &self,
        source: &Source,
        transfers: &[Arc<Transfer>],
        memory: u64,
    ) -> Result<Option<usize>> {
        let stamps = &if let Some(archive) = &source.archive { archive.stamps().await? } else { Vec::new() };
        let room = &Room::new(memory);
        let surveys =
            stream::iter(0..transfers.len()).map(|number| survey(source, number, &transfers[number], stamps, room));
        let (mut surveys, mut rewritten) = (surveys.buffered(SMALL_REQUESTS), Vec::new());
        for (number, before) in self.digests.iter().enumerate() {
            match surveys.try_next().await {
                Ok(Some((_, now))) if now == *before => {}
                Ok(Some((_, now))) if now.sizes == before.sizes => rewritten.push(number),
                // Or a coordinate that could be read before, and no longer can.
                Ok(_) | Err(Error::Chunk { .. }) => return Ok(Some(number)),
                Err(error) => return Err(error),
            }
        }
        rewritten.truncate(SMALL_REQUESTS);
        let checks = rewritten.iter().map(|&number| {
            let (store, key) = sample(source, &transfers[number], &self.stored[number]);
            has_steady_version(store, key)
        });
        if let Some(at) = try_join_all(checks).await?.into_iter().position(|is_steady| is_steady) {
            return Ok(Some(rewritten[at]));
        }
        if !rewritten.is_empty() {
            warn!(
                "the source's server gives an unchanged object a new ETag or time whenever it is asked, so a rewrite \
                 that keeps the size goes unnoticed"
            );
        }
        Ok(None)
    }
}

/// An object that the array is read from.
fn sample<'a>(source: &'a Source, transfer: &'a Transfer, stored: &Stored) -> (&'a Store, String) {
    match transfer.members.as_ref().map(|members| &members.stretches[0].member) {
        None => (&source.store, first_object(&transfer.path, transfer, stored)),
        Some(member) if matches!(member.places, Places::Objects) => {
            (&member.store, member.key(&vec![0; member.encoding.shape.len()]))
        }
        Some(member) => (&member.store, String::new()),
    }
}

/// False if the object's version changes while its bytes do not, as on servers that make up each answer anew.
async fn has_steady_version(store: &Store, key: String) -> Result<bool> {
    let (mut versions, mut contents) = (HashSet::new(), HashSet::new());
    for _ in (0..VERSION_CHECKS).filter(|_| store.is_remote()) {
        versions.insert(store.head(&key).await?.map(|entry| entry.version));
        match store.get_part(&key, Part::First(COMPARED_BYTES)).await {
            Err(Error::Chunk { .. }) => return Ok(true),
            found => contents.insert(found?.map(|bytes| xxh3_64(&bytes))),
        };
        tokio::time::sleep(VERSION_PAUSE).await;
    }
    Ok(versions.len() <= 1 || contents.len() > 1)
}

/// The memory that coordinates which are read at once share.
struct Room {
    bytes: u64,
    kibibytes: Semaphore,
}

impl Room {
    fn new(bytes: u64) -> Self {
        let bytes = bytes.min(u64::from(u32::MAX) * KIB);
        Self { bytes, kibibytes: Semaphore::new((bytes / KIB) as usize) }
    }
}

/// Which objects of the source exist, without their versions.
pub async fn stored(source: &Source, transfer: &Transfer) -> Result<Stored> {
    match &transfer.members {
        Some(members) => Ok(stretches::stored(members, transfer)),
        None => Ok(survey_objects(&source.store, &transfer.path, &transfer.source, &transfer.ranges).await?.0),
    }
}

async fn survey(
    source: &Source,
    number: usize,
    transfer: &Transfer,
    stamps: &[Option<Stamp>],
    room: &Room,
) -> Result<(Arc<Stored>, Digest)> {
    let array = source.array(number);
    let (stored, mut digest) = match &transfer.members {
        Some(members) => (stretches::stored(members, transfer), stretches::digest(members, transfer, stamps).await?),
        None => survey_objects(&source.store, &array.path, &transfer.source, &transfer.ranges).await?,
    };
    if coordinate_bytes(array, transfer).is_some_and(|bytes| bytes <= MAX_COORDINATE) {
        let values = values(&source.store, array, &transfer.ranges[0], room).await?;
        digest = Digest { versions: values, sizes: values as u64 };
    }
    Ok((Arc::new(stored), digest))
}

/// If `array` is a dimension coordinate, the larger of its selection and its chunk. Appending rewrites such an
/// array's last chunk, or all of it, so the versions of its objects would make every grown source a changed one.
fn coordinate_bytes(array: &Array, transfer: &Transfer) -> Option<u64> {
    let item = transfer.source.item.filter(|_| is_dimension_coordinate(array))? as u64;
    let (length, chunk) = (transfer.target.shape[0], transfer.source.chunks[0]);
    // The chunks of a file's coordinate may be a step each, and the file's own version serves as well.
    let is_in_pieces =
        transfer.members.as_ref().is_some_and(|members| !matches!(members.stretches[0].member.places, Places::Held(_)));
    (length / chunk <= SAMPLE && !is_in_pieces).then(|| length.max(chunk).saturating_mul(item))
}

async fn values(store: &Store, array: &Array, ranges: &[Range<u64>], room: &Room) -> Result<u128> {
    let (least, item) = (zarr::read_memory(array, 0)?, array.values()?.item.unwrap_or(1).max(1) as u64);
    // Half of what is spare holds values, and half the chunks that they come from.
    let length: u64 = ranges.iter().map(|range| range.end - range.start).sum();
    let step = (room.bytes.saturating_sub(least) / 2 / item).min(length).max(1);
    let memory = (least + 2 * step * item).min(room.bytes);
    let _share = room.kibibytes.acquire_many((memory / KIB) as u32).await;

    let mut digest = Xxh3::new();
    for stretch in ranges.iter().flat_map(|range| Region(vec![range.clone()]).split(&[step])) {
        digest.update(&zarr::read_region(store, array, &stretch, memory).await?);
    }
    Ok(digest.digest128())
}
