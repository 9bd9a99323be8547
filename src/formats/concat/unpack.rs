//! `--unpack`: each part's own packing and marks of missing data are applied, in the types that xarray chooses.

use serde_json::Value;

use super::holder::{Disagreement, Holder};
use crate::formats::part::{Form, PACKING};
use crate::zarr::conversion::{Conversion, Unpacking};
use crate::zarr::{Class, DataType, Kind, NumberType};

/// The numbers of an attribute that is one number or a list. Anything else counts as NaN.
pub fn numbers(form: &Form, name: &str) -> Vec<f64> {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    match form.meaning.get(name) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(list)) => list.iter().map(number).collect(),
        Some(value) => vec![number(&value)],
    }
}

pub fn unpack(holders: &mut [Holder]) -> Vec<Disagreement> {
    let mut unpackings = Vec::new();
    for holder in holders.iter() {
        match unpacking(holder.form()) {
            Ok(Some(unpacking)) => unpackings.push(unpacking),
            Ok(None) => return Vec::new(),
            Err(name) => {
                let (title, path) = (holder.variable.title(), holder.variable.path());
                let (problem, remedy) = (
                    format!("the {name} of {title} is not one number"),
                    format!("Mend it, or leave it out with --drop {path}"),
                );
                return vec![Disagreement { at: holder.at, aspect: name.to_owned(), problem, remedy }];
            }
        }
    }
    let is_scaled = unpackings.iter().any(|own| own.scale.or(own.offset).is_some());
    // Times that are only marked are joined as times, and stay whole numbers.
    if !is_scaled && holders.iter().any(|holder| holder.form().coordinate().and_then(|own| own.time()).is_some()) {
        return Vec::new();
    }
    // What has NaN in some parts is often integers in the others.
    let is_mixed = unpackings.iter().any(|own| own.from.is_float() != unpackings[0].from.is_float());
    let becomes_float = is_scaled || is_mixed || unpackings.iter().any(|own| !own.missing.is_empty());
    let to = NumberType::float(unpackings.iter().map(|own| own.to.size).max().unwrap_or(8));
    for (holder, unpacking) in holders.iter_mut().zip(unpackings) {
        let stored = unpacking.from;
        holder.convert(becomes_float.then_some(Conversion::Unpack(Unpacking { to, ..unpacking })), |form| {
            PACKING.iter().for_each(|name| drop(form.meaning.remove(name)));
            if becomes_float {
                let mut nan = vec![0; to.size];
                to.write_float(f64::NAN, &mut nan);
                (form.data_type, form.mask) =
                    (DataType { kind: Kind::Float, size: to.size, big_endian: false }, Some(nan));
            } else if !stored.is_float() {
                form.data_type.kind = if stored.class == Class::Signed { Kind::Int } else { Kind::UInt };
            }
        });
    }
    Vec::new()
}

/// `None` for what is no number. The error names an attribute.
fn unpacking(form: &Form) -> Result<Option<Unpacking>, &'static str> {
    let is_number = matches!(form.data_type.kind, Kind::Int | Kind::UInt | Kind::Float);
    let Some(mut from) = NumberType::of(&form.data_type).filter(|_| is_number) else { return Ok(None) };
    match form.meaning.get("_Unsigned").as_ref().and_then(Value::as_str) {
        Some("true") if !from.is_float() => from.class = Class::Unsigned,
        Some("false") if !from.is_float() => from.class = Class::Signed,
        _ => {}
    }
    let one = |name: &'static str| match numbers(form, name)[..] {
        [] => Ok(None),
        [number] if !number.is_nan() => Ok(Some(number)),
        _ => Err(name),
    };
    let (scale, offset) = (one("scale_factor")?, one("add_offset")?);
    let marks = form.mask.iter().map(|mask| from.read_float(mask)).chain(numbers(form, "missing_value"));
    let missing: Vec<f64> = marks.filter(|mark| !mark.is_nan()).collect();
    let is_single = match (scale, offset) {
        (Some(_), Some(_)) => form.is_float32 == [true; 2] && (from.is_float() || from.size != 4),
        (Some(_), None) => form.is_float32[0],
        (None, Some(_)) => false,
        (None, None) => from.size <= if from.is_float() { 4 } else { 2 },
    };
    Ok(Some(Unpacking {
        from,
        missing,
        scale,
        offset,
        is_single,
        to: NumberType::float(if is_single { 4 } else { 8 }),
    }))
}
