//! `--dtype` and `--keepbits`: floats are narrowed as NumPy's `astype` does it, and then rounded as numcodecs' `BitRound`.

use std::fmt;
use std::ops::{BitAnd, Shr};

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::block::Part;
use crate::text::join;
use crate::zarr::number::NumberType;

/// So many items go through each loop at a time. The loops have no branches, so they are compiled to vectors, and
/// their arrays stay in the first cache.
const BATCH: usize = 512;
/// For rows too short to be worth that room.
const SHORT_BATCH: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub struct Rounding {
    pub from: NumberType,
    /// The same, or a narrower one that is little-endian.
    pub to: NumberType,
    /// Fewer than `to` has.
    pub keepbits: Option<u8>,
    /// The bits of the values that mean "missing", before and after. They are not rounded.
    marks: Vec<(u64, u64)>,
}

/// A value that rounding would give another meaning.
#[derive(Debug, PartialEq)]
pub struct Misfit {
    /// In the box.
    pub index: Vec<u64>,
    pub value: f64,
    /// An infinity, or a mark.
    pub rounded: f64,
}

/// The bits of the mantissa of a float of `size` bytes.
pub fn mantissa_bits(size: usize) -> u8 {
    match size {
        2 => u16::MANTISSA as u8,
        4 => u32::MANTISSA as u8,
        _ => u64::MANTISSA as u8,
    }
}

impl Rounding {
    /// To floats of at most `size` bytes with at most `keepbits`. `None` if that changes nothing.
    pub fn new(from: NumberType, size: Option<usize>, keepbits: Option<u8>, marks: &[f64]) -> Option<Self> {
        let to = size.filter(|&size| size < from.size).map_or(from, NumberType::float);
        let keepbits = keepbits.filter(|&bits| bits < mantissa_bits(to.size));
        let mut rounding =
            (to != from || keepbits.is_some()).then_some(Self { from, to, keepbits, marks: Vec::new() })?;
        // Readers compare numbers, so both zeros are the mark if one is.
        let signed = marks
            .iter()
            .filter(|mark| mark.is_finite())
            .flat_map(|&mark| [mark, if mark == 0.0 { -mark } else { mark }]);
        rounding.marks = signed.map(|mark| (bits(from, mark), bits(to, rounding.mark(mark)))).collect();
        rounding.marks.sort_unstable();
        rounding.marks.dedup();
        Some(rounding)
    }

    pub fn narrows(&self) -> bool {
        self.to != self.from
    }

    /// What a mark of missing data becomes. One beyond the narrower type becomes the largest that it has.
    pub fn mark(&self, mark: f64) -> f64 {
        let largest = match self.to.size {
            2 => f16::MAX.to_f64(),
            4 => f32::MAX.into(),
            _ => f64::MAX,
        };
        let mark = self.from.round(mark);
        let mark = if mark.is_finite() { mark.clamp(-largest, largest) } else { mark };
        self.to.round(if self.to.size == 2 { to_odd(mark).into() } else { mark })
    }

    /// The source's marks of missing data.
    pub fn marks(&self) -> impl Iterator<Item = f64> {
        self.marks
            .iter()
            .map(|mark| NumberType::float(self.from.size).read_float(&mark.0.to_le_bytes()[..self.from.size]))
    }

    /// Whether `value` stays what it is.
    pub fn keeps(&self, value: f64) -> bool {
        self.of_value(value) == Some(self.from.round(value))
    }

    /// Whether narrowing alone makes a misfit of `value`.
    pub fn is_misfit_by_type(&self, value: f64) -> bool {
        Self { keepbits: None, ..self.clone() }.of_value(value).is_none()
    }

    fn of_value(&self, value: f64) -> Option<f64> {
        let mut item = vec![0; self.from.size];
        self.from.write_float(value, &mut item);
        self.of_item(&item).map(|rounded| self.to.read_float(&rounded))
    }

    /// One item, unless it is a misfit.
    pub fn of_item(&self, item: &[u8]) -> Option<Vec<u8>> {
        let mut item = item.to_vec();
        self.apply(&mut item, &Part { shape: &[], chunk: &[], order: &[] }).ok()?;
        item.truncate(self.to.size);
        Some(item)
    }

