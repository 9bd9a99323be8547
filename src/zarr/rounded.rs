//! The metadata of an array whose floats are rounded.

use serde_json::{Value, json};

use super::array::Array;
use super::conventions::xarray::{MASK, encode_mask};
use super::conversion::Rounding;
use super::data_type::{DataType, Kind};
use super::fill;
use super::format::ZarrFormat;
use super::number::NumberType;
use super::recode::Recoder;
use crate::error::{Error, Result};
use crate::json::{self, Object};
use crate::key;

/// The attributes that note a rounding.
const KEEPBITS: &str = "rechunk_keepbits";
const SOURCE_TYPE: &str = "rechunk_source_dtype";
const MARKS: [&str; 3] = [MASK, "missing_value", "nodata"];
const LIMITS: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

impl Array {
    /// The type of its values, if they are real floats.
    pub fn float_type(&self) -> Option<NumberType> {
        NumberType::of(self.data_type().ok()?).filter(|number| number.is_float())
    }

    /// How it is rounded to floats of at most `size` bytes with at most `keepbits`. `None` if that changes nothing.
    pub fn rounding(&self, size: Option<usize>, keepbits: Option<u8>) -> Option<Rounding> {
        self.storage().ok()?;
        Rounding::new(self.float_type()?, size, keepbits, &self.marks())
    }

    /// The floats that mean "missing" in it.
    pub fn marks(&self) -> Vec<f64> {
        let Some((float, storage)) = self.float_type().zip(self.storage().ok()) else { return Vec::new() };
        // Zero is the fill value of any array that was given none. xarray takes it for missing only by its mask.
        let fill = Some(float.read_float(&storage.fill)).filter(|&fill| storage.has_fill && fill != 0.0);
        let is_variable = self.format == ZarrFormat::V3 || !self.dims.contains(&None);
        let mask = self.mask().filter(|_| is_variable).map(|mask| float.read_float(&mask));
        let written = MARKS.into_iter().flat_map(|name| numbers(&self.attributes, name));
        fill.into_iter().chain(mask).chain(written).collect()
    }

    /// The bits that its attributes say it was rounded to.
    pub fn noted_keepbits(&self) -> Option<u8> {
        self.attributes.field(KEEPBITS).ok()
    }

    /// The options that its attributes say it was rounded with.
    pub fn noted_rounding(&self) -> Option<String> {
        let narrowed = self.float_type().filter(|_| self.attributes.contains(SOURCE_TYPE));
        let dtype = narrowed.map(|float| format!("--dtype float{}", 8 * float.size));
        let keepbits = self.noted_keepbits().map(|keepbits| format!("--keepbits {keepbits}"));
        dtype.into_iter().chain(keepbits).reduce(|dtype, keepbits| format!("{dtype} {keepbits}"))
    }

    /// The array as it is after `rounding`, and what the user may not expect of that. Its shards are not kept.
    pub fn rounded(&self, rounding: &Rounding) -> Result<(Self, Vec<String>)> {
        let (mut array, mut notes) =
            if rounding.narrows() { self.narrowed(rounding)? } else { (self.clone(), Vec::new()) };
        if let Some(keepbits) = rounding.keepbits {
            note_keepbits(&mut array.attributes, keepbits);
        }
        for name in LIMITS {
            if numbers(&self.attributes, name).into_iter().any(|limit| !rounding.keeps(limit)) {
                notes.push(format!("rounding can take a value just beyond its {name}, which is copied as it is"));
            }
        }
        Ok((array, notes))
    }

    fn narrowed(&self, rounding: &Rounding) -> Result<(Self, Vec<String>)> {
        let narrowing = || {
            let storage = self.storage().map_err(|error| error.to_string())?;
            let data_type = DataType { kind: Kind::Float, size: rounding.to.size, big_endian: false };
            let (mut fields, mut recoder) = (self.fields.clone(), Recoder::new(storage, &data_type, self.format));
            recoder.narrow();
            if self.format == ZarrFormat::V2 {
                fields.set("dtype", data_type.to_v2()?);
                recoder.write_v2(&mut fields);
            } else {
                fields.set("data_type", data_type.to_v3()?);
                fields.set("chunk_grid", json!({"name": "regular", "configuration": {"chunk_shape": self.chunks}}));
                fields.set_raw("codecs", recoder.v3_codecs());
            }
            let (fill, mut notes) = (rounding.from.read_float(&storage.fill), recoder.notes);
            if storage.has_fill {
                fields.set("fill_value", fill::float_to_json(rounding.mark(fill)));
            }
            for mark in rounding.marks().filter(|&mark| rounding.to.round(mark).is_infinite()) {
                let largest = rounding.mark(mark);
                notes.push(format!(
                    "its mark for missing values, {mark:e}, is beyond the narrower type, and becomes {largest:e}"
                ));
            }
            let narrowed =
                Self::parse(&self.path, self.format, fields, self.narrowed_attributes(rounding, &data_type))?;
            let Self { dims, members, in_pyramid, .. } = self.clone();
            Ok::<_, String>((Self { dims, members, in_pyramid, ..narrowed }, notes))
        };
        narrowing().map_err(|problem| Error::metadata(key::shown(&self.path), problem))
    }

    fn narrowed_attributes(&self, rounding: &Rounding, data_type: &DataType) -> Object {
        let mut attributes = self.attributes.clone();
        let narrow =
            |value: &Value| number(value).map_or_else(|| json::raw(value), |mark| json::float(rounding.mark(mark)));
        let stays = |mark: f64| !mark.is_finite() || rounding.mark(mark) == mark;
        for name in MARKS {
            let narrowed = match attributes.get(name) {
                Some(text @ Value::String(_)) if name == MASK && number(&text).is_none() => {
                    self.written_mask().and_then(|mask| {
                        let mut narrowed = vec![0; rounding.to.size];
                        rounding.to.write_float(rounding.mark(rounding.from.read_float(&mask)), &mut narrowed);
                        encode_mask(&narrowed, data_type).map(|encoded| json::raw(&encoded))
                    })
                }
                _ if numbers(&attributes, name).into_iter().all(stays) => None,
                Some(Value::Array(marks)) => Some(json::raw(&marks.iter().map(narrow).collect::<Vec<_>>())),
                other => other.as_ref().map(narrow),
            };
            narrowed.into_iter().for_each(|narrowed| attributes.set_raw(name, narrowed));
        }
        if !attributes.contains(SOURCE_TYPE) {
            attributes.set(SOURCE_TYPE, json!(format!("float{}", 8 * rounding.from.size)));
        }
        attributes
    }
}

/// The attribute tells the fewest bits that any value was rounded to.
pub(super) fn note_keepbits(attributes: &mut Object, keepbits: u8) {
    attributes.set(KEEPBITS, json!(attributes.field::<u8>(KEEPBITS).map_or(keepbits, |noted| noted.min(keepbits))));
}

/// Those of an attribute that is one number or a list.
fn numbers(attributes: &Object, name: &str) -> Vec<f64> {
    match attributes.get(name) {
        Some(Value::Array(values)) => values.iter().filter_map(number).collect(),
        other => other.iter().filter_map(number).collect(),
    }
}

/// Some programs write numbers as text, and a bare NaN is read as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}
