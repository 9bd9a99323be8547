//! Times that parts count in different units, or from different epochs, are converted exactly or not at all.

use std::sync::Arc;

use serde_json::json;

use super::holder::{Disagreement, Holder};
use super::unpack::numbers;
use crate::error::Result;
use crate::formats::part::{DURATIONS, Form, UNITS};
use crate::formats::room::Room;
use crate::grid::product;
use crate::request::cf::{Coordinate, TimeScale};
use crate::request::names::text_attribute;
use crate::zarr::{DataType, Kind, Number, NumberType};

/// How many of the parts' own units are tried as the common one.
const CANDIDATES: usize = 8;
/// A float is taken for exact only if it is a multiple of one over this. Readers round other fractions each their way.
const FRACTIONS: f64 = 1024.0;
const INT64: DataType = DataType { kind: Kind::Int, size: 8, big_endian: false };
const FLOAT64: DataType = DataType { kind: Kind::Float, size: 8, big_endian: false };

/// How items stand for instants.
#[derive(PartialEq)]
struct Clock {
    stored: NumberType,
    scale: TimeScale,
    is_duration: bool,
    /// The numbers that stand for none.
    marks: Vec<Number>,
}

impl Clock {
    fn of(form: &Form) -> Option<Self> {
        let (is_duration, coordinate) = (form.duration().is_some(), form.duration().or_else(|| form.coordinate())?);
        let Coordinate::Numbers { stored, packing: None, time: Some(scale) } = coordinate else { return None };
        let mask =
            form.mask.iter().map(|mask| stored.read(mask)).filter(|mask| mask.as_f64() != 0.0 || !form.is_fill_value);
        let marks = mask.chain(numbers(form, "missing_value").into_iter().map(Number::Float));
        Some(Self { stored, scale, is_duration, marks: marks.filter(|mark| !mark.as_f64().is_nan()).collect() })
    }

    /// Whether the same numbers mean the same, in types that can be widened to one. Lengths of time may be data of any
    /// size, so nothing but their units is a reason to hold them in memory.
    fn agrees_with(&self, other: &Self) -> bool {
        let is_wide_integer = |clock: &Self| clock.stored.size == 8 && !clock.stored.is_float();
        let can_widen = self.stored.class == other.stored.class || !is_wide_integer(self) && !is_wide_integer(other);
        self.scale == other.scale && (self.is_duration || self.marks == other.marks && can_widen)
    }

    fn tick(&self) -> Option<i128> {
        Some(self.scale.instant(Number::Int(1))? - self.scale.instant(Number::Int(0))?)
    }

    /// `None` unless every time stays exactly what it is, and every missing one missing.
    fn convert(&self, items: &[u8], to: &Self) -> Option<Vec<u8>> {
        (self.scale.shares_calendar(&to.scale) && self.is_duration == to.is_duration).then_some(())?;
        let mut converted = vec![0; items.len() / self.stored.size * to.stored.size];
        for (item, out) in items.chunks_exact(self.stored.size).zip(converted.chunks_exact_mut(to.stored.size)) {
            let number = self.stored.read(item);
            let new = match self.scale.instant(number).filter(|_| !self.marks.contains(&number)) {
                Some(_) if self.scale == to.scale => Some(number).filter(|new| !to.marks.contains(new))?,
                Some(instant) => to
                    .scale
                    .number(instant)
                    .filter(|new| (new.as_f64() * FRACTIONS).fract() == 0.0 && !to.marks.contains(new))?,
                None if to.marks.is_empty() && to.stored.is_float() => Number::Float(f64::NAN),
                None => to.marks.first().copied().unwrap_or(Number::Int(i64::MIN.into())),
            };
            (to.stored.write(new, out) || new.as_f64().is_nan()).then_some(())?;
        }
        Some(converted)
    }
}

/// Whether both count time, and the items of `own` have to be converted to be those of `model`.
pub fn needs_converting(own: &Form, model: &Form) -> bool {
    Clock::of(own).zip(Clock::of(model)).is_some_and(|(own, model)| {
        own.scale != model.scale || !own.is_duration && (own.marks != model.marks || own.stored != model.stored)
    })
}

/// `None` unless `model` holds every one of these times exactly.
pub fn converted(items: &[u8], own: &Form, model: &Form) -> Option<Vec<u8>> {
    Clock::of(own)?.convert(items, &Clock::of(model)?)
}

/// One array of times: the clock and the items of each part.
type Times = Vec<(Clock, Vec<u8>)>;

