//! Longitudes asked for in another convention than the axis has: -180 to 180 on an axis of 0 to 360, or the reverse.

use std::sync::Arc;

use super::cf::{Coordinate, Label};
use super::names::{text_attribute, title};
use super::selection::{Invalid, Labels, Run};
use super::source::Source;
use super::syntax::plain_number;
use crate::error::Result;
use crate::grid::product;
use crate::key;
use crate::zarr::{Array, Number, Rewrite};

const TURN: f64 = 360.0;
/// More than the rounding error of adding a turn, and far less than any grid's spacing.
const SLACK: f64 = 1e-9;

/// Both ends as typed, if this is a selection of longitudes.
pub fn asked(array: &Array, coordinate: &Coordinate, labels: &Labels) -> Option<(f64, f64)> {
    let text = |name| text_attribute(&array.attributes, name).map(|text| text.to_lowercase().replace(['_', ' '], ""));
    let by_name = ["lon", "long", "longitude"].contains(&key::base_name(&array.path).to_lowercase().as_str())
        || matches!(text("standard_name").as_deref(), Some("longitude" | "gridlongitude"));
    let is_longitude = match text("units").as_deref() {
        Some("degreeseast" | "degreeeast" | "degreese" | "degreee") => true,
        None | Some("degrees" | "degree" | "deg") => by_name,
        Some(_) => false,
    };
    let degrees = |typed: &Option<String>| plain_number(typed.as_ref()?).parse().ok().filter(|d: &f64| d.abs() < 1e4);
    let numeric = matches!(coordinate, Coordinate::Numbers { time: None, .. });
    degrees(&labels.from).zip(degrees(&labels.to)).filter(|_| is_longitude && numeric)
}

/// Ends may come in either order, so `350..10` is not the 20 degrees that its writer probably meant.
pub fn long_way_round(array: &Array, (from, to): (f64, f64)) -> Option<String> {
    let (west, east) = if from > TURN / 2.0 { (from - TURN, to) } else { (from, to + TURN) };
    (from - to > TURN / 2.0 && from - to < TURN).then(|| {
        format!("{from}..{to} selects {to} to {from} of {}; to go across the seam, write {west}..{east}", title(array))
    })
}

/// The runs that give the longitudes asked for, in order; `None` if the axis has them as they are.
pub fn wrap(coordinate: &Coordinate, items: &[u8], (from, to): (f64, f64)) -> Result<Option<Vec<Run>>, String> {
    let (low, high) = (from.min(to), from.max(to));
    let values = || {
        items.chunks_exact(coordinate.item_size()).map(|item| match coordinate.label(item) {
            Some(Label::Number(number)) => number.as_f64(),
            _ => f64::NAN,
        })
    };
    let (least, greatest) = (values().fold(f64::NAN, f64::min), values().fold(f64::NAN, f64::max));
    let (west, east) = convention(least, greatest);
    if (west <= low && high <= east) || (low <= least && greatest <= high) {
        return Ok(None);
    }
    let stored = |degrees: f64| coordinate.around(Number::Float(degrees));
    let mut runs: Vec<(Run, f64, f64)> = Vec::new();
    for (index, value) in (0..).zip(values()) {
        let shift = [-2.0 * TURN, -TURN, 0.0, TURN, 2.0 * TURN].into_iter().find(|shift| {
            stored(low - shift).0.as_f64() - SLACK <= value && value <= stored(high - shift).1.as_f64() + SLACK
        });
        // Some grids repeat their first columns at the far end.
        let Some(shift) = shift.filter(|_| value < least + TURN - SLACK) else { continue };
        let count = runs.len();
        match runs.last_mut() {
            Some((run, _, last)) if run.shift == shift && run.indices.end == index => {
                (run.indices.end, *last) = (index + 1, value + shift);
            }
            _ if count == 2 => return Err("is not sorted, so it cannot be cut at the seam".to_owned()),
            _ => runs.push((Run { indices: index..index + 1, shift }, value + shift, value + shift)),
        }
    }
    if let [(_, first_start, first_end), (_, second_start, second_end)] = runs[..] {
        let descending = match (first_end - first_start) + (second_end - second_start) {
            0.0 => values().next() > values().next_back(),
            change => change < 0.0,
        };
        if (first_start > second_start) != descending {
            runs.swap(0, 1);
        }
    }
    Ok((!runs.is_empty()).then(|| runs.into_iter().map(|(run, ..)| run).collect()))
}

/// The turn of the globe in which an axis is written.
fn convention(least: f64, greatest: f64) -> (f64, f64) {
    let mut usual = [(0.0, TURN), (-TURN / 2.0, TURN / 2.0)].into_iter();
    usual.find(|&(west, east)| west <= least && greatest <= east).unwrap_or((least, greatest))
}