    /// Rounds the items of `part` where they lie. Narrowed ones move to where a chunk of that type has them.
    pub fn apply(&self, items: &mut [u8], part: &Part) -> Result<(), Misfit> {
        match (self.from.size, self.to.size) {
            (8, 8) => self.apply_as::<u64, u64>(items, part),
            (8, 4) => self.apply_as::<u64, u32>(items, part),
            (8, _) => self.apply_as::<u64, u16>(items, part),
            (4, 4) => self.apply_as::<u32, u32>(items, part),
            (4, _) => self.apply_as::<u32, u16>(items, part),
            _ => self.apply_as::<u16, u16>(items, part),
        }
    }

    fn apply_as<A: Narrow<B>, B: Bits>(&self, items: &mut [u8], part: &Part) -> Result<(), Misfit> {
        let rounded = part.try_rows(&mut |offset, len| match len {
            ..=SHORT_BATCH => self.round_row::<A, B, SHORT_BATCH>(items, offset, len),
            _ => self.round_row::<A, B, BATCH>(items, offset, len),
        });
        rounded.map_err(|(offset, value, rounded)| Misfit { index: part.index_at(offset), value, rounded })
    }

    /// The error has a misfit's offset, its value, and what it would become.
    fn round_row<A: Narrow<B>, B: Bits, const N: usize>(
        &self,
        items: &mut [u8],
        offset: usize,
        len: usize,
    ) -> Result<(), (usize, f64, f64)> {
        let (mut old, mut new, mut misfits) = ([A::ZERO; N], [B::ZERO; N], [B::ZERO; N]);
        for start in (offset..offset + len).step_by(N) {
            let count = N.min(offset + len - start);
            let (old, new, misfits) = (&mut old[..count], &mut new[..count], &mut misfits[..count]);
            A::load(&items[start * size_of::<A>()..], self.from.big_endian, old);
            A::narrow(old, new);
            if self.round(old, new, misfits) {
                let at = misfits.iter().position(|&flag| flag != B::ZERO).unwrap_or(0);
                return Err((start + at, old[at].value(), new[at].value()));
            }
            B::store(new, self.to.big_endian, &mut items[start * size_of::<B>()..]);
        }
        Ok(())
    }

    /// Rounds `new`, which is `old` narrowed, and returns whether any of `misfits` is set.
    fn round<A: Bits, B: Bits>(&self, old: &[A], new: &mut [B], misfits: &mut [B]) -> bool {
        if let Some(keepbits) = self.keepbits {
            let dropped = B::MANTISSA - u32::from(keepbits);
            let (below_half, kept) = (B::of((1 << (dropped - 1)) - 1), B::of(u64::MAX << dropped));
            for new in new.iter_mut() {
                // A tie goes to the even neighbour.
                let rounded = new.add(below_half).add((*new >> dropped) & B::of(1)) & kept;
                *new = if new.is_finite() { rounded } else { *new };
            }
        }
        for ((misfit, old), new) in misfits.iter_mut().zip(old).zip(&*new) {
            *misfit = B::flag(old.is_finite() & !new.is_finite());
        }
        for mark in self.marks.iter().map(|mark| B::of(mark.1)) {
            for (misfit, &new) in misfits.iter_mut().zip(&*new) {
                *misfit = misfit.or(B::flag(new == mark));
            }
        }
        for (before, after) in self.marks.iter().map(|mark| (A::of(mark.0), B::of(mark.1))) {
            for ((misfit, &old), new) in misfits.iter_mut().zip(old).zip(&mut *new) {
                (*new, *misfit) = if old == before { (after, B::ZERO) } else { (*new, *misfit) };
            }
        }
        misfits.iter().fold(B::ZERO, |any, &misfit| any.or(misfit)) != B::ZERO
    }
}

/// As a job's fingerprint has it.
impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rounded to {} with {} bits", self.to, self.keepbits.unwrap_or(mantissa_bits(self.to.size)))?;
        if self.marks.is_empty() {
            return Ok(());
        }
        write!(f, " but for {}", join(self.marks.iter().map(|(mark, _)| format!("{mark:#x}")), " and "))
    }
}

