//! Integers and floats in bytes, cast as NumPy casts them.

use half::f16;

use super::data_type::{DataType, Kind};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number {
    class: Class,
    pub size: usize,
    big_endian: bool,
}

impl Number {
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
