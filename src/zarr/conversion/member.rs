//! From a member's items to those of the array that it is a part of.

use serde::{Deserialize, Serialize};

use crate::zarr::number::{Class, NumberType};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Conversion {
    /// Reverses each run of so many bytes.
    Swap(usize),
    /// To a type that holds every value.
    Widen {
        from: NumberType,
        to: NumberType,
    },
    Unpack(Unpacking),
    /// Lengthens text of a fixed size with zeros.
    Pad {
        from: usize,
        to: usize,
    },
}

/// CF's packing, undone with the roundings that xarray makes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unpacking {
    pub from: NumberType,
    /// The stored values that become NaN.
    pub missing: Vec<f64>,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    /// Whether each step is rounded to 32 bits.
    pub is_single: bool,
    /// A little-endian float.
    pub to: NumberType,
}

impl Conversion {
    /// The size of a converted item, unless it is converted in place.
    pub fn new_item(&self) -> Option<usize> {
        match self {
            Self::Swap(_) => None,
            Self::Pad { to, .. } => Some(*to),
            Self::Widen { to, .. } | Self::Unpack(Unpacking { to, .. }) => Some(to.size),
        }
    }

    /// Returns the converted items, which are in `items` or in `room`.
    pub fn apply<'a>(&self, items: &'a mut [u8], room: &'a mut [u8]) -> &'a mut [u8] {
        match self {
            Self::Swap(word) => {
                match word {
                    2 => swap(items, |word| u16::from_be_bytes(word).to_le_bytes()),
                    4 => swap(items, |word| u32::from_be_bytes(word).to_le_bytes()),
                    8 => swap(items, |word| u64::from_be_bytes(word).to_le_bytes()),
                    _ => items.chunks_exact_mut(*word).for_each(<[u8]>::reverse),
                }
                return items;
            }
            Self::Widen { from, to } => {
                let pairs = items.chunks_exact(from.size).zip(room.chunks_exact_mut(to.size));
                pairs.for_each(|(item, out)| from.cast(item, *to, out));
            }
            Self::Pad { from, to } => {
                room.fill(0);
                items
                    .chunks_exact(*from)
                    .zip(room.chunks_exact_mut(*to))
                    .for_each(|(item, out)| out[..*from].copy_from_slice(item));
            }
            Self::Unpack(unpacking) => unpacking.apply(items, room),
        }
        room
    }

    pub fn of_items(&self, items: &[u8], item: usize) -> Vec<u8> {
        let mut room = vec![0; items.len() / item * self.new_item().unwrap_or(0)];
        self.apply(&mut items.to_vec(), &mut room).to_vec()
    }
}

fn swap<const N: usize>(items: &mut [u8], swapped: impl Fn([u8; N]) -> [u8; N]) {
    items.as_chunks_mut().0.iter_mut().for_each(|word| *word = swapped(*word));
}

impl Unpacking {
    /// The usual types get loops of their own, which are several times as quick.
    fn apply(&self, items: &[u8], out: &mut [u8]) {
        let from = self.from;
        match (from.class, from.size, from.big_endian) {
            (Class::Signed, 2, true) => {
                self.write(items.as_chunks().0.iter().map(|&at| i16::from_be_bytes(at).into()), out)
            }
            (Class::Signed, 2, false) => {
                self.write(items.as_chunks().0.iter().map(|&at| i16::from_le_bytes(at).into()), out)
            }
            (Class::Float, 4, false) => {
                self.write(items.as_chunks().0.iter().map(|&at| f32::from_le_bytes(at).into()), out)
            }
            _ => self.write(items.chunks_exact(from.size).map(|item| from.read_float(item)), out),
        }
    }

    fn write(&self, stored: impl Iterator<Item = f64>, out: &mut [u8]) {
        let values = stored.map(|stored| self.value(stored));
        if self.to.size == 4 {
            values.zip(out.as_chunks_mut().0).for_each(|(value, out)| *out = (value as f32).to_le_bytes());
        } else {
            values.zip(out.as_chunks_mut().0).for_each(|(value, out)| *out = value.to_le_bytes());
        }
    }

    fn value(&self, stored: f64) -> f64 {
        if self.missing.contains(&stored) {
            return f64::NAN;
        }
        let round = |value: f64| if self.is_single { f64::from(value as f32) } else { value };
        let scaled = self.scale.map_or(round(stored), |scale| round(round(stored) * scale));
        self.offset.map_or(scaled, |offset| round(scaled + offset))
    }
}