fn bits(float: NumberType, value: f64) -> u64 {
    let mut bytes = [0; 8];
    NumberType::float(float.size).write_float(value, &mut bytes[..float.size]);
    u64::from_le_bytes(bytes)
}

/// The `f32` towards zero, with its last bit set if that is not exact. Rounding this to 16 bits is rounding `value` once.
fn to_odd(value: f64) -> f32 {
    let near = value as f32;
    let (is_beyond, is_inexact) = (f64::from(near).abs() > value.abs(), f64::from(near).abs() != value.abs());
    f32::from_bits((near.to_bits() - u32::from(is_beyond)) | u32::from(is_inexact & !value.is_nan()))
}

/// A float, by its bits.
trait Bits: Copy + PartialEq + Shr<u32, Output = Self> + BitAnd<Output = Self> {
    const ZERO: Self;
    const MANTISSA: u32;
    fn of(bits: u64) -> Self;
    /// All ones, or zero.
    fn flag(is_set: bool) -> Self;
    fn add(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn is_finite(self) -> bool;
    fn value(self) -> f64;
    fn load(bytes: &[u8], big_endian: bool, items: &mut [Self]);
    fn store(items: &[Self], big_endian: bool, bytes: &mut [u8]);
}

macro_rules! bits {
    ($bits:ty, $float:ty) => {
        impl Bits for $bits {
            const ZERO: Self = 0;
            const MANTISSA: u32 = <$float>::MANTISSA_DIGITS - 1;
            fn of(bits: u64) -> Self {
                bits as Self
            }
            fn flag(is_set: bool) -> Self {
                Self::from(is_set).wrapping_neg()
            }
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            fn or(self, other: Self) -> Self {
                self | other
            }
            fn is_finite(self) -> bool {
                <$float>::from_bits(self).is_finite()
            }
            fn value(self) -> f64 {
                <$float>::from_bits(self).into()
            }
            fn load(bytes: &[u8], big_endian: bool, items: &mut [Self]) {
                let pairs = items.iter_mut().zip(bytes.as_chunks().0);
                match big_endian {
                    true => pairs.for_each(|(item, &bytes)| *item = Self::from_be_bytes(bytes)),
                    false => pairs.for_each(|(item, &bytes)| *item = Self::from_le_bytes(bytes)),
                }
            }
            fn store(items: &[Self], big_endian: bool, bytes: &mut [u8]) {
                let pairs = items.iter().zip(bytes.as_chunks_mut().0);
                match big_endian {
                    true => pairs.for_each(|(item, bytes)| *bytes = item.to_be_bytes()),
                    false => pairs.for_each(|(item, bytes)| *bytes = item.to_le_bytes()),
                }
            }
        }
    };
}
bits!(u16, f16);
bits!(u32, f32);
bits!(u64, f64);

trait Narrow<To>: Bits {
    fn narrow(from: &[Self], to: &mut [To]);
}

impl<T: Bits> Narrow<T> for T {
    fn narrow(from: &[T], to: &mut [T]) {
        to.copy_from_slice(from);
    }
}

impl Narrow<u32> for u64 {
    fn narrow(from: &[u64], to: &mut [u32]) {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = (f64::from_bits(from) as f32).to_bits());
    }
}

impl Narrow<u16> for u32 {
    fn narrow(from: &[u32], to: &mut [u16]) {
        to_halves(from, to, f32::from_bits);
    }
}

impl Narrow<u16> for u64 {
    fn narrow(from: &[u64], to: &mut [u16]) {
        to_halves(from, to, |bits| to_odd(f64::from_bits(bits)));
    }
}

