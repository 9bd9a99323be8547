//! Fill values, between JSON and the bytes of one item.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::data_type::{DataType, Extension, FLOAT8_E4M3FN, Kind};
use super::number::NumberType;
use crate::json::excerpt;
use crate::text::join;

const NOT_A_TIME: i64 = i64::MIN;

/// What zarr-python reads for an absent chunk when the fill value is null.
pub fn default(data_type: &DataType) -> Vec<u8> {
    match data_type.kind {
        Kind::DateTime(_) | Kind::TimeDelta(_) => in_order(NOT_A_TIME.to_le_bytes().to_vec(), data_type),
        Kind::Structured(_) => cast_zero(data_type),
        _ => vec![0; data_type.size],
    }
}

/// The number 0 as NumPy casts it, which in a string field is the digit.
fn cast_zero(data_type: &DataType) -> Vec<u8> {
    let digit = match &data_type.kind {
        Kind::Structured(fields) => {
            return fields.iter().flat_map(|f| cast_zero(&f.data_type).repeat(f.count)).collect();
        }
        Kind::FixedBytes | Kind::Utf32 => b'0',
        _ => 0,
    };
    let mut item = vec![0; data_type.size];
    item[0] = digit;
    in_order(item, data_type)
}

/// The byte of a [`FLOAT8_E4M3FN`]: a sign, four bits of exponent and three of mantissa, with no infinities.
fn float8_e4m3fn(value: &Value) -> Option<u8> {
    if let Some(digits) = value.as_str().and_then(|text| text.strip_prefix("0x")) {
        return u8::from_str_radix(digits, 16).ok();
    }
    let number: f64 = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    let magnitude = |bits: u8| match (i32::from(bits >> 3), f64::from(bits & 7)) {
        (0, mantissa) => mantissa / 512.0,
        (exponent, mantissa) => (8.0 + mantissa) * 2f64.powi(exponent - 10),
    };
    let bits = if number.is_nan() { 0x7f } else { (0..0x7f).find(|&bits| magnitude(bits) == number.abs())? };
    Some(bits | u8::from(number.is_sign_negative()) << 7)
}

/// The item that `value` stands for, in the type's byte order. Takes the spellings of both formats.
pub fn parse(value: &Value, data_type: &DataType) -> Result<Vec<u8>, String> {
    little_endian(value, data_type)
        .map(|item| in_order(item, data_type))
        .ok_or_else(|| format!("its fill value {} is no {data_type}", excerpt(&value.to_string())))
}

fn little_endian(value: &Value, data_type: &DataType) -> Option<Vec<u8>> {
    let size = data_type.size;
    let padded = |mut item: Vec<u8>| {
        (item.len() <= size).then(|| item.resize(size, 0))?;
        Some(item)
    };
    match &data_type.kind {
        Kind::Bool => integer(value).map(|number| vec![u8::from(number != 0)]),
        Kind::DateTime(_) | Kind::TimeDelta(_) if value == "NaT" => Some(NOT_A_TIME.to_le_bytes().to_vec()),
        Kind::Int | Kind::UInt | Kind::DateTime(_) | Kind::TimeDelta(_) => {
            let span = 1i128 << (8 * size);
            let least = if data_type.kind == Kind::UInt { 0 } else { -span / 2 };
            integer(value).filter(|n| (least..least + span).contains(n)).map(|n| n.to_le_bytes()[..size].to_vec())
        }
        Kind::Float => float(value, size),
        Kind::Complex => match value.as_array().map(Vec::as_slice) {
            Some([real, imaginary]) => Some([float(real, size / 2)?, float(imaginary, size / 2)?].concat()),
            _ => padded(float(value, size / 2)?),
        },
        Kind::Text => Some(text(value)?.into_bytes()),
        Kind::Utf32 => padded(text(value)?.chars().take(size / 4).flat_map(|c| u32::from(c).to_le_bytes()).collect()),
        Kind::Blob => bytes(value),
        // Early writers of v2 left byte strings as they are.
        Kind::FixedBytes => bytes(value).and_then(padded).or_else(|| padded(value.as_str()?.into())),
        Kind::Structured(fields) if value.is_object() => {
            let fields = fields.iter().map(|field| parse(&value[&field.name], &field.data_type).ok());
            padded(fields.collect::<Option<Vec<_>>>()?.concat())
        }
        Kind::Raw | Kind::Structured(_) => padded(bytes(value)?),
        Kind::Extension(extension) => {
            let zero = || (value.as_f64().map(f64::to_bits) == Some(0)).then(Vec::new);
            let mut item = padded(extension_item(value, extension).or_else(zero)?)?;
            if cfg!(target_endian = "big") {
                item.chunks_mut(data_type.word()).for_each(<[u8]>::reverse);
            }
            Some(item)
        }
    }
}

