//! The steps for codecs that this crate does not run itself, and zarrs's registry supplies.

use std::num::NonZeroU64;
use std::sync::Arc;

use serde_json::json;
use zarrs::array::codec::BytesCodec;
use zarrs::array::{
    ArrayBytes, ArrayToBytesCodecTraits, BytesRepresentation, Codec as ZarrsCodec, CodecChain, FillValue,
};

use super::codec::{Codec, Decoder, Registered};
use super::data_type::{DataType, Kind};
use super::format::ZarrFormat;
use super::registry::{self, Config, unusable};
use super::shards::SHARDING;
use super::steps::{Flow, Role, Step, name_and_config};
use crate::grid::product;
use crate::json::{Raw, excerpt, raw};

/// The rest of a list of codecs.
pub type Following = std::iter::Peekable<std::vec::IntoIter<Raw>>;

/// A chunk on its way to a codec.
pub struct Chunk<'a> {
    /// In the order in which its axes are stored.
    pub shape: Vec<u64>,
    pub fill: &'a [u8],
    /// Those that it has been through.
    pub steps: &'a [Step],
    /// Whether it has become a shard.
    pub is_shard: bool,
}

impl Chunk<'_> {
    /// The steps for the codec `written`. One that works on items may change their shape and type, so it takes those
    /// of `following` along, up to the one that makes bytes.
    pub fn steps_from_registry(
        &self,
        written: Raw,
        following: &mut Following,
        flow: &mut Flow,
    ) -> Result<Vec<Step>, String> {
        let (name, config) = name_and_config(&written, flow.format)?;
        let first = registry::codec(&name, &config, flow.format)?;
        let was_serialised = std::mem::replace(&mut flow.serialised, true);
        if let ZarrsCodec::BytesToBytes(codec) = first {
            let input_len = self.exact_len(&flow.data_type);
            let codec = Codec::Registered(Arc::new(Registered { name: name.clone(), config, codec, input_len }));
            return Ok(vec![Step { name, written, role: Role::Lossless { codec, width: 1, typed: true } }]);
        }
        if was_serialised {
            return Err(format!("its codec '{}' is out of place in the list", excerpt(&name)));
        }
        let decoder = self.decoder(&name, first, following, flow)?;
        let mut steps = vec![Step { name, written, role: Role::Serializer(Codec::read_only(decoder)) }];
        // The target needs some way to store items of variable length.
        steps.extend(framing(&flow.data_type).map(|name| Step {
            name: name.to_owned(),
            written: raw(&json!({"name": name})),
            role: Role::Framing,
        }));
        Ok(steps)
    }

    /// Its length in bytes, if that does not depend on its values.
    fn exact_len(&self, data_type: &DataType) -> Option<u64> {
        let item = data_type.item().filter(|_| !self.is_shard)?;
        self.steps.iter().try_fold(product(&self.shape).checked_mul(item as u64)?, |len, step| match &step.role {
            Role::Lossless { codec, .. } | Role::Serializer(codec) => codec.exact_encoded(len),
            _ => Some(len),
        })
    }

    fn decoder(
        &self,
        name: &str,
        first: ZarrsCodec,
        following: &mut Following,
        flow: &Flow,
    ) -> Result<ItemCodecs, String> {
        let data_type =
            flow.data_type.to_zarrs().ok_or_else(|| unusable(name, format!("it does not take {}", flow.data_type)))?;
        let plain = plain_serializer(&flow.data_type)?;
        let is_filtered = self.steps.iter().any(|step| !matches!(step.role, Role::Layout | Role::Rounding(_)));

        let (mut filters, mut next) = (Vec::new(), first);
        let serializer = loop {
            match next {
                ZarrsCodec::ArrayToArray(filter) => filters.push(filter),
                ZarrsCodec::ArrayToBytes(serializer) => break serializer,
                ZarrsCodec::BytesToBytes(_) => {
                    return Err(unusable(name, "no codec after it turns its items into bytes"));
                }
            }
            // In v2 the last filter's items become bytes by themselves.
            let written = following.next_if(|written| flow.format == ZarrFormat::V3 || takes_items_in_v2(written));
            next = match written.map(|written| name_and_config(&written, flow.format)).transpose()? {
                // A shard's absent chunks need the fill value, which is not known once a filter has changed it.
                Some((follower, _)) if follower == SHARDING && is_filtered => {
                    return Err(unusable(name, "it lies between a filter and shards"));
                }
                Some((follower, config)) => registry::codec(&follower, &config, flow.format).map_err(|_| {
                    unusable(name, format!("'{}' cannot follow it. {}", excerpt(&follower), registry::FEWER_CODECS))
                })?,
                None => ZarrsCodec::ArrayToBytes(plain.clone()),
            };
        };
        let chain = CodecChain::new(filters, serializer, Vec::new());

        let shape: Vec<NonZeroU64> = self.shape.iter().filter_map(|&length| NonZeroU64::new(length)).collect();
        let fill = FillValue::new(self.native_fill(&flow.data_type));
        let stored = registry::call(|| chain.encoded_representation(&shape, &data_type, &fill));
        let stored = stored.map_err(|problem| unusable(name, problem))?;
        Ok(ItemCodecs { name: name.to_owned(), chain, plain, shape, data_type, fill, stored })
    }

    /// After a filter that changed the type, any item will do.
    fn native_fill(&self, data_type: &DataType) -> Vec<u8> {
        let mut fill = self.fill.to_vec();
        if let Some(item) = data_type.item() {
            fill.resize(item, 0);
        }
        data_type.swap_big_endian_parts(&mut fill);
        fill
    }
}

