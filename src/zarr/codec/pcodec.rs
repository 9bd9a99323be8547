//! Pcodec, which compresses numbers. zarrs encodes. Decoding goes to `pco` itself, which can stop at a buffer's end.

use std::num::NonZeroU64;

use half::f16;
use pco::data_types::Number;
use pco::standalone::{DecompressorItem, FileDecompressor};
use serde_json::{Map, Value};
use zarrs::array::codec::{PcodecCodec, PcodecCodecConfiguration};
use zarrs::array::{ArrayBytes, ArrayToBytesCodecTraits, DataType, FillValue, data_type};

use super::output::{Failure, Written, copy, first};
use super::settings::Settings;
use crate::zarr::number::{Class, NumberType};
use crate::zarr::registry;

type Decoder = fn(&[u8], &mut [u8]) -> Written;

#[derive(Debug, Clone, PartialEq)]
pub struct Pcodec {
    number: NumberType,
    /// Numbers in a page.
    page: u64,
    /// As the source wrote it.
    config: Map<String, Value>,
}

impl Pcodec {
    pub(super) fn parse(settings: Settings, dtype: &str) -> Result<Self, String> {
        let number = NumberType::parse(dtype).filter(|&number| implementation(number).is_some());
        let number = number.ok_or_else(|| format!("it takes little-endian numbers of 2, 4 or 8 bytes, not {dtype}"))?;
        let page = settings.integer("equal_pages_up_to", 1..=1 << 24, pco::DEFAULT_MAX_PAGE_N as i64)? as u64;
        let mut config = settings.0.clone();
        config.shift_remove("id");
        Ok(Self { number, page, config })
    }

    pub(super) fn config(&self) -> Value {
        self.config.clone().into()
    }

    pub(super) fn max_overhead(&self, len: u64) -> u64 {
        (len / self.number.size as u64 / self.page.min(pco::DEFAULT_MAX_PAGE_N as u64) + 2).saturating_mul(512)
    }

    /// A window of earlier numbers for each of two latent variables, and the tables.
    pub(super) fn decode_workspace(&self, len: u64) -> u64 {
        len.saturating_mul(2).saturating_add(4 << 20)
    }

    /// A copy of the input, a growing output, and the statistics of one page.
    pub(super) fn encode_workspace(&self, len: u64) -> u64 {
        let page = (len / self.number.size as u64).min(self.page.max(pco::DEFAULT_MAX_PAGE_N as u64));
        len.saturating_add(self.max_overhead(len)).saturating_mul(3).saturating_add(page * 96 + (4 << 20))
    }

    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        self.implementation()?.1(input, output)
    }

    pub(super) fn encode(&self, input: &[u8], output: &mut [u8]) -> Written {
        if !input.len().is_multiple_of(self.number.size) {
            return Err(Failure::invalid("it is not a whole count of numbers"));
        }
        // The settings only tune the encoder, so those that zarrs does not know give way to its defaults.
        let config: PcodecCodecConfiguration = serde_json::from_value(self.config()).unwrap_or_default();
        let codec = PcodecCodec::new_with_configuration(&config).map_err(Failure::invalid)?;
        let shape = [NonZeroU64::new((input.len() / self.number.size) as u64).unwrap_or(NonZeroU64::MIN)];
        let (data_type, fill) = (self.implementation()?.0, FillValue::new(vec![0; self.number.size]));
        let encoded = codec.encode(ArrayBytes::new_flen(input), &shape, &data_type, &fill, registry::options());
        copy(&encoded.map_err(Failure::invalid)?, output)
    }

    fn implementation(&self) -> Result<(DataType, Decoder), Failure> {
        implementation(self.number).ok_or_else(|| Failure::invalid("its number type is not supported"))
    }
}

fn implementation(number: NumberType) -> Option<(DataType, Decoder)> {
    Some(match (number.class, number.size) {
        _ if number.big_endian => return None,
        (Class::Unsigned, 2) => (data_type::uint16(), |from, to| decode(from, to, u16::to_le_bytes)),
        (Class::Unsigned, 4) => (data_type::uint32(), |from, to| decode(from, to, u32::to_le_bytes)),
        (Class::Unsigned, 8) => (data_type::uint64(), |from, to| decode(from, to, u64::to_le_bytes)),
        (Class::Signed, 2) => (data_type::int16(), |from, to| decode(from, to, i16::to_le_bytes)),
        (Class::Signed, 4) => (data_type::int32(), |from, to| decode(from, to, i32::to_le_bytes)),
        (Class::Signed, 8) => (data_type::int64(), |from, to| decode(from, to, i64::to_le_bytes)),
        (Class::Float, 2) => (data_type::float16(), |from, to| decode(from, to, f16::to_le_bytes)),
        (Class::Float, 4) => (data_type::float32(), |from, to| decode(from, to, f32::to_le_bytes)),
        (Class::Float, 8) => (data_type::float64(), |from, to| decode(from, to, f64::to_le_bytes)),
        _ => return None,
    })
}

fn decode<T: Number, const N: usize>(input: &[u8], output: &mut [u8], to_bytes: impl Fn(T) -> [u8; N]) -> Written {
    let (file, mut rest) = FileDecompressor::new(input).map_err(Failure::invalid)?;
    let (mut batch, mut done) = ([T::default(); 4 * pco::FULL_BATCH_N], 0);
    while let DecompressorItem::Chunk(mut page) = file.chunk_decompressor(rest).map_err(Failure::invalid)? {
        let items = first(&mut output[done..], page.n() * N)?.as_chunks_mut().0;
        for items in items.chunks_mut(batch.len()) {
            if page.read(&mut batch).map_err(Failure::invalid)?.n_processed != items.len() {
                return Err(Failure::truncated());
            }
            items.iter_mut().zip(&batch).for_each(|(item, &number)| *item = to_bytes(number));
        }
        done += page.n() * N;
        rest = page.into_src();
    }
    Ok(done)
}