/// In this machine's byte order.
fn extension_item(value: &Value, extension: &Extension) -> Option<Vec<u8>> {
    if extension.name == FLOAT8_E4M3FN {
        return float8_e4m3fn(value).map(|byte| vec![byte]);
    }
    let item = extension.registered.as_ref()?.fill_value_v3(&serde_json::from_value(value.clone()).ok()?).ok()?;
    Some(item.as_ne_bytes().to_vec())
}

/// From little-endian to the type's byte order, and back.
fn in_order(mut item: Vec<u8>, data_type: &DataType) -> Vec<u8> {
    if data_type.big_endian {
        item.chunks_mut(data_type.word()).for_each(<[u8]>::reverse);
    }
    item
}

fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Bool(flag) => Some((*flag).into()),
        Value::String(text) => text.parse().ok(),
        Value::Number(number) => {
            number.as_i128().or_else(|| number.as_f64().filter(|float| float.fract() == 0.0).map(|float| float as i128))
        }
        _ => None,
    }
}

fn float(value: &Value, size: usize) -> Option<Vec<u8>> {
    if let Some(digits) = value.as_str().and_then(|text| text.strip_prefix("0x")) {
        let bits = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 * size)?;
        return Some(bits.to_le_bytes()[..size].to_vec());
    }
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    let mut item = vec![0; size];
    NumberType::float(size).write_float(number, &mut item);
    Some(item)
}

/// Numbers count as their digits, as in zarr-python 3: zarr-python 2 gave arrays of strings the fill value 0.
fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

fn bytes(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => BASE64_STANDARD.decode(text).ok(),
        Value::Array(bytes) => bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect(),
        _ => (value == 0).then(Vec::new),
    }
}

/// The floats in an item of a float or complex type.
pub fn floats(item: &[u8], data_type: &DataType) -> Vec<f64> {
    let number = NumberType::float(data_type.word());
    in_order(item.to_vec(), data_type).chunks(data_type.word()).map(|word| number.read_float(word)).collect()
}

pub fn float_to_json(number: f64) -> Value {
    match number {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if number.is_nan() => json!("NaN"),
        _ => json!(number),
    }
}

/// The spelling that both formats share. It loses the payload of a NaN, and has none for extension types.
pub fn to_json(item: &[u8], data_type: &DataType) -> Option<Value> {
    let little = in_order(item.to_vec(), data_type);
    let integer = |sign: u8| {
        let mut wide = [sign; 8];
        wide[..little.len()].copy_from_slice(&little);
        wide
    };
    Some(match data_type.kind {
        Kind::Bool => json!(item[0] != 0),
        Kind::UInt => json!(u64::from_le_bytes(integer(0))),
        Kind::Int | Kind::DateTime(_) | Kind::TimeDelta(_) => {
            json!(i64::from_le_bytes(integer(if little.last()? & 0x80 == 0 { 0 } else { 0xff })))
        }
        Kind::Float => float_to_json(floats(item, data_type)[0]),
        Kind::Complex => floats(item, data_type).into_iter().map(float_to_json).collect(),
        Kind::Text => json!(String::from_utf8_lossy(item)),
        Kind::Utf32 => {
            let characters = little.as_chunks().0.iter().filter_map(|unit| char::from_u32(u32::from_le_bytes(*unit)));
            json!(characters.collect::<String>().trim_end_matches('\0'))
        }
        Kind::FixedBytes => {
            json!(BASE64_STANDARD.encode(&item[..item.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)]))
        }
        Kind::Raw | Kind::Structured(_) | Kind::Blob => json!(BASE64_STANDARD.encode(item)),
        Kind::Extension(_) => return None,
    })
}