fn takes_items_in_v2(written: &Raw) -> bool {
    let found = name_and_config(written, ZarrFormat::V2)
        .and_then(|(name, config)| registry::codec(&name, &config, ZarrFormat::V2));
    matches!(found, Ok(ZarrsCodec::ArrayToArray(_) | ZarrsCodec::ArrayToBytes(_)))
}

/// The codec that frames items of this type, if they vary in length.
fn framing(data_type: &DataType) -> Option<&'static str> {
    match data_type.kind {
        Kind::Text => Some("vlen-utf8"),
        Kind::Blob => Some("vlen-bytes"),
        _ => None,
    }
}

/// What turns zarrs's items into a decoded chunk as the engine holds it.
fn plain_serializer(data_type: &DataType) -> Result<Arc<dyn ArrayToBytesCodecTraits>, String> {
    match framing(data_type).map(|name| registry::codec(name, &Config::new(), ZarrFormat::V3)).transpose()? {
        Some(ZarrsCodec::ArrayToBytes(framing)) => Ok(framing),
        _ => Ok(Arc::new(if data_type.big_endian { BytesCodec::big() } else { BytesCodec::little() })),
    }
}

/// Codecs of zarrs that together turn a chunk's items into bytes.
#[derive(Debug)]
struct ItemCodecs {
    /// Of the first.
    name: String,
    chain: CodecChain,
    plain: Arc<dyn ArrayToBytesCodecTraits>,
    shape: Vec<NonZeroU64>,
    data_type: zarrs::array::DataType,
    fill: FillValue,
    stored: BytesRepresentation,
}

impl Decoder for ItemCodecs {
    fn name(&self) -> &str {
        &self.name
    }

    fn max_encoded(&self, len: u64) -> u64 {
        registry::max_encoded(self.stored, len)
    }

    fn workspace(&self, len: u64) -> u64 {
        registry::workspace(self.max_encoded(len).max(len))
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<Option<usize>, String> {
        let Self { chain, plain, shape, data_type, fill, .. } = self;
        if let BytesRepresentation::FixedSize(len) = self.stored
            && len != encoded.len() as u64
        {
            return Err(format!("it has {} bytes, not {len}", encoded.len()));
        }
        let items: ArrayBytes =
            registry::call(|| chain.decode(encoded.into(), shape, data_type, fill, registry::options()))?;
        let bytes = registry::call(|| plain.encode(items, shape, data_type, fill, registry::options()))?;
        let Some(room) = decoded.get_mut(..bytes.len()) else { return Ok(None) };
        room.copy_from_slice(&bytes);
        Ok(Some(bytes.len()))
    }
}
