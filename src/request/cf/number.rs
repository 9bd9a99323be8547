//! Stored numbers of any width and byte order.

use std::cmp::Ordering;
use std::fmt;

use half::f16;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
}

/// A NumPy type that holds one real number. Dates and durations count as their 64-bit integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NumberType {
    kind: Kind,
    pub size: usize,
    big_endian: bool,
}

impl NumberType {
    pub fn parse(dtype: &str) -> Option<Self> {
        let bare = dtype.trim_start_matches(['<', '>', '|', '=']).split('[').next()?;
        let (kind, size) = match bare.as_bytes() {
            [b'i', size @ (b'1' | b'2' | b'4' | b'8')] | [b'M' | b'm', size @ b'8'] => (Kind::Signed, size),
            [b'u', size @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Unsigned, size),
            [b'f', size @ (b'2' | b'4' | b'8')] => (Kind::Float, size),
            _ => return None,
        };
        Some(Self { kind, size: usize::from(size - b'0'), big_endian: dtype.starts_with('>') })
    }

    pub fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    pub fn read(self, item: &[u8]) -> Number {
        let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = if self.big_endian { item.iter().fold(0, push) } else { item.iter().rev().fold(0, push) };
        let unused = 64 - 8 * self.size;
        match (self.kind, self.size) {
            (Kind::Signed, _) => Number::Int(((bits << unused) as i64 >> unused).into()),
            (Kind::Unsigned, _) => Number::Int(bits.into()),
            (Kind::Float, 2) => Number::Float(f16::from_bits(bits as u16).to_f64()),
            (Kind::Float, 4) => Number::Float(f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => Number::Float(f64::from_bits(bits)),
        }
    }

    /// Stores `number` as nearly as this type can, and says whether that was exact.
    pub fn write(self, number: Number, item: &mut [u8]) -> bool {
        let bits = match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_f64(number.as_f64()).to_bits().into(),
            (Kind::Float, 4) => (number.as_f64() as f32).to_bits().into(),
            (Kind::Float, _) => number.as_f64().to_bits(),
            _ => number.as_integer().unwrap_or(0) as u64,
        };
        item.copy_from_slice(&bits.to_le_bytes()[..self.size]);
        if self.big_endian {
            item.reverse();
        }
        let stored = self.read(item);
        stored == number && stored.as_integer() == number.as_integer()
    }

    /// The nearest number that a float of this width holds; any number, unchanged, for an integer type.
    pub fn round(self, number: Number) -> Number {
        if !self.is_float() {
            return number;
        }
        let item = &mut [0; 8][..self.size];
        self.write(number, item);
        self.read(item)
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
