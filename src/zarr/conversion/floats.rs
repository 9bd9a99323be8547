//! Floats of three sizes, by their bits, for loops that are compiled to vectors.

use std::ops::{BitAnd, Shr};

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

pub trait Bits: Copy + PartialEq + Shr<u32, Output = Self> + BitAnd<Output = Self> {
    const ZERO: Self;
    const INFINITY: Self;
    const MANTISSA: u32;
    /// The low bits of `bits`.
    fn of(bits: u64) -> Self;
    fn wrapping_add(self, other: Self) -> Self;
    fn is_finite(self) -> bool;
    fn value(self) -> f64;
    /// Little-endian, from and to exactly as many bytes as it has.
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

macro_rules! bits {
    ($bits:ty, $float:ty) => {
        impl Bits for $bits {
            const ZERO: Self = 0;
            const INFINITY: Self = <$float>::INFINITY.to_bits();
            const MANTISSA: u32 = <$float>::MANTISSA_DIGITS - 1;
            #[inline(always)]
            fn of(bits: u64) -> Self {
                bits as Self
            }
            #[inline(always)]
            fn wrapping_add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                self & Self::INFINITY != Self::INFINITY
            }
            fn value(self) -> f64 {
                <$float>::from_bits(self).into()
            }
            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                bytes.first_chunk().map_or(0, |&bytes| Self::from_le_bytes(bytes))
            }
            #[inline(always)]
            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
        }
    };
}
bits!(u16, f16);
bits!(u32, f32);
bits!(u64, f64);

/// To the nearest float of another size, and a tie to the even one.
pub trait Narrow<To>: Bits {
    /// Narrows all of `items` at once, where that is quicker.
    fn prepare(_items: &[u8], _prepared: &mut [To]) {}
    fn narrow(self, prepared: To) -> To;
}

impl<T: Bits> Narrow<T> for T {
    #[inline(always)]
    fn narrow(self, _: T) -> T {
        self
    }
}

impl Narrow<u32> for u64 {
    #[inline(always)]
    fn narrow(self, _: u32) -> u32 {
        (f64::from_bits(self) as f32).to_bits()
    }
}

impl Narrow<u16> for u32 {
    #[inline(always)]
    fn prepare(items: &[u8], prepared: &mut [u16]) {
        to_halves(items, prepared, f32::from_bits);
    }

    #[inline(always)]
    fn narrow(self, prepared: u16) -> u16 {
        prepared
    }
}

impl Narrow<u16> for u64 {
    #[inline(always)]
    fn prepare(items: &[u8], prepared: &mut [u16]) {
        to_halves(items, prepared, |bits| to_odd(f64::from_bits(bits)));
    }

    #[inline(always)]
    fn narrow(self, prepared: u16) -> u16 {
        prepared
    }
}

/// `half` converts slices with the processor's own instructions.
#[inline(always)]
fn to_halves<T: Bits>(items: &[u8], halves: &mut [u16], single: impl Fn(T) -> f32) {
    let mut singles = [0.0; 128];
    for (items, halves) in items.chunks(singles.len() * size_of::<T>()).zip(halves.chunks_mut(singles.len())) {
        singles.iter_mut().zip(items.chunks_exact(size_of::<T>())).for_each(|(to, item)| *to = single(T::read(item)));
        let count = halves.len();
        halves.reinterpret_cast_mut::<f16>().convert_from_f32_slice(&singles[..count]);
    }
}

/// The `f32` towards zero, with its last bit set if that is not exact. Rounding this to 16 bits is rounding `value` once.
#[inline(always)]
pub fn to_odd(value: f64) -> f32 {
    let near = value as f32;
    let (is_beyond, is_inexact) = (f64::from(near).abs() > value.abs(), f64::from(near).abs() != value.abs());
    f32::from_bits((near.to_bits() - u32::from(is_beyond)) | u32::from(is_inexact & !value.is_nan()))
}