/// `half` converts slices with the processor's own instructions.
fn to_halves<T: Copy>(from: &[T], to: &mut [u16], single: impl Fn(T) -> f32) {
    let mut singles = [0.0; 128];
    for (from, to) in from.chunks(singles.len()).zip(to.chunks_mut(singles.len())) {
        singles.iter_mut().zip(from).for_each(|(to, &from)| *to = single(from));
        to.reinterpret_cast_mut::<f16>().convert_from_f32_slice(&singles[..from.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounding(from: &str, size: usize, keepbits: u8, marks: &[f64]) -> Rounding {
        Rounding::new(NumberType::parse(from).unwrap(), Some(size), Some(keepbits), marks).unwrap()
    }

    fn rounded(rounding: &Rounding, values: &[f64]) -> Result<Vec<f64>, Misfit> {
        let (from, to, shape) = (rounding.from, rounding.to, [values.len() as u64]);
        let mut items = vec![0; values.len() * from.size];
        values.iter().zip(items.chunks_mut(from.size)).for_each(|(&value, item)| from.write_float(value, item));
        rounding.apply(&mut items, &Part { shape: &shape, chunk: &shape, order: &[0] })?;
        Ok(items.chunks(to.size).take(values.len()).map(|item| to.read_float(item)).collect())
    }

    /// To `bits` of mantissa by arithmetic, for numbers that no type here finds too small or too large.
    fn plainly(value: f64, bits: u8) -> f64 {
        let unit = (value.abs().log2().floor() - f64::from(bits)).exp2();
        (value / unit).round_ties_even() * unit
    }

    #[test]
    fn rounds_to_the_nearest_and_a_tie_to_the_even() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (from, size) = (["<f8", ">f8", "<f4", ">f4", "<f2"][random.usize(..5)], 2 << random.u8(..3));
            let (source, keepbits) = (NumberType::parse(from).unwrap(), random.u8(1..mantissa_bits(size) + 2));
            let Some(rounding) = Rounding::new(source, Some(size), Some(keepbits), &[]) else { continue };
            // Near ties, at any bit.
            let near_tie = |_| plainly(1.0 + random.f64(), random.u8(1..30)) + f64::from(random.i8(-1..=1)) * 1e-14;
            let values: Vec<f64> = (0..700).map(near_tie).map(|value| source.round(-300.0 * value)).collect();
            let narrowed = values.iter().map(|&value| plainly(value, mantissa_bits(rounding.to.size)));
            let expected: Vec<f64> = narrowed.map(|value| plainly(value, keepbits)).collect();
            assert_eq!(rounded(&rounding, &values).unwrap(), expected, "{rounding}");
        }
        let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(rounded(&rounding("<f8", 2, 10, &[]), &[just_over_a_tie]).unwrap(), [1.0 + 2f64.powi(-10)]);
    }

    #[test]
    fn marks_and_what_is_no_number_survive() {
        let single = f64::from(1e20f32);
        let values = [-9999.0, 1e20, single, -1e300, f64::INFINITY, -0.0, f64::NAN];
        let found = rounded(&rounding("<f8", 4, 0, &values[..4]), &values).unwrap();
        assert_eq!(found[..6], [-9999.0, single, single, f32::MIN.into(), f64::INFINITY, 0.0]);
        assert!(found[5].is_sign_negative() && found[6].is_nan());
        let payload = 0x7f80_0001u32.to_le_bytes();
        assert_eq!(rounding("<f4", 4, 3, &[]).of_item(&payload).unwrap(), payload);
    }

    #[test]
    fn misfits_are_named() {
        for (rounding, value, becomes) in [
            (rounding("<f8", 4, 23, &[]), 1e39, f64::INFINITY),
            (rounding("<f4", 2, 10, &[]), -65520.0, f64::NEG_INFINITY),
            (rounding("<f4", 4, 2, &[]), f32::MAX.into(), f64::INFINITY),
            (rounding("<f8", 4, 23, &[-9999.0]), -9_999.000_000_1, -9999.0),
            (rounding("<f4", 4, 2, &[256.0]), 250.0, 256.0),
            (rounding("<f8", 4, 23, &[0.0]), -1e-60, 0.0),
        ] {
            let values = [vec![1.0; 600], vec![value; 2]].concat();
            assert_eq!(rounded(&rounding, &values), Err(Misfit { index: vec![600], value, rounded: becomes }));
        }
    }
}
