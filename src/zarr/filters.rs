//! Filters that would change values if they were applied again, and so are only ever decoded.

use std::ops::Range;

use super::codec::Decoder;
use super::number::NumberType;

/// A filter that stores each value as another, usually a smaller one.
#[derive(Debug, Clone)]
pub enum Packing {
    Cast {
        stored: NumberType,
        value: NumberType,
    },
    Scale {
        stored: NumberType,
        value: NumberType,
        scale: f64,
        offset: f64,
    },
    /// Codes count `labels` from 1. Any other code is the empty string.
    Categories {
        stored: NumberType,
        item: usize,
        labels: Vec<Vec<u8>>,
    },
}

impl Packing {
    /// Bytes of a stored item and of a value.
    fn sizes(&self) -> (usize, usize) {
        match self {
            Self::Cast { stored, value } | Self::Scale { stored, value, .. } => (stored.size, value.size),
            Self::Categories { stored, item, .. } => (stored.size, *item),
        }
    }

    fn unpack(&self, item: &[u8], out: &mut [u8]) {
        match self {
            Self::Cast { stored, value } => stored.cast(item, *value, out),
            Self::Scale { stored, value, scale, offset } => {
                let scaled = stored.round(stored.read_float(item) / stored.round(*scale));
                value.write_float(stored.round(scaled + stored.round(*offset)), out);
            }
            Self::Categories { stored, labels, .. } => {
                let label = usize::try_from(stored.read_integer(item) - 1).ok().and_then(|at| labels.get(at));
                out.fill(0);
                out.iter_mut().zip(label.into_iter().flatten()).for_each(|(out, byte)| *out = *byte);
            }
        }
    }

    /// The stored item that reads as exactly `item`, if there is one.
    pub fn pack(&self, item: &[u8]) -> Option<Vec<u8>> {
        let (stored_size, value_size) = self.sizes();
        (item.len() == value_size).then_some(())?;
        let (mut packed, mut back) = (vec![0; stored_size], vec![0; value_size]);
        match self {
            Self::Cast { stored, value } => value.cast(item, *stored, &mut packed),
            Self::Scale { stored, value, scale, offset } => {
                stored.write_float(((value.read_float(item) - offset) * scale).round_ties_even(), &mut packed);
            }
            Self::Categories { stored, labels, .. } => {
                let is_item =
                    |label: &Vec<u8>| item.strip_prefix(&label[..]).is_some_and(|rest| rest.iter().all(|&b| b == 0));
                stored.write_integer(labels.iter().position(is_item).map_or(0, |at| at as i128 + 1), &mut packed);
            }
        }
        self.unpack(&packed, &mut back);
        (back == item).then_some(packed)
    }
}

impl Decoder for Packing {
    fn name(&self) -> &'static str {
        match self {
            Self::Cast { .. } => "astype",
            Self::Scale { .. } => "fixedscaleoffset",
            Self::Categories { .. } => "categorize",
        }
    }

    fn max_encoded(&self, len: u64) -> u64 {
        let (stored, value) = self.sizes();
        (len / value as u64).saturating_mul(stored as u64)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Some(decoded) = room(encoded, decoded, self.sizes())? else { return Ok(None) };
        let (stored, value) = self.sizes();
        encoded
            .chunks_exact(stored)
            .zip(decoded.chunks_exact_mut(value))
            .for_each(|(item, out)| self.unpack(item, out));
        Ok(Some(decoded.len()))
    }
}

/// A delta filter on floats, or into another type: differences between new neighbours would round or overflow.
#[derive(Debug)]
pub struct RunningSum {
    pub stored: NumberType,
    pub value: NumberType,
}

impl Decoder for RunningSum {
    fn name(&self) -> &'static str {
        "delta"
    }

    fn max_encoded(&self, len: u64) -> u64 {
        (len / self.value.size as u64).saturating_mul(self.stored.size as u64)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Some(decoded) = room(encoded, decoded, (self.stored.size, self.value.size))? else { return Ok(None) };
        let Self { stored, value } = *self;
        let items = encoded.chunks_exact(stored.size).zip(decoded.chunks_exact_mut(value.size));
        if stored.is_float() || value.is_float() {
            // NumPy sums in the type that holds both: a float twice as wide as an integer.
            let width = |number: NumberType| if number.is_float() { number.size } else { 2 * number.size };
            let (sums, mut sum) = (NumberType::float(width(stored).max(width(value)).min(8)), -0.0);
            for (item, out) in items {
                sum = sums.round(sum + stored.read_float(item));
                value.write_float(sum, out);
            }
        } else {
            let mut sum = 0i128;
            for (item, out) in items {
                sum = sum.wrapping_add(stored.read_integer(item));
                value.write_integer(sum, out);
            }
        }
        Ok(Some(decoded.len()))
    }
}

/// Makes the big-endian fields of a structured type little-endian, as Zarr v3 stores them.
#[derive(Debug)]
pub struct SwapFields {
    pub item: usize,
    pub parts: Vec<(Range<usize>, usize)>,
}

impl SwapFields {
    pub fn swap(&self, items: &mut [u8]) {
        for item in items.chunks_exact_mut(self.item) {
            for (part, word) in &self.parts {
                item[part.clone()].chunks_mut(*word).for_each(<[u8]>::reverse);
            }
        }
    }
}

impl Decoder for SwapFields {
    fn name(&self) -> &'static str {
        "byte swap"
    }

    fn max_encoded(&self, len: u64) -> u64 {
        len
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Some(decoded) = room(encoded, decoded, (self.item, self.item))? else { return Ok(None) };
        decoded.copy_from_slice(encoded);
        self.swap(decoded);
        Ok(Some(decoded.len()))
    }
}

/// The part of `decoded` that `encoded` fills, if it fits. The sizes are those of a stored and a decoded item.
fn room<'a>(
    encoded: &[u8],
    decoded: &'a mut [u8],
    (stored, value): (usize, usize),
) -> Result<Option<&'a mut [u8]>, String> {
    if !encoded.len().is_multiple_of(stored) {
        return Err(format!("{} bytes are no whole number of items", encoded.len()));
    }
    Ok(decoded.get_mut(..(encoded.len() / stored).saturating_mul(value)))
}