/// An item in a message. No two are shown alike, but for long ones, which are cut.
pub fn show(item: &[u8], data_type: &DataType) -> String {
    let bytes = || format!("the bytes {}", join(item.iter().take(32).map(|byte| format!("{byte:02x}")), " "));
    let is_plain = !matches!(data_type.kind, Kind::Raw | Kind::Structured(_) | Kind::Blob | Kind::FixedBytes);
    let Some(value) = to_json(item, data_type).filter(|_| is_plain) else { return bytes() };
    let float = |number: f64| if data_type.word() < 8 { format!("{:?}", number as f32) } else { format!("{number:?}") };
    let text = match data_type.kind {
        Kind::Float | Kind::Complex => join(floats(item, data_type).into_iter().map(float), " + i·"),
        _ => excerpt(&value.to_string()),
    };
    // A NaN may have a payload.
    if parse(&value, data_type).is_ok_and(|usual| usual == item) { text } else { format!("{text} ({})", bytes()) }
}

/// Whether an item is NaN or NaT, which mean "missing" with or without a mask.
pub fn is_missing(item: &[u8], data_type: &DataType) -> bool {
    match data_type.kind {
        Kind::Float | Kind::Complex => floats(item, data_type).iter().all(|number| number.is_nan()),
        Kind::DateTime(_) | Kind::TimeDelta(_) => item == default(data_type),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_have_the_bytes_that_numpy_gives() {
        let cases: [(&str, Value, &[u8]); 11] = [
            (">i2", json!(-2), &[0xff, 0xfe]),
            ("<u8", json!(u64::MAX), &[0xff; 8]),
            ("<f2", json!("NaN"), &[0, 0x7e]),
            (">f4", json!(-0.0), &[0x80, 0, 0, 0]),
            ("<f4", json!("NaN"), &[0, 0, 0xc0, 0x7f]),
            (">c8", json!([1.0, "-Infinity"]), &[0x3f, 0x80, 0, 0, 0xff, 0x80, 0, 0]),
            (">U2", json!("é"), &[0, 0, 0, 0xe9, 0, 0, 0, 0]),
            ("|S3", json!("YQ=="), b"a\0\0"),
            ("|V2", json!("AQA="), &[1, 0]),
            ("|b1", json!(true), &[1]),
            (">M8[10s]", json!(i64::MIN), &[0x80, 0, 0, 0, 0, 0, 0, 0]),
        ];
        for (dtype, value, item) in cases {
            let data_type = DataType::from_numpy(dtype).unwrap();
            assert_eq!(data_type.numpy(), dtype);
            assert_eq!(parse(&value, &data_type).unwrap(), item, "{dtype}");
            assert_eq!(to_json(item, &data_type), Some(value));
            let through_v3 = DataType::from_v3(&data_type.to_v3().unwrap()).unwrap();
            assert_eq!(through_v3.with_byte_order(data_type.big_endian), data_type);
        }
    }

    #[test]
    fn payloads_extensions_and_misfits() {
        let parse = |dtype: &str, value: Value| parse(&value, &DataType::from_v3(&json!(dtype)).unwrap());
        assert_eq!(parse("float32", json!("0x7fc00001")).unwrap(), [1, 0, 0xc0, 0x7f]);
        assert_eq!(parse("bfloat16", json!(1.0)).unwrap(), [0x80, 0x3f]);
        assert_eq!(parse("r16", json!([1, 2])).unwrap(), [1, 2]);
        assert!(parse("uint8", json!(256)).is_err() && parse("int8", json!(0.5)).is_err());
    }
}
