//! `--dtype` and `--keepbits`: floats are narrowed as NumPy's `astype` does it, and then rounded as numcodecs' `BitRound`.

use std::fmt;

use half::f16;

use super::floats::{Bits, Narrow, to_odd};
use crate::block::Part;
use crate::text::join;
use crate::zarr::number::NumberType;

/// So many items are rounded at a time, beside those that they replace.
const BATCH: usize = 1024;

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
        // Zero needs no sparing, so the others take the first two places, which are the quickest.
        rounding.marks.sort_unstable_by_key(|&mark| (mark.0 << (65 - 8 * from.size) == 0, mark));
        rounding.marks.dedup();
        Some(rounding)
    }

    /// The same with further `marks`.
    pub fn sparing(&self, marks: &[f64]) -> Self {
        let marks: Vec<f64> = self.marks().chain(marks.iter().copied()).collect();
        Self::new(self.from, Some(self.to.size), self.keepbits, &marks).expect("it changes what it did before")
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
        let mut rounded = [B::ZERO; BATCH];
        part.try_rows(&mut |offset, len| {
            for start in (offset..offset + len).step_by(BATCH) {
                let rounded = &mut rounded[..BATCH.min(offset + len - start)];
                let old = &mut items[start * size_of::<A>()..][..rounded.len() * size_of::<A>()];
                if self.from.big_endian {
                    old.chunks_exact_mut(size_of::<A>()).for_each(<[u8]>::reverse);
                }
                if !self.round_quickly::<A, B>(old, rounded) {
                    self.round_carefully::<A, B>(old, rounded).map_err(|(at, value, rounded)| Misfit {
                        index: part.index_at(start + at),
                        value,
                        rounded,
                    })?;
                }
                let new = &mut items[start * size_of::<B>()..][..size_of_val(rounded)];
                rounded.iter().zip(new.chunks_exact_mut(size_of::<B>())).for_each(|(item, bytes)| item.write(bytes));
                if self.to.big_endian {
                    new.chunks_exact_mut(size_of::<B>()).for_each(<[u8]>::reverse);
                }
            }
            Ok(())
        })
    }

    /// Drops the bits that are not kept. A tie goes to the even neighbour.
    #[inline(always)]
    fn dropping<B: Bits>(&self) -> impl Fn(B) -> B {
        let dropped = self.keepbits.map_or(0, |keepbits| B::MANTISSA - u32::from(keepbits));
        let (below_half, odd) = (B::of(((1 << dropped) - 1) / 2), B::of((dropped > 0).into()));
        let kept = B::of(u64::MAX << dropped);
        move |bits: B| {
            let rounded = bits.wrapping_add(below_half).wrapping_add((bits >> dropped) & odd) & kept;
            if bits.is_finite() { rounded } else { bits }
        }
    }

    /// One item at a time. The error has a misfit's place, its value, and what it would become.
    fn round_carefully<A: Narrow<B>, B: Bits>(&self, old: &[u8], new: &mut [B]) -> Result<(), (usize, f64, f64)> {
        let drop_bits = self.dropping();
        A::prepare(old, new);
        for (at, (old, new)) in old.chunks_exact(size_of::<A>()).map(A::read).zip(new).enumerate() {
            if let Some(mark) = self.marks.iter().find(|mark| A::of(mark.0) == old) {
                *new = B::of(mark.1);
                continue;
            }
            *new = drop_bits(old.narrow(*new));
            if old.is_finite() && !new.is_finite() || self.marks.iter().any(|mark| B::of(mark.1) == *new) {
                return Err((at, old.value(), new.value()));
            }
        }
        Ok(())
    }

    /// The same without a branch. `false`: there may be a misfit, and `new` is not to be used.
    fn round_quickly<A: Narrow<B>, B: Bits>(&self, old: &[u8], new: &mut [B]) -> bool {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn with_avx2<A: Narrow<B>, B: Bits>(rounding: &Rounding, old: &[u8], new: &mut [B]) -> bool {
                rounding.round_in_vectors::<A, B>(old, new)
            }
            // SAFETY: the processor has AVX2, as checked just above.
            return unsafe { with_avx2::<A, B>(self, old, new) };
        }
        self.round_in_vectors::<A, B>(old, new)
    }

    #[inline(always)]
    fn round_in_vectors<A: Narrow<B>, B: Bits>(&self, old: &[u8], new: &mut [B]) -> bool {
        let (drop_bits, mut is_doubtful) = (self.dropping(), false);
        // Infinity is like a mark: it stays, and nothing else may become it.
        let mark =
            |at: usize| self.marks.get(at).map_or((A::INFINITY, B::INFINITY), |mark| (A::of(mark.0), B::of(mark.1)));
        let (first, second) = (mark(0), mark(1));
        A::prepare(old, new);
        for (old, new) in old.chunks_exact(size_of::<A>()).zip(&mut *new) {
            let old = A::read(old);
            let rounded = drop_bits(old.narrow(*new));
            let is_misfit = (old.is_finite() & !rounded.is_finite()) | (rounded == first.1) | (rounded == second.1);
            is_doubtful |= is_misfit & (old != first.0) & (old != second.0);
            *new = if old == first.0 {
                first.1
            } else if old == second.0 {
                second.1
            } else {
                rounded
            };
        }
        for (before, after) in self.marks.iter().skip(2).map(|mark| (A::of(mark.0), B::of(mark.1))) {
            for (old, &new) in old.chunks_exact(size_of::<A>()).zip(&*new) {
                is_doubtful |= (A::read(old) == before) != (new == after);
            }
        }
        !is_doubtful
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
    fn the_quick_loop_agrees_with_the_careful_one() {
        let (mut random, mut quick_ones) = (fastrand::Rng::with_seed(6), 0);
        let special = [0.0, -0.0, 1e-60, 256.0, 255.9, -9999.0, 1e20, 1e39, -1e300, f64::INFINITY, f64::NAN];
        for _ in 0..3000 {
            let mut some =
                |most: usize| (0..random.usize(..=most)).map(|_| special[random.usize(..11)]).collect::<Vec<_>>();
            let (marks, odd) = (some(4), some(3));
            let rounding = rounding("<f8", 4, random.u8(..=23), &marks);
            let mut values: Vec<f64> = (0..random.usize(..70)).map(|_| 1000.0 + random.f64()).chain(odd).collect();
            random.shuffle(&mut values);
            let old: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            let (mut quick, mut careful) = (vec![0; values.len()], vec![0; values.len()]);
            let fits = rounding.round_carefully::<u64, u32>(&old, &mut careful).is_ok();
            if rounding.round_quickly::<u64, u32>(&old, &mut quick) {
                assert!(fits && quick == careful, "{rounding} {values:?}");
                quick_ones += 1;
            }
        }
        assert!(quick_ones > 1500, "{quick_ones}");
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
