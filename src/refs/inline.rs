//! Joins coordinates by value. Their chunks need not line up, and their time units need not agree.

use futures::{StreamExt, TryStreamExt, stream};

use super::agree;
use super::find::PARTS_AT_ONCE;
use super::part::Part;
use crate::error::Result;
use crate::grid::{Region, product};
use crate::request::cf::{Coordinate, TimeScale};
use crate::request::names::title;
use crate::zarr::{Number, NumberType};

/// How many different time units are tried as the common one.
const CANDIDATES: usize = 8;

/// Whole arrays in C order, in the units and types of the part `model`.
pub struct Inlined {
    pub model: usize,
    pub values: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Clock {
    stored: NumberType,
    scale: TimeScale,
}

/// One part's share of an array.
struct Share {
    items: Vec<u8>,
    clock: Option<Clock>,
}

pub async fn join(parts: &[Part], paths: &[&str]) -> Result<Inlined> {
    let read = |index: usize| shares(&parts[index], paths);
    let shares: Vec<Vec<Share>> = stream::iter(0..parts.len()).map(read).buffered(PARTS_AT_ONCE).try_collect().await?;
    let in_units_of = |model: usize| {
        let values = (0..paths.len()).map(|array| concatenate(parts, paths[array], model, |part| &shares[part][array]));
        Ok(Inlined { model, values: values.collect::<Result<_>>()? })
    };
    // Hours cannot be counted in whole days, but days can in hours: if the first part's units fail, try finer ones.
    in_units_of(0).or_else(|error| {
        let mut finest_first: Vec<usize> = (1..parts.len()).collect();
        finest_first.sort_by_key(|&part| Vec::from_iter(shares[part].iter().map(|share| share.clock.map(tick))));
        finest_first.into_iter().take(CANDIDATES).find_map(|model| in_units_of(model).ok()).ok_or(error)
    })
}

fn tick(clock: Clock) -> Option<i128> {
    Some(clock.scale.instant(Number::Int(1))? - clock.scale.instant(Number::Int(0))?)
}

async fn shares(part: &Part, paths: &[&str]) -> Result<Vec<Share>> {
    let mut shares = Vec::new();
    for path in paths {
        let items = part.read(path, &Region::whole(&part.array(path).shape)).await?;
        shares.push(Share { items, clock: clock(part, path) });
    }
    Ok(shares)
}

fn clock(part: &Part, path: &str) -> Option<Clock> {
    let Coordinate::Numbers { stored, packing: None, time } = Coordinate::of(part.array(path))? else { return None };
    let scale = time.or_else(|| Coordinate::of(part.array(part.members[path].bounds_of.as_ref()?))?.time())?;
    Some(Clock { stored, scale })
}

fn concatenate<'a>(parts: &[Part], path: &str, model: usize, share: impl Fn(usize) -> &'a Share) -> Result<Vec<u8>> {
    let mut converted = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        agree::packing(&parts[model], part, path)?;
        converted.push(match share(index).clock.zip(share(model).clock) {
            Some((from, to)) if from == to => None,
            Some((from, to)) => Some(convert(part, path, &share(index).items, from, to).ok_or_else(|| {
                let units = |part: &Part| {
                    part.members[path].zattrs.get("units").unwrap_or(part.array(path).dtype.clone().into())
                };
                part.place.refuse(format!(
                    "{} has the units {} here, and its times cannot be converted exactly to those of {}, {} as {}. \
                     Write all parts with the same units and calendar",
                    title(part.array(path)),
                    units(part),
                    parts[model].place.location,
                    units(&parts[model]),
                    parts[model].array(path).dtype
                ))
            })?),
            None => agree::units(&parts[model], part, path).map(|()| None)?,
        });
    }
    let axis = parts[model].members[path].axis.unwrap_or(0);
    let rows = product(&parts[model].array(path).shape[..axis]) as usize;
    let mut joined = Vec::new();
    for row in 0..rows {
        for (index, converted) in converted.iter().enumerate() {
            let items = converted.as_ref().unwrap_or(&share(index).items);
            joined.extend_from_slice(&items[row * (items.len() / rows)..][..items.len() / rows]);
        }
    }
    Ok(joined)
}

/// `None` unless every time stays exactly what it is, and every missing one missing.
fn convert(part: &Part, path: &str, items: &[u8], from: Clock, to: Clock) -> Option<Vec<u8>> {
    if !from.scale.shares_calendar(&to.scale) {
        return None;
    }
    // A fill value of zero is Zarr's default, not a mark for missing times.
    let fill = part.members[path].zarray.get("fill_value").and_then(|fill| fill.as_f64()).filter(|&fill| fill != 0.0);
    let mut converted = vec![0; items.len() / from.stored.size * to.stored.size];
    for (item, out) in items.chunks_exact(from.stored.size).zip(converted.chunks_exact_mut(to.stored.size)) {
        let number = from.stored.read(item);
        match from.scale.instant(number).filter(|_| Some(number.as_f64()) != fill) {
            Some(instant) => {
                let number = to.scale.number(instant).filter(|number| Some(number.as_f64()) != fill)?;
                to.stored.write(number, out).then_some(())?;
            }
            None if from.stored == to.stored => out.copy_from_slice(item),
            None => return None,
        }
    }
    Some(converted)
}
