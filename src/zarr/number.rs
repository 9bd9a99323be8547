//! Integers and floats in bytes of any width and order, cast as NumPy casts them.

use std::cmp::Ordering;
use std::fmt;

use half::f16;
use serde::{Deserialize, Serialize};

use super::data_type::{DataType, Kind};

/// A stored number. Integers stay integers, since nanoseconds do not fit a float.
#[derive(Debug, Clone, Copy)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value, if it is a whole number.
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0 && value.abs() < 1e38).then_some(value as i128),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.partial_cmp(b),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

/// A type that holds one real number. Dates and durations count as their 64-bit integers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct NumberType {
    pub class: Class,
    pub size: usize,
    pub big_endian: bool,
}

impl NumberType {
    /// A little-endian float.
    pub fn float(size: usize) -> Self {
        Self { class: Class::Float, size, big_endian: false }
    }

    pub fn of(data_type: &DataType) -> Option<Self> {
        let class = match data_type.kind {
            Kind::Int | Kind::DateTime(_) | Kind::TimeDelta(_) => Class::Signed,
            Kind::UInt | Kind::Bool => Class::Unsigned,
            Kind::Float => Class::Float,
            _ => return None,
        };
        Some(Self { class, size: data_type.size, big_endian: data_type.big_endian })
    }

    /// From NumPy's `<i2` or `int16`. A boolean is no number here.
    pub fn parse(dtype: &str) -> Option<Self> {
        Self::of(&DataType::from_numpy(dtype).filter(|data_type| data_type.kind != Kind::Bool)?)
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
    }

    fn write_bits(self, bits: u64, out: &mut [u8]) {
        out.copy_from_slice(&bits.to_le_bytes()[..self.size]);
        if self.big_endian {
            out.reverse();
        }
    }

    pub fn read_integer(self, bytes: &[u8]) -> i128 {
        let unused = 64 - 8 * self.size;
        match self.class {
            Class::Signed => ((self.bits(bytes) << unused).cast_signed() >> unused).into(),
            Class::Unsigned => self.bits(bytes).into(),
            Class::Float => self.read_float(bytes) as i128,
        }
    }

    pub fn read_float(self, bytes: &[u8]) -> f64 {
        match (self.class, self.size) {
            (Class::Float, 2) => f16::from_bits(self.bits(bytes) as u16).to_f64(),
            (Class::Float, 4) => f32::from_bits(self.bits(bytes) as u32).into(),
            (Class::Float, _) => f64::from_bits(self.bits(bytes)),
            _ => self.read_integer(bytes) as f64,
        }
    }

    pub fn read(self, bytes: &[u8]) -> Number {
        if self.is_float() { Number::Float(self.read_float(bytes)) } else { Number::Int(self.read_integer(bytes)) }
    }

    /// Stores `number` as nearly as this type can, and says whether that was exact.
    pub fn write(self, number: Number, out: &mut [u8]) -> bool {
        match number {
            Number::Int(integer) => self.write_integer(integer, out),
            Number::Float(float) => self.write_float(float, out),
        }
        let stored = self.read(out);
        stored == number && stored.as_integer() == number.as_integer()
    }

    /// Wraps around where the number does not fit.
    pub fn write_integer(self, number: i128, out: &mut [u8]) {
        if self.is_float() { self.write_float(number as f64, out) } else { self.write_bits(number as u64, out) }
    }

    pub fn write_float(self, number: f64, out: &mut [u8]) {
        let bits = match (self.class, self.size) {
            (Class::Float, 2) => f16::from_f64(number).to_bits().into(),
            (Class::Float, 4) => (number as f32).to_bits().into(),
            (Class::Float, _) => number.to_bits(),
            _ => number as i128 as u64,
        };
        self.write_bits(bits, out);
    }

    /// The result of arithmetic on this type: narrow floats stay narrow, integers widen.
    pub fn round(self, number: f64) -> f64 {
        match (self.class, self.size) {
            (Class::Float, 2) => f16::from_f64(number).to_f64(),
            (Class::Float, 4) => (number as f32).into(),
            _ => number,
        }
    }

    pub fn cast(self, bytes: &[u8], to: Self, out: &mut [u8]) {
        if self.is_float() {
            to.write_float(self.read_float(bytes), out);
        } else {
            to.write_integer(self.read_integer(bytes), out);
        }
    }
}

/// As NumPy writes it: `<i4`.
impl fmt::Display for NumberType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.class {
            Class::Signed => Kind::Int,
            Class::Unsigned => Kind::UInt,
            Class::Float => Kind::Float,
        };
        f.write_str(&DataType { kind, size: self.size, big_endian: self.big_endian }.numpy())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_either_byte_order() {
        for (dtype, bytes, number) in [
            ("<i2", &[0xfe, 0xff][..], Number::Int(-2)),
            (">u2", &[0xff, 0xfe], Number::Int(65534)),
            (">f4", &1.5f32.to_be_bytes(), Number::Float(1.5)),
            ("<f2", &[0, 0x3e], Number::Float(1.5)),
            ("<M8[ns]", &i64::MAX.to_le_bytes(), Number::Int(i64::MAX.into())),
        ] {
            let (kind, mut item) = (NumberType::parse(dtype).unwrap(), vec![0; bytes.len()]);
            assert_eq!(kind.read(bytes), number);
            assert!(kind.write(number, &mut item) && item == bytes, "{dtype}");
        }
    }

    #[test]
    fn inexact_writes_are_reported() {
        let fits = |dtype, number| {
            let kind = NumberType::parse(dtype).unwrap();
            kind.write(number, &mut [0; 8][..kind.size])
        };
        assert!(!fits("<u2", Number::Int(-1)) && !fits("|i1", Number::Int(128)) && !fits("<i4", Number::Float(0.5)));
        assert!(!fits("<f4", Number::Float(0.1)) && !fits("<f8", Number::Int((1 << 53) + 1)));
    }
}
