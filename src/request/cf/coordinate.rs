//! A coordinate's stored items, and what people type, as labels that can be compared.

use std::ops::RangeInclusive;

use super::time::TimeScale;
use crate::request::syntax::plain_number;
use crate::zarr::{Array, Attributes, Number, NumberType};

/// A position on an axis. Instants are whole numbers.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Label {
    Number(Number),
    Text(String),
}

/// How to read the items of a coordinate or of its bounds.
#[derive(Debug, Clone, PartialEq)]
pub enum Coordinate {
    Numbers {
        stored: NumberType,
        packing: Option<Packing>,
        time: Option<TimeScale>,
    },
    Bytes {
        length: usize,
    },
    Unicode {
        length: usize,
        big_endian: bool,
    },
    /// Of variable length. Only a search by label takes them for a coordinate.
    Strings,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Packing {
    pub scale: f64,
    offset: f64,
}

impl Coordinate {
    /// `None` for a type whose values have no order.
    pub fn of(array: &Array) -> Option<Self> {
        Self::new(&array.dtype, &array.attributes)
    }

    /// The same for items of NumPy's `dtype`.
    pub fn new(dtype: &str, attributes: &Attributes) -> Option<Self> {
        let Some(stored) = NumberType::parse(dtype) else {
            let (kind, length) = dtype.get(1..)?.split_at_checked(1)?;
            return match (kind, length.parse().ok().filter(|&length| length > 0)?) {
                ("S", length) => Some(Self::Bytes { length }),
                ("U", length) => Some(Self::Unicode { length, big_endian: dtype.starts_with('>') }),
                _ => None,
            };
        };
        let number = |name| attributes.get(name).and_then(|value| value.get(0).unwrap_or(&value).as_f64());
        let packing =
            Packing { scale: number("scale_factor").unwrap_or(1.0), offset: number("add_offset").unwrap_or(0.0) };
        let text = |name| crate::request::names::text_attribute(attributes, name);
        let time = TimeScale::from_dtype(dtype)
            .or_else(|| TimeScale::from_units(&text("units")?, text("calendar").as_deref()));
        Some(Self::Numbers {
            stored,
            packing: (packing != Packing { scale: 1.0, offset: 0.0 }).then_some(packing),
            time,
        })
    }

    /// For strings, a guess with their framing.
    pub fn item_size(&self) -> usize {
        match *self {
            Self::Numbers { stored, .. } => stored.size,
            Self::Bytes { length } => length,
            Self::Unicode { length, .. } => length.saturating_mul(4),
            Self::Strings => 256,
        }
    }

    pub fn time(&self) -> Option<TimeScale> {
        match self {
            Self::Numbers { time, .. } => *time,
            _ => None,
        }
    }

    /// `None` for NaN and NaT.
    pub fn label(&self, item: &[u8]) -> Option<Label> {
        let text = |text: &str| Some(Label::Text(text.trim_end_matches('\0').to_owned()));
        match *self {
            Self::Numbers { stored, packing, time } => {
                let number = stored.read(item);
                let number = packing.map_or(number, |p| Number::Float(number.as_f64() * p.scale + p.offset));
                match time {
                    Some(time) => time.instant(number).map(|instant| Label::Number(Number::Int(instant))),
                    None => (!number.as_f64().is_nan()).then_some(Label::Number(number)),
                }
            }
            Self::Bytes { .. } | Self::Strings => text(&String::from_utf8_lossy(item)),
            Self::Unicode { big_endian, .. } => {
                let code = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
                text(&item.as_chunks().0.iter().filter_map(|&unit| char::from_u32(code(unit))).collect::<String>())
            }
        }
    }

    /// The labels that one typed value stands for.
    pub fn parse(&self, typed: &str) -> Result<RangeInclusive<Label>, String> {
        match self {
            Self::Numbers { time: Some(time), .. } => {
                let period = time.period(typed).ok_or_else(|| {
                    format!("'{typed}' is not a date in its calendar: write FROM..TO with dates such as 2019, 2019-03 or 2019-03-05T06:00")
                })?;
                Ok(Label::Number(Number::Int(period.start))..=Label::Number(Number::Int(period.end - 1)))
            }
            Self::Numbers { .. } => {
                let plain = plain_number(typed);
                let float = || plain.parse().ok().filter(|float: &f64| !float.is_nan()).map(Number::Float);
                let number = plain.parse().ok().map(Number::Int).or_else(float);
                let (low, high) = self.around(
                    number.ok_or_else(|| format!("'{typed}' is not a number: write FROM..TO, such as 25..65"))?,
                );
                Ok(Label::Number(low)..=Label::Number(high))
            }
            _ => Ok(Label::Text(typed.to_owned())..=Label::Text(typed.to_owned())),
        }
    }

    /// The least and greatest values that count as `number`: 0.1 is found on an axis that can only come near it.
    pub fn around(&self, number: Number) -> (Number, Number) {
        match *self {
            Self::Numbers { packing: Some(Packing { scale, offset }), .. } if number.as_f64().is_finite() => {
                // Scales and offsets have often been through a 32-bit float.
                let value = number.as_f64();
                let slack = ((value.abs() + offset.abs()) * f64::from(f32::EPSILON)).min(scale.abs() / 4.0);
                (Number::Float(value - slack), Number::Float(value + slack))
            }
            Self::Numbers { stored, .. } if stored.is_float() => {
                let nearest = Number::Float(stored.round(number.as_f64()));
                (nearest, nearest)
            }
            _ => (number, number),
        }
    }

    pub fn show(&self, label: &Label) -> String {
        match (label, self) {
            (Label::Text(text), _) => format!("'{text}'"),
            (Label::Number(Number::Int(instant)), Self::Numbers { time: Some(time), .. }) => time.show(*instant),
            (Label::Number(Number::Float(value)), _) if self.item_size() < 8 => (*value as f32).to_string(),
            (Label::Number(number), _) => number.to_string(),
        }
    }
}
