//! The numcodecs filters that lose nothing: differences of integers, packed booleans and base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::output::{Failure, Written, first, same_length};
use super::settings::Settings;
use crate::zarr::data_type::DataType;
use crate::zarr::number::NumberType;

/// Each integer less the one before it, wrapping round.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Delta {
    pub(super) number: NumberType,
}

impl Delta {
    pub(super) fn parse(settings: Settings, dtype: &str) -> Result<Self, String> {
        let dtype = settings.text("dtype")?.unwrap_or(dtype);
        let stored = settings.text("astype")?.unwrap_or(dtype);
        let integer = |dtype| NumberType::of(&DataType::from_numpy(dtype).filter(DataType::is_integer)?);
        match integer(dtype) {
            Some(number) if integer(stored) == Some(number) => Ok(Self { number }),
            _ => Err(format!("only differences of integers in their own type are exact, not of {dtype} as {stored}")),
        }
    }

    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.map(input, output, |previous, difference| {
            *previous = previous.wrapping_add(difference);
            *previous
        })
    }

    pub(super) fn encode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.map(input, output, |previous, value| value.wrapping_sub(std::mem::replace(previous, value)))
    }

    fn map(&self, input: &[u8], output: &mut [u8], step: impl Fn(&mut u64, u64) -> u64) -> Written {
        let NumberType { size, big_endian, .. } = self.number;
        if !input.len().is_multiple_of(size) {
            return Err(Failure::invalid("it is not a whole count of integers"));
        }
        same_length(input, output, |from, to| match size {
            1 => map_integers::<1>(from, to, big_endian, step),
            2 => map_integers::<2>(from, to, big_endian, step),
            4 => map_integers::<4>(from, to, big_endian, step),
            _ => map_integers::<8>(from, to, big_endian, step),
        })
    }
}

/// Sums in 64 bits, whose low bytes are those of the narrower sum.
fn map_integers<const N: usize>(from: &[u8], to: &mut [u8], big_endian: bool, step: impl Fn(&mut u64, u64) -> u64) {
    let mut previous = 0;
    for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
        let mut wide = [0; 8];
        if big_endian {
            wide[8 - N..].copy_from_slice(from);
            to.copy_from_slice(&step(&mut previous, u64::from_be_bytes(wide)).to_be_bytes()[8 - N..]);
        } else {
            wide[..N].copy_from_slice(from);
            to.copy_from_slice(&step(&mut previous, u64::from_le_bytes(wide)).to_le_bytes()[..N]);
        }
    }
}

/// One byte that counts the bits of padding, then eight booleans to a byte, highest bit first.
pub fn pack_bits(input: &[u8], output: &mut [u8]) -> Written {
    let output = first(output, 1 + input.len().div_ceil(8))?;
    output[0] = (input.len().wrapping_neg() % 8) as u8;
    for (byte, booleans) in output[1..].iter_mut().zip(input.chunks(8)) {
        *byte = booleans.iter().enumerate().map(|(bit, &boolean)| u8::from(boolean != 0) << (7 - bit)).sum();
    }
    Ok(output.len())
}

pub fn unpack_bits(input: &[u8], output: &mut [u8]) -> Written {
    let (&padding, bytes) = input.split_first().ok_or_else(Failure::truncated)?;
    let len = (bytes.len() * 8).checked_sub(padding.into()).filter(|_| padding < 8);
    let output = first(output, len.ok_or_else(|| Failure::invalid("its padding is too long"))?)?;
    for (byte, booleans) in bytes.iter().zip(output.chunks_mut(8)) {
        booleans.iter_mut().enumerate().for_each(|(bit, boolean)| *boolean = byte >> (7 - bit) & 1);
    }
    Ok(output.len())
}

pub fn to_base64(input: &[u8], output: &mut [u8]) -> Written {
    STANDARD.encode_slice(input, output).map_err(|_| Failure::Overflow)
}

pub fn from_base64(input: &[u8], output: &mut [u8]) -> Written {
    STANDARD.decode_slice(input, output).map_err(|error| match error {
        base64::DecodeSliceError::OutputSliceTooSmall => Failure::Overflow,
        error => Failure::invalid(error),
    })
}
