//! The arithmetic of the registered codecs `scale_offset` and `cast_value`.

use serde_json::Value;

use super::data_type::DataType;
use super::fill;
use super::number::{Class, Number, NumberType};
use super::registry::Config;

/// `(value - offset) * scale`, in the array's own type.
#[derive(Debug, Clone)]
pub struct ScaleOffset {
    pub number: NumberType,
    scale: Number,
    offset: Number,
}

/// Each value as the nearest of another type.
#[derive(Debug, Clone)]
pub struct CastValue {
    pub value: NumberType,
    pub stored: NumberType,
    rounding: Rounding,
    out_of_range: Option<OutOfRange>,
    /// The exceptions: a number, and the item that it becomes.
    encoded: Vec<(Number, Vec<u8>)>,
    decoded: Vec<(Number, Vec<u8>)>,
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Rounding {
    NearestEven,
    NearestAway,
    TowardsZero,
    TowardsPositive,
    TowardsNegative,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OutOfRange {
    Clamp,
    Wrap,
}

fn number_type(data_type: &DataType) -> Result<NumberType, String> {
    NumberType::of(data_type).ok_or_else(|| format!("it does not take {data_type}"))
}

/// A setting that this version does not know may change what the items mean.
fn check_settings(config: &Config, known: &[&str]) -> Result<(), String> {
    let unknown = config.keys().find(|name| !known.contains(&name.as_str()));
    unknown.map_or(Ok(()), |name| Err(format!("its setting '{name}' is not supported")))
}

fn scalar(name: &str, value: &Value, data_type: &DataType) -> Result<Vec<u8>, String> {
    fill::parse(value, data_type).map_err(|_| format!("in '{name}', {value} is no {data_type}"))
}

fn choice<T: serde::de::DeserializeOwned>(config: &Config, name: &str) -> Result<Option<T>, String> {
    let value = config.get(name).unwrap_or(&Value::Null);
    serde_json::from_value(value.clone()).map_err(|_| format!("'{name}' cannot be {value}"))
}

impl ScaleOffset {
    pub fn parse(config: &Config, data_type: &DataType) -> Result<Self, String> {
        check_settings(config, &["scale", "offset"])?;
        let number = number_type(data_type)?;
        let setting = |name: &str, default: i128| match config.get(name) {
            Some(value) => scalar(name, value, data_type).map(|item| number.read(&item)),
            None => Ok(Number::Int(default)),
        };
        let (scale, offset) = (setting("scale", 1)?, setting("offset", 0)?);
        if scale == Number::Int(0) { Err("its 'scale' is 0".to_owned()) } else { Ok(Self { number, scale, offset }) }
    }

    /// `None` if the type cannot hold the result.
    pub fn encode(&self, item: &[u8], out: &mut [u8]) -> Option<()> {
        let floats = |value: f64, scale: f64, offset: f64| self.number.round(value - offset) * scale;
        self.apply(item, out, floats, |value, scale, offset| (value - offset).checked_mul(scale))
    }

    pub fn decode(&self, item: &[u8], out: &mut [u8]) -> Option<()> {
        let floats = |stored: f64, scale: f64, offset: f64| self.number.round(stored / scale) + offset;
        self.apply(item, out, floats, |stored, scale, offset| (stored % scale == 0).then(|| stored / scale + offset))
    }

    fn apply(
        &self,
        item: &[u8],
        out: &mut [u8],
        floats: impl Fn(f64, f64, f64) -> f64,
        integers: impl Fn(i128, i128, i128) -> Option<i128>,
    ) -> Option<()> {
        let Self { number, scale, offset } = *self;
        if number.is_float() {
            number.write_float(floats(number.read_float(item), scale.as_f64(), offset.as_f64()), out);
            return Some(());
        }
        let result = integers(number.read_integer(item), scale.as_integer()?, offset.as_integer()?)?;
        number.write(Number::Int(result), out).then_some(())
    }
}

impl CastValue {
    /// Also returns the stored type, which has the array's byte order.
    pub fn parse(config: &Config, value_type: &DataType, big_endian: bool) -> Result<(Self, DataType), String> {
        check_settings(config, &["data_type", "rounding", "out_of_range", "scalar_map"])?;
        let stored_type = DataType::from_v3(config.get("data_type").ok_or("'data_type' is missing")?)?;
        let stored_type = stored_type.with_byte_order(big_endian);
        let exceptions = |direction: &str, from: &DataType, to: &DataType| {
            let pairs = config.get("scalar_map").map_or(&Value::Null, |map| &map[direction]);
            let pair = |pair: &Value| {
                let key = number_type(from)?.read(&scalar("scalar_map", &pair[0], from)?);
                Ok((key, scalar("scalar_map", &pair[1], to)?))
            };
            pairs.as_array().into_iter().flatten().map(pair).collect::<Result<_, String>>()
        };
        let cast = Self {
            value: number_type(value_type)?,
            stored: number_type(&stored_type)?,
            rounding: choice(config, "rounding")?.unwrap_or(Rounding::NearestEven),
            out_of_range: choice(config, "out_of_range")?,
            encoded: exceptions("encode", value_type, &stored_type)?,
            decoded: exceptions("decode", &stored_type, value_type)?,
        };
        Ok((cast, stored_type))
    }

    /// `None` if the settings give it no result.
    pub fn encode(&self, item: &[u8], out: &mut [u8]) -> Option<()> {
        self.cast(self.value.read(item), &self.encoded, self.stored, out)
    }

    pub fn decode(&self, item: &[u8], out: &mut [u8]) -> Option<()> {
        self.cast(self.stored.read(item), &self.decoded, self.value, out)
    }

    fn cast(&self, number: Number, exceptions: &[(Number, Vec<u8>)], to: NumberType, out: &mut [u8]) -> Option<()> {
        let is_key = |key: Number| key == number || key.as_f64().is_nan() && number.as_f64().is_nan();
        if let Some((_, item)) = exceptions.iter().find(|(key, _)| is_key(*key)) {
            out.copy_from_slice(item);
        } else if to.is_float() {
            to.write_float(self.nearest_float(number, to)?, out);
        } else {
            to.write_integer(self.nearest_integer(number, to)?, out);
        }
        Some(())
    }

    fn nearest_integer(&self, number: Number, to: NumberType) -> Option<i128> {
        let whole = match number {
            Number::Int(integer) => integer,
            Number::Float(float) if !float.is_finite() => return None,
            Number::Float(float) => self.rounding.to_whole(float) as i128,
        };
        let span = 1i128 << (8 * to.size);
        let least = if to.class == Class::Signed { -span / 2 } else { 0 };
        match self.out_of_range {
            Some(OutOfRange::Clamp) => Some(whole.clamp(least, least + span - 1)),
            Some(OutOfRange::Wrap) => Some(whole),
            None => (least..least + span).contains(&whole).then_some(whole),
        }
    }

    fn nearest_float(&self, number: Number, to: NumberType) -> Option<f64> {
        let wide = number.as_f64();
        if !wide.is_finite() {
            return Some(wide);
        }
        // The distance between the type's floats around `wide`.
        let (digits, least_exponent) = match to.size {
            2 => (10, -14),
            4 => (23, -126),
            _ => (52, -1022),
        };
        let exponent = ((wide.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(least_exponent);
        let spacing = 2f64.powi(exponent) / 2f64.powi(digits);
        let rounded = to.round(self.rounding.to_whole(wide / spacing) * spacing);
        (rounded.is_finite() || self.out_of_range == Some(OutOfRange::Clamp)).then_some(rounded)
    }
}

impl Rounding {
    fn to_whole(self, number: f64) -> f64 {
        match self {
            Self::NearestEven => number.round_ties_even(),
            Self::NearestAway => number.round(),
            Self::TowardsZero => number.trunc(),
            Self::TowardsPositive => number.ceil(),
            Self::TowardsNegative => number.floor(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cast(from: &str, config: Value, number: f64) -> Option<f64> {
        let value_type = DataType::from_numpy(from).unwrap();
        let (cast, stored) = CastValue::parse(config.as_object().unwrap(), &value_type, false).unwrap();
        let (mut item, mut out) = (vec![0; value_type.size], vec![0; stored.size]);
        cast.value.write_float(number, &mut item);
        cast.encode(&item, &mut out).map(|()| cast.stored.read_float(&out))
    }

    #[test]
    fn casts_round_and_overflow_as_their_settings_say() {
        let modes = ["nearest-even", "nearest-away", "towards-zero", "towards-positive", "towards-negative"];
        let rounded =
            |to: &str, number| modes.map(|mode| cast("<f8", json!({"data_type": to, "rounding": mode}), number));
        assert_eq!(rounded("int8", -2.5), [-2.0, -3.0, -2.0, -2.0, -3.0].map(Some));
        assert_eq!(rounded("float16", 2049.0), [2048.0, 2050.0, 2048.0, 2050.0, 2048.0].map(Some));

        let beyond = |rule: Value| cast("<f4", json!({"data_type": "int8", "out_of_range": rule}), 128.0);
        assert_eq!([json!(null), json!("clamp"), json!("wrap")].map(beyond), [None, Some(127.0), Some(-128.0)]);
        assert_eq!(cast("<f8", json!({"data_type": "float16"}), 1e6), None);
        assert_eq!(cast("<f4", json!({"data_type": "uint8"}), f64::NAN), None);
        let mapped = json!({"data_type": "uint8", "scalar_map": {"encode": [["NaN", 9], ["NaN", 1]]}});
        assert_eq!(cast("<f4", mapped, f64::NAN), Some(9.0));
    }

    #[test]
    fn integers_are_scaled_exactly_or_not_at_all() {
        let config = json!({"scale": 2, "offset": 100});
        let codec = ScaleOffset::parse(config.as_object().unwrap(), &DataType::from_numpy("u1").unwrap()).unwrap();
        let decoded = |stored: u8| {
            let mut out = [0];
            codec.decode(&[stored], &mut out).map(|()| out[0])
        };
        assert_eq!([10, 11].map(decoded), [Some(105), None]);
        assert_eq!(codec.encode(&[250], &mut [0]), None);
    }
}
