//! Knowing a dimension coordinate by its values, and not by the versions of its objects.

use tokio::sync::Semaphore;
use xxhash_rust::xxh3::Xxh3;

use super::objects::SAMPLE;
use crate::error::Result;
use crate::grid::{Picks, Region};
use crate::request::names::is_dimension_coordinate;
use crate::store::Store;
use crate::units::{KIB, MIB};
use crate::zarr::members::Places;
use crate::zarr::{self, Array, Transfer};

/// The largest coordinate that is known by its values.
const MAX_COORDINATE: u64 = 16 * MIB;

/// The memory that coordinates which are read at once share.
pub struct Room {
    bytes: u64,
    kibibytes: Semaphore,
}

impl Room {
    pub fn new(bytes: u64) -> Self {
        let bytes = bytes.min(u64::from(u32::MAX) * KIB);
        Self { bytes, kibibytes: Semaphore::new((bytes / KIB) as usize) }
    }
}

pub fn is_known_by_values(array: &Array, transfer: &Transfer) -> bool {
    coordinate_bytes(array, transfer).is_some_and(|bytes| bytes <= MAX_COORDINATE)
}

/// If `array` is a dimension coordinate, the larger of its selection and its chunk. Appending rewrites such an
/// array's last chunk, or all of it, so the versions of its objects would make every grown source a changed one.
fn coordinate_bytes(array: &Array, transfer: &Transfer) -> Option<u64> {
    let item = transfer.source.item.filter(|_| is_dimension_coordinate(array))? as u64;
    let length = transfer.picks[0].legs().map(|(leg, _)| leg.hull().count() as u64).sum::<u64>();
    let chunk = transfer.source.chunks[0];
    // The chunks of a file's coordinate may be a step each, and the file's own version serves as well.
    let is_in_pieces =
        transfer.members.as_ref().is_some_and(|members| !matches!(members.stretches[0].member.places, Places::Held(_)));
    (length / chunk <= SAMPLE && !is_in_pieces).then(|| length.max(chunk).saturating_mul(item))
}

pub async fn digest_values(store: &Store, array: &Array, picks: &Picks, room: &Room) -> Result<u128> {
    let (least, item) = (zarr::read_memory(array, 0)?, array.values()?.item.unwrap_or(1).max(1) as u64);
    // Half of what is spare holds values, and half the chunks that they come from.
    let length = picks.hull().count() as u64;
    let step = (room.bytes.saturating_sub(least) / 2 / item).min(length).max(1);
    let memory = (least + 2 * step * item).min(room.bytes);
    let _share = room.kibibytes.acquire_many((memory / KIB) as u32).await;

    let mut digest = Xxh3::new();
    for (leg, _) in picks.legs() {
        for stretch in Region(vec![leg.hull()]).split(&[step]) {
            let Some(own) = leg.positions_of(&stretch.0[0]).next().map(|positions| leg.slice(&positions)) else {
                continue;
            };
            let values = zarr::read_region(store, array, &Region(vec![own.hull()]), memory).await?;
            let offset = |index: u64| ((index - own.index_at(0)) * item) as usize;
            own.ranges().for_each(|range| digest.update(&values[offset(range.start)..offset(range.end)]));
        }
    }
    Ok(digest.digest128())
}
