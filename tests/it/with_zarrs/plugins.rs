//! Codecs and a data type that a pipeline might register with zarrs.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, Once};

use rechunk::zarrs::array::codec::SqueezeCodec;
use rechunk::zarrs::array::codec::api::{
    CodecRuntimePluginV2, CodecRuntimePluginV3, PartialDecoderCapability, PartialEncoderCapability, register_codec_v2,
    register_codec_v3,
};
use rechunk::zarrs::array::data_type::api::{
    DataTypeFillValueError, DataTypeFillValueMetadataError, DataTypeRuntimePluginV3, register_data_type_v3,
};
use rechunk::zarrs::array::{
    BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecOptions, CodecTraits,
    DataType, DataTypeSize, DataTypeTraits, FillValue, FillValueMetadata, RecommendedConcurrency,
};
use rechunk::zarrs::metadata::Configuration;
use rechunk::zarrs::plugin::{ExtensionName, ZarrVersion};

/// zarrs's own `zstd` needs a second build of the C library, so it gets this one.
const ZSTD: &str = "zstd";
/// Keeps the length, as a cipher would. Its `key` is XORed into every byte.
pub const XOR: &str = "test.xor";
/// A compressor that drops closing zeros, and so cannot decode without being told the length.
pub const TRIM: &str = "test.trim";
/// Adds a byte, and states no length.
pub const PAD: &str = "test.pad";
/// Panics instead of decoding.
pub const BROKEN: &str = "test.broken";
/// zarrs's `squeeze`, as a filter of Zarr v2.
pub const SQUEEZE_V2: &str = "test.squeeze";
/// As many bytes as its configuration's `size`, all of which are the fill value's number.
pub const TUPLE: &str = "test.tuple";

pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for name in [ZSTD, XOR, TRIM, PAD, BROKEN] {
            let codec = move |config: Configuration| Ok(Codec::BytesToBytes(Arc::new(Plugin { name, config })));
            let is_named = move |other: &str| other == name;
            register_codec_v2(CodecRuntimePluginV2::new(is_named, move |entry| codec(entry.configuration().clone())));
            register_codec_v3(CodecRuntimePluginV3::new(is_named, move |entry| {
                codec(entry.configuration().cloned().unwrap_or_default())
            }));
        }
        let squeeze = |_: &_| Ok(Codec::ArrayToArray(Arc::new(SqueezeCodec::new())));
        register_codec_v2(CodecRuntimePluginV2::new(|name| name == SQUEEZE_V2, squeeze));
        register_data_type_v3(DataTypeRuntimePluginV3::new(
            |name| name == TUPLE,
            |entry| Ok(DataType::new(Plugin { name: TUPLE, config: entry.configuration().cloned().unwrap() })),
        ));
    });
}

#[derive(Debug)]
struct Plugin {
    name: &'static str,
    config: Configuration,
}

impl Plugin {
    fn number(&self, name: &str) -> usize {
        self.config[name].as_u64().unwrap() as usize
    }
}

impl ExtensionName for Plugin {
    fn name(&self, _: ZarrVersion) -> Option<Cow<'static, str>> {
        Some(self.name.into())
    }
}

impl CodecTraits for Plugin {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        Some(self.config.clone())
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl BytesToBytesCodecTraits for Plugin {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }

    fn recommended_concurrency(&self, _: &BytesRepresentation) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }

    fn encoded_representation(&self, decoded: &BytesRepresentation) -> BytesRepresentation {
        if self.name == XOR { *decoded } else { BytesRepresentation::UnboundedSize }
    }

    fn encode<'a>(&self, bytes: Cow<'a, [u8]>, _: &CodecOptions) -> Result<Cow<'a, [u8]>, CodecError> {
        Ok(match self.name {
            XOR => bytes.iter().map(|byte| byte ^ self.number("key") as u8).collect(),
            TRIM => bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1)].to_vec().into(),
            PAD => [&bytes[..], &[1]].concat().into(),
            ZSTD => {
                let mut encoded = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
                zstd_safe::compress(&mut encoded, &bytes, 1).unwrap();
                encoded.into()
            }
            _ => bytes,
        })
    }

    fn decode<'a>(
        &self,
        bytes: Cow<'a, [u8]>,
        decoded: &BytesRepresentation,
        options: &CodecOptions,
    ) -> Result<Cow<'a, [u8]>, CodecError> {
        match (self.name, *decoded) {
            (XOR, _) => self.encode(bytes, options),
            (TRIM, BytesRepresentation::FixedSize(len)) => {
                Ok([&bytes[..], &vec![0; len as usize - bytes.len()]].concat().into())
            }
            (PAD, _) => Ok(bytes[..bytes.len() - 1].to_vec().into()),
            (ZSTD, _) => {
                let len = zstd_safe::get_frame_content_size(&bytes).unwrap().unwrap();
                let mut decoded = Vec::with_capacity(len as usize);
                zstd_safe::decompress(&mut decoded, &bytes).unwrap();
                Ok(decoded.into())
            }
            _ => panic!("{} cannot decode", self.name),
        }
    }
}

impl DataTypeTraits for Plugin {
    fn configuration(&self, _: ZarrVersion) -> Configuration {
        self.config.clone()
    }

    fn size(&self) -> DataTypeSize {
        DataTypeSize::Fixed(self.number("size"))
    }

    fn fill_value(
        &self,
        value: &FillValueMetadata,
        _: ZarrVersion,
    ) -> Result<FillValue, DataTypeFillValueMetadataError> {
        Ok(FillValue::new(vec![value.as_u64().ok_or(DataTypeFillValueMetadataError)? as u8; self.number("size")]))
    }

    fn metadata_fill_value(&self, value: &FillValue) -> Result<FillValueMetadata, DataTypeFillValueError> {
        Ok(value.as_ne_bytes()[0].into())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
