//! Checks that one description is true of an array in every part. Whatever slips past here is a silently wrong cell.

use serde_json::Value;

use super::dimension::Dimension;
use super::holder::{Disagreement, Holder};
use crate::formats::part::{FLAGS, Form, PACKING, UNITS};
use crate::text::tuple;
use crate::zarr::conversion::Conversion;
use crate::zarr::{DataType, Kind, Number, NumberType};

const MEND: &str = "Write all parts alike";
const UNPACK: &str = "Rechunk with --unpack, which applies each part's own";

/// The same dimensions, and the same lengths on all but the joined one.
pub fn shapes(holders: &[Holder], dimension: Option<&Dimension>) -> Vec<Disagreement> {
    let first = &holders[0];
    let joined = |holder: &Holder| dimension.and_then(|dimension| dimension.own_axis(&holder.variable));
    let names = |holder: &Holder| {
        let name = |axis| holder.form().real_name(axis).map_or_else(|| format!("dim_{axis}"), str::to_owned);
        (0..holder.form().dims.len()).map(name).collect::<Vec<_>>()
    };
    let (model, axis) = (names(first), joined(first));
    let disagreement = |holder: &Holder| {
        if names(holder) != model || joined(holder) != axis {
            return Some(holder.disagrees(first, "the dimensions", [holder, first].map(|own| tuple(names(own))), MEND));
        }
        let shapes = [holder, first].map(|own| own.variable.shape());
        let other = (0..model.len()).find(|&own| Some(own) != axis && shapes[0][own] != shapes[1][own])?;
        Some(holder.disagrees(
            first,
            &format!("another length along '{}': the shape", model[other]),
            shapes.map(tuple),
            MEND,
        ))
    };
    holders.iter().filter_map(disagreement).collect()
}

/// The same packing, marks of missing data and units: equal numbers mean the same.
pub fn meanings(holders: &[Holder]) -> Vec<Disagreement> {
    let first = &holders[0];
    let disagreement = |holder: &Holder| {
        let (aspect, values, needs_unpacking) = other_meaning(holder.form(), first.form())?;
        Some(holder.disagrees(first, aspect, values, if needs_unpacking { UNPACK } else { MEND }))
    };
    holders.iter().filter(|holder| !std::ptr::eq(holder.form(), first.form())).filter_map(disagreement).collect()
}

/// The first aspect in which equal numbers mean different things, what each has for it, and whether unpacking helps.
pub fn other_meaning(own: &Form, first: &Form) -> Option<(&'static str, [String; 2], bool)> {
    let time = |form: &Form| form.coordinate()?.time();
    let has_same_clock = time(first).is_some() && time(first) == time(own);
    // Times are converted once they are unpacked.
    let are_packed_times = time(first).is_some() && first.meaning.contains(PACKING[0]);
    let units = UNITS.into_iter().filter(|_| !has_same_clock).map(|name| (name, are_packed_times));
    for (name, needs_unpacking) in
        PACKING.map(|name| (name, true)).into_iter().chain(units).chain(FLAGS.map(|name| (name, false)))
    {
        let values = [own, first].map(|form| form.meaning.get(name).unwrap_or_default());
        if !alike(&values[0], &values[1]) {
            return Some((name, values.map(|value| value.to_string()), needs_unpacking));
        }
    }
    let masks = [own, first].map(shown_mask);
    (masks[0] != masks[1]).then_some(("the _FillValue or fill_value", masks, true))
}

/// Whether two attributes say the same.
pub fn alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_f64() || y.is_f64() => x.as_f64() == y.as_f64(),
        (Value::Null, Value::Array(list)) | (Value::Array(list), Value::Null) => list.is_empty(),
        (Value::Array(x), Value::Array(y)) => x.len() == y.len() && x.iter().zip(y).all(|(x, y)| alike(x, y)),
        _ => a == b,
    }
}

