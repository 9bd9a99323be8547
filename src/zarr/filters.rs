//! Filters that would change values if they were applied again, and so are only ever decoded.

use std::ops::Range;

use super::cast::{CastValue, ScaleOffset};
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
    ScaleOffset(ScaleOffset),
    CastValue(CastValue),
}

/// The stored item that reads as exactly `item` through `packings`, which are in the order of encoding.
pub fn pack_exactly(packings: &[&Packing], item: &[u8]) -> Option<Vec<u8>> {
    let packed = packings.iter().try_fold(item.to_vec(), |item, packing| packing.pack(&item))?;
    let back = packings.iter().try_rfold(packed.clone(), |item, packing| {
        let mut value = vec![0; packing.sizes().1];
        (item.len() == packing.sizes().0).then(|| packing.unpack(&item, &mut value))?.map(|()| value)
    });
    (back? == item).then_some(packed)
}

impl Packing {
    pub fn stored(&self) -> NumberType {
        match self {
            Self::Cast { stored, .. } | Self::Scale { stored, .. } | Self::Categories { stored, .. } => *stored,
            Self::ScaleOffset(codec) => codec.number,
            Self::CastValue(codec) => codec.stored,
        }
    }

    /// Bytes of a stored item and of a value.
    fn sizes(&self) -> (usize, usize) {
        let value = match self {
            Self::Cast { value, .. } | Self::Scale { value, .. } => value.size,
            Self::Categories { item, .. } => *item,
            Self::ScaleOffset(codec) => codec.number.size,
            Self::CastValue(codec) => codec.value.size,
        };
        (self.stored().size, value)
    }

    /// `None` if the item stands for no value.
    fn unpack(&self, item: &[u8], out: &mut [u8]) -> Option<()> {
        match self {
            Self::ScaleOffset(codec) => codec.decode(item, out)?,
            Self::CastValue(codec) => codec.decode(item, out)?,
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
        Some(())
    }

    fn pack(&self, item: &[u8]) -> Option<Vec<u8>> {
        let (stored_size, value_size) = self.sizes();
        (item.len() == value_size).then_some(())?;
        let mut packed = vec![0; stored_size];
        match self {
            Self::ScaleOffset(codec) => codec.encode(item, &mut packed)?,
            Self::CastValue(codec) => codec.encode(item, &mut packed)?,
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
        Some(packed)
    }
}

impl Decoder for Packing {
    fn name(&self) -> &'static str {
        match self {
            Self::Cast { .. } => "astype",
            Self::Scale { .. } => "fixedscaleoffset",
            Self::Categories { .. } => "categorize",
            Self::ScaleOffset(_) => "scale_offset",
            Self::CastValue(_) => "cast_value",
        }
    }

    fn max_encoded(&self, len: u64) -> u64 {
        let (stored, value) = self.sizes();
        (len / value as u64).saturating_mul(stored as u64)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Some(decoded) = room(encoded, decoded, self.sizes())? else { return Ok(None) };
        let (stored, value) = self.sizes();
        for (item, out) in encoded.chunks_exact(stored).zip(decoded.chunks_exact_mut(value)) {
            self.unpack(item, out)
                .ok_or_else(|| format!("the item {} stands for no value", self.stored().read(item)))?;
        }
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
