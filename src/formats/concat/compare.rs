//! Compares the values that several parts have for the same thing.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::labels::distance;
use crate::error::{Error, Result};
use crate::formats::room::Room;
use crate::formats::scan::at_once;
use crate::grid::{Region, product};
use crate::units::MIB;
use crate::zarr::NumberType;
use crate::zarr::members::{Member, Members, Places, read_memory, read_values};

/// How much of an array is compared at once, unless one chunk is more.
pub const COMPARED: u64 = MIB;

/// Boxes of one shape in two members whose converted items have one type.
pub type Pair = [(Member, Region); 2];

/// For each pair that differs, the largest difference. That is NaN if it is not between numbers.
pub async fn differences(pairs: &[Pair], number: Option<NumberType>, room: &Room<'_>) -> Result<Vec<Option<f64>>> {
    let needed = |pair: &Pair| {
        let bytes = product(&step(pair)).saturating_mul(pair[0].0.item().unwrap_or(0) as u64);
        pair.iter()
            .map(|(member, _)| read_memory(&Members::single(member.clone()), bytes))
            .fold(MIB, u64::saturating_add)
    };
    let most = pairs.iter().map(needed).max().unwrap_or(1);
    if most > room.working() {
        return Err(room.restate(Error::budget_too_small(room.working(), most)));
    }
    let at_once = (room.working() / most).min(at_once(pairs.iter().any(|pair| pair[1].0.store.is_remote())) as u64);
    let compare = |at: usize| difference(&pairs[at], number, room.working() / at_once);
    let found = stream::iter(0..pairs.len()).map(compare).buffered(at_once as usize).try_collect().await;
    found.map_err(|error| room.restate(error))
}

/// Whole chunks of one of the two.
fn step([(a, _), (b, region)]: &Pair) -> Vec<u64> {
    let mut step = if matches!(b.places, Places::Held(_)) { a } else { b }.encoding.chunks.clone();
    for (axis, length) in region.shape().into_iter().enumerate().rev() {
        let room = b.item().map_or(1, |item| COMPARED / product(&step).saturating_mul(item as u64).max(1));
        step[axis] = step[axis].saturating_mul(room).max(step[axis]).min(length.max(1));
    }
    step
}

async fn difference(pair: &Pair, number: Option<NumberType>, memory: u64) -> Result<Option<f64>> {
    let members = pair.each_ref().map(|(member, _)| Arc::new(Members::single(member.clone())));
    let mut largest: Option<f64> = None;
    for piece in Region::whole(&pair[0].1.shape()).split(&step(pair)) {
        let moved = |side: usize| {
            piece.0.iter().zip(pair[side].1.start()).map(|(range, by)| range.start + by..range.end + by).collect()
        };
        let a = read_values(&members[0], &moved(0), memory).await?;
        let b = read_values(&members[1], &moved(1), memory.saturating_sub(a.len() as u64)).await?;
        if a == b {
            continue;
        }
        let Some(number) = number else { return Ok(Some(f64::NAN)) };
        let values =
            a.chunks_exact(number.size).zip(b.chunks_exact(number.size)).map(|(a, b)| (number.read(a), number.read(b)));
        for (a, b) in values.filter(|(a, b)| a != b && !(a.as_f64().is_nan() && b.as_f64().is_nan())) {
            largest = Some(distance(a, b).max(largest.unwrap_or(f64::NAN)));
        }
    }
    Ok(largest)
}