/// `arrays` are a coordinate and its bounds, which must end in the same units, or any one array. A disagreement comes
/// with the number of its array.
pub async fn unify(arrays: &mut [Vec<Holder<'_>>], room: &mut Room<'_>) -> Result<Option<(usize, Disagreement)>> {
    let clocks = |holders: &[Holder]| holders.iter().map(|holder| Clock::of(holder.form())).collect::<Option<Vec<_>>>();
    let timed: Vec<(usize, Vec<Clock>)> = (0..arrays.len()).filter_map(|at| Some((at, clocks(&arrays[at])?))).collect();
    if timed.iter().all(|(_, clocks)| clocks.iter().all(|own| own.agrees_with(&clocks[0]))) {
        return Ok(None);
    }
    let mut read: Vec<(usize, Times)> = Vec::new();
    for (at, clocks) in timed {
        let mut times = Vec::new();
        for (holder, clock) in arrays[at].iter().zip(clocks) {
            room.hold(product(holder.variable.shape()).saturating_mul(8 + clock.stored.size as u64) + 1024)?;
            times.push((clock, holder.variable.read(room.working()).await.map_err(|error| room.restate(error))?));
        }
        read.push((at, times));
    }
    let mut first_failure = None;
    for (units, data_type) in candidates(&arrays[read[0].0], &read[0].1) {
        let attempts = read.iter().map(|(at, times)| {
            let form = in_units(arrays[*at][0].form(), &units, data_type.as_ref(), times);
            convert_all(times, &form).map(|items| (*at, form, items)).map_err(|holder| (*at, holder))
        });
        match attempts.collect::<Result<Vec<_>, _>>() {
            Ok(converted) => {
                converted.into_iter().for_each(|(at, form, items)| replace(&mut arrays[at], form, items));
                return Ok(None);
            }
            Err(failure) => drop(first_failure.get_or_insert(failure)),
        }
    }
    Ok(first_failure.map(|(at, holder)| {
        let pair = [&arrays[at][holder], &arrays[at][0]];
        let units = pair.map(|own| {
            let [units, calendar] = UNITS.map(|name| text_attribute(&own.form().meaning, name));
            format!(
                "'{}' ({} calendar)",
                units.unwrap_or_else(|| own.form().data_type.numpy()),
                calendar.as_deref().unwrap_or("standard")
            )
        });
        (
            at,
            pair[0].disagrees(
                pair[1],
                "the units",
                units,
                "Its times cannot be converted exactly. Write all parts with the same units and calendar",
            ),
        )
    }))
}

/// The forms whose units are tried, in turn, each with a type that replaces the arrays' own.
fn candidates(holders: &[Holder], times: &Times) -> Vec<(Form, Option<DataType>)> {
    // Hours cannot be counted in whole days, but days can in hours.
    let mut finest_first: Vec<usize> = (1..holders.len()).filter(|&at| times[at].0.scale != times[0].0.scale).collect();
    finest_first.sort_by_key(|&at| times[at].0.tick());
    let own: Vec<Form> =
        [0].into_iter().chain(finest_first).take(CANDIDATES).map(|at| holders[at].form().clone()).collect();
    let units = text_attribute(&own[0].meaning, UNITS[0]).unwrap_or_default();
    let epoch =
        units.to_ascii_lowercase().find(" since ").map(|at| &units[at..]).or(times[0].0.is_duration.then_some(""));
    let finer = DURATIONS[3..].iter().filter_map(|unit| {
        let mut form = own[0].clone();
        form.meaning.set(UNITS[0], json!(format!("{unit}{}", epoch?)));
        Some(form)
    });
    let as_they_are = own.iter().map(|form| (form.clone(), None));
    let widened = own.iter().flat_map(|form| [INT64, FLOAT64].map(|wide| (form.clone(), Some(wide))));
    as_they_are.chain(widened).chain(finer.map(|form| (form, Some(INT64)))).collect()
}

/// `model` in the units of `units`, and in `wide` if that is given.
fn in_units(model: &Form, units: &Form, wide: Option<&DataType>, times: &Times) -> Form {
    let mut form = model.clone();
    for name in UNITS {
        match units.meaning.raw(name) {
            Some(value) => form.meaning.set_raw(name, value.to_owned()),
            None => drop(form.meaning.remove(name)),
        }
    }
    // NumPy's times have their units in their type.
    let is_numpy = |form: &Form| matches!(form.data_type.kind, Kind::DateTime(_));
    let data_type = if is_numpy(units) || is_numpy(model) { Some(&units.data_type) } else { wide };
    if let Some(data_type) = data_type {
        let needs_mark = *data_type == INT64 && times.iter().any(|(clock, _)| !clock.marks.is_empty());
        (form.data_type, form.mask) = (data_type.clone(), needs_mark.then(|| i64::MIN.to_le_bytes().to_vec()));
        form.meaning.remove("missing_value");
    }
    form
}

/// The error is the number of a part whose times `form` cannot hold.
fn convert_all(times: &Times, form: &Form) -> Result<Vec<Vec<u8>>, usize> {
    let to = Clock::of(form).ok_or(0usize)?;
    times.iter().enumerate().map(|(at, (clock, items))| clock.convert(items, &to).ok_or(at)).collect()
}

fn replace(holders: &mut [Holder], form: Form, items: Vec<Vec<u8>>) {
    // With the first part's fill, the array stays the same one when an archive gets its second part.
    let first = &holders[0].variable;
    let unmarked =
        if first.form.data_type == form.data_type { first.member.fill() } else { vec![0; form.data_type.size] };
    let (item, fill) = (form.data_type.item(), form.mask.clone().unwrap_or(unmarked));
    let form = Arc::new(form);
    for (Holder { variable, .. }, items) in holders.iter_mut().zip(items) {
        variable.member = variable.member.holding(variable.shape(), items.into(), item, fill.clone());
        variable.form = form.clone();
    }
}