/// Shifts the values of a longitude coordinate, or of its bounds, along `axis`.
pub async fn rewrite(
    source: &Source<'_>,
    array: &Array,
    axis: usize,
    runs: &[Run],
    invalid: Invalid<'_>,
) -> Result<Rewrite> {
    let unfit = || {
        invalid(format!(
            "{} is stored as {}, which cannot hold the shifted longitudes: ask in the axis's own convention",
            title(array),
            array.dtype
        ))
    };
    let Some(Coordinate::Numbers { stored, packing, .. }) = Coordinate::of(array) else { return Err(unfit()) };
    let mut turn = TURN / packing.map_or(1.0, |packing| packing.scale);
    if !stored.is_float() && (turn - turn.round()).abs() <= turn.abs() * f64::from(f32::EPSILON) {
        turn = turn.round();
    }
    let runs = runs.to_vec();
    // Shifts a box of items that starts at index `first` of the axis, and says whether all of them fit.
    let shift = move |items: &mut [u8], first: u64, length: u64, stride: u64| {
        let mut fit = true;
        for (position, item) in (0..).zip(items.chunks_exact_mut(stored.size)) {
            let (index, value) = (first.wrapping_add(position / stride % length), stored.read(item).as_f64());
            if let Some(run) =
                runs.iter().find(|run| run.shift != 0.0 && run.indices.contains(&index) && !value.is_nan())
            {
                fit &= stored.write(Number::Float(value + run.shift / TURN * turn), item) || stored.is_float();
            }
        }
        fit
    };
    if !shift(&mut source.whole(array).await?, 0, array.shape[axis], product(&array.shape[axis + 1..])) {
        return Err(unfit());
    }
    Ok(Arc::new(move |start: &[u64], shape: &[u64], order: &[usize], items: &mut [u8]| {
        let faster_axes = order.iter().skip_while(|&&other| other != axis).skip(1);
        shift(items, start[axis], shape[axis], faster_axes.map(|&other| shape[other]).product());
    }))
}

/// A warning for attributes that still describe the longitudes before their shift.
pub fn stale_attributes(array: &Array) -> Option<String> {
    let limits = ["valid_range", "valid_min", "valid_max"];
    let name = limits.into_iter().find(|name| array.attributes.get(name).is_some())?;
    Some(format!("{} is shifted by 360 degrees, but its attribute {name} is copied as it is", title(array)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zarr::NumberType;

    /// The longitudes that come out, or `None` if the axis needs no wrapping.
    fn wrapped(axis: impl IntoIterator<Item = i32>, from: f64, to: f64) -> Option<Vec<i32>> {
        let axis: Vec<i32> = axis.into_iter().collect();
        let coordinate = Coordinate::Numbers { stored: NumberType::parse("<i4").unwrap(), packing: None, time: None };
        let items: Vec<u8> = axis.iter().flat_map(|degrees| degrees.to_le_bytes()).collect();
        let runs = wrap(&coordinate, &items, (from, to)).unwrap()?;
        Some(runs.iter().flat_map(|run| run.indices.clone().map(|i| axis[i as usize] + run.shift as i32)).collect())
    }

    #[test]
    fn comes_out_in_the_convention_asked_for() {
        assert_eq!(wrapped(0..360, -130.0, -60.0), Some((-130..=-60).collect()));
        assert_eq!(wrapped(0..360, 10.0, -10.0), Some((-10..=10).collect()));
        assert_eq!(wrapped(0..360, -180.0, 180.0), Some((-180..180).collect()));
        assert_eq!(wrapped(0..360, 350.0, 370.0), Some((350..=370).collect()));
        assert_eq!(wrapped(-180..180, 170.0, 190.0), Some((170..=190).collect()));
        assert_eq!(wrapped(-180..180, 0.0, 360.0), Some((0..360).collect()));
        assert_eq!(wrapped(-280..80, 70.0, 100.0), Some((70..=100).collect()));
        assert_eq!(wrapped(0..360, -1.0, 0.0), Some(vec![-1, 0]));
    }

    #[test]
    fn odd_axes() {
        assert_eq!(wrapped(0..=360, -2.0, 2.0), Some((-2..=2).collect()));
        assert_eq!(wrapped((0..360).rev(), -2.0, 2.0), Some((-2..=2).rev().collect()));
        assert_eq!(wrapped((180..360).chain(0..180), -2.0, 2.0), Some((-2..=2).collect()));
    }

    #[test]
    fn the_axis_own_convention_is_left_alone() {
        assert_eq!(wrapped(-180..180, 170.0, 180.0), None);
        assert_eq!(wrapped(0..360, 350.0, 360.0), None);
        assert_eq!(wrapped(0..360, -1000.0, 1000.0), None);
    }
}
