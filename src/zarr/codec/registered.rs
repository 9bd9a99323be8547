//! A codec from bytes to bytes that zarrs's registry supplies.

use std::sync::Arc;

use serde_json::{Value, json};
use zarrs::array::{BytesRepresentation, BytesToBytesCodecTraits, CodecMetadataOptions};
use zarrs::plugin::ZarrVersion;

use super::output::{Failure, Written, copy};
use crate::units::MIB;
use crate::zarr::format::ZarrFormat;
use crate::zarr::registry::{self, Config};

#[derive(Debug)]
pub struct Registered {
    pub name: String,
    pub config: Config,
    pub codec: Arc<dyn BytesToBytesCodecTraits>,
    /// The length of what it encodes, if that is the same for every chunk. Some codecs cannot decode without it.
    pub input_len: Option<u64>,
}

impl PartialEq for Registered {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.config == other.config
    }
}

impl Registered {
    /// zarrs does not say, so one whose output has no fixed length is taken for a compressor.
    pub(super) fn is_compressor(&self) -> bool {
        self.exact_encoded(self.input_len.unwrap_or(MIB)).is_none()
    }

    pub(super) fn exact_encoded(&self, len: u64) -> Option<u64> {
        match self.codec.encoded_representation(&BytesRepresentation::FixedSize(len)) {
            BytesRepresentation::FixedSize(encoded) => Some(encoded),
            _ => None,
        }
    }

    pub(super) fn max_encoded(&self, len: u64) -> u64 {
        registry::max_encoded(self.codec.encoded_representation(&BytesRepresentation::FixedSize(len)), len)
    }

    pub(super) fn workspace(&self, len: u64) -> u64 {
        registry::workspace(self.max_encoded(len).max(len))
    }

    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        let bounded = BytesRepresentation::BoundedSize(output.len() as u64);
        let expected = self.input_len.map_or(bounded, BytesRepresentation::FixedSize);
        let decoded = registry::call(|| self.codec.decode(input.into(), &expected, registry::options()));
        copy(&decoded.map_err(Failure::Invalid)?, output)
    }

    pub(super) fn encode(&self, input: &[u8], output: &mut [u8]) -> Written {
        let encoded =
            registry::call(|| self.codec.encode(input.into(), registry::options())).map_err(Failure::Invalid)?;
        let room = output.len();
        copy(&encoded, output).map_err(|_| {
            Failure::invalid(format!("it gave {} bytes, and {room} is the most: choose a --compressor", encoded.len()))
        })
    }

    /// Its entry in a document of this `format`, if the registry can read that back.
    pub(super) fn entry(&self, format: ZarrFormat) -> Option<Value> {
        let version = if format == ZarrFormat::V2 { ZarrVersion::V2 } else { ZarrVersion::V3 };
        let name = self.codec.name(version)?;
        let config: Config = self.codec.configuration(version, &CodecMetadataOptions::default())?.into();
        registry::codec(&name, &config, format).ok()?;
        Some(match format {
            ZarrFormat::V2 => [("id".to_owned(), json!(name))].into_iter().chain(config).collect(),
            ZarrFormat::V3 => json!({"name": name, "configuration": config}),
        })
    }
}