/// NaN is missing with or without a mark, and so is blank text.
fn shown_mask(form: &Form) -> String {
    let shown = form.mask.as_ref().and_then(|mask| match NumberType::of(&form.data_type).map(|own| own.read(mask)) {
        Some(number) if number.as_f64().is_nan() => None,
        Some(number) => Some(
            number
                .as_integer()
                .filter(|whole| whole.abs() < 1 << 64)
                .map_or_else(|| format!("{:e}", number.as_f64()), |whole| Number::Int(whole).to_string()),
        ),
        None => mask.iter().any(|&byte| byte != 0).then(|| format!("{mask:02x?}")),
    });
    shown.unwrap_or_else(|| "none".to_owned())
}

/// Gives all one type that holds every value. That of a file is little-endian, and a Zarr array keeps its byte order.
pub fn widen(holders: &mut [Holder]) -> Vec<Disagreement> {
    let first = &holders[0];
    let mut common = first.form().data_type.clone();
    if first.part.place.is_file() {
        common = common.with_byte_order(false);
    }
    let mut disagreements = Vec::new();
    for holder in holders.iter() {
        let [own, model] = [holder, first].map(|own| &own.form().data_type);
        let is_reinterpreted =
            holder.form().meaning.contains("_Unsigned") && (&own.kind, own.size) != (&model.kind, model.size);
        match wider(&common, &holder.form().data_type).filter(|_| !is_reinterpreted) {
            Some(wider) => common = wider,
            None => {
                let are_numbers =
                    [own, model].iter().all(|own| matches!(own.kind, Kind::Int | Kind::UInt | Kind::Float));
                let types = [holder, first].map(|own| own.form().data_type.numpy());
                disagreements.push(holder.disagrees(
                    first,
                    "the dtype",
                    types,
                    if are_numbers { UNPACK } else { MEND },
                ));
            }
        }
    }
    for holder in holders.iter_mut().filter(|holder| disagreements.is_empty() && holder.form().data_type != common) {
        let own = holder.form().data_type.clone();
        let conversion = conversion(&own, &common);
        let mask = holder.form().mask.as_ref().map(|mask| conversion.of_items(mask, own.size));
        holder.convert(Some(conversion), |form| (form.data_type, form.mask) = (common.clone(), mask));
    }
    disagreements
}

/// From one type to another that holds its every value.
pub fn conversion(own: &DataType, wider: &DataType) -> Conversion {
    match NumberType::of(own).zip(NumberType::of(wider)) {
        Some((from, to)) if (from.class, from.size) != (to.class, to.size) => Conversion::Widen { from, to },
        _ if own.size != wider.size => Conversion::Pad { from: own.size, to: wider.size },
        _ => Conversion::Swap(own.word()),
    }
}

/// The narrowest type with every value of both, in the byte order of `a`.
pub fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    if (&a.kind, a.size) == (&b.kind, b.size) {
        return Some(a.clone());
    }
    // A float, or a signed integer, needs twice the size of an integer of another kind.
    let (kind, size) = match ((&a.kind, a.size), (&b.kind, b.size)) {
        ((Kind::Int, x), (Kind::Int, y))
        | ((Kind::UInt, x), (Kind::UInt, y))
        | ((Kind::Float, x), (Kind::Float, y)) => (a.kind.clone(), x.max(y)),
        ((Kind::Int, signed), (Kind::UInt, other)) | ((Kind::UInt, other), (Kind::Int, signed)) => {
            (Kind::Int, signed.max(2 * other))
        }
        ((Kind::Float, float), (Kind::Int | Kind::UInt, other))
        | ((Kind::Int | Kind::UInt, other), (Kind::Float, float)) => (Kind::Float, float.max(2 * other)),
        ((Kind::FixedBytes, x), (Kind::FixedBytes, y)) | ((Kind::Utf32, x), (Kind::Utf32, y))
            if a.big_endian == b.big_endian =>
        {
            return Some(DataType { size: x.max(y), ..a.clone() });
        }
        _ => return None,
    };
    (size <= 8).then_some(DataType { kind, size, big_endian: a.big_endian })
}
