//! How an array is stored, in terms that are the same for both formats.

use serde_json::{Value, json};

use super::codec::{Chain, Codec};
use super::data_type::{DataType, Kind};
use super::encoding::Encoding;
use super::filters::pack_exactly;
use super::format::ZarrFormat;
use super::keys::Keys;
use super::nested::WholeShard;
use super::registry::{self, Config};
use super::registry_steps::Chunk;
use super::shards::{SHARDING, Shards};
use super::steps::{Flow, Role, Section, Step, name_and_config};
use super::{fill, limits};
use crate::json::{Object, Raw, excerpt};

/// Those of an array's document, without its attributes.
pub const V3_FIELDS: [&str; 10] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "dimension_names",
    "storage_transformers",
];

#[derive(Debug, Clone)]
pub struct Storage {
    pub shape: Vec<u64>,
    pub chunks: Vec<u64>,
    pub order: Vec<usize>,
    /// The type of the values, in the byte order of a decoded chunk.
    pub data_type: DataType,
    /// The type that the filters turn them into.
    pub stored_type: DataType,
    pub fill: Vec<u8>,
    pub has_fill: bool,
    pub keys: Keys,
    pub shards: Option<Shards>,
    /// The steps that code one chunk, in the order of encoding.
    pub steps: Vec<Step>,
    /// What decodes a chunk that is itself a shard. `steps` then serve only the target.
    whole_shard: Option<Vec<Codec>>,
}

impl Storage {
    /// From the fields of `.zarray` or `zarr.json`, whose `shape` and `object` shape have been checked.
    pub fn parse(fields: &Object, format: ZarrFormat, shape: &[u64], object: &[u64]) -> Result<Self, String> {
        let storage = match format {
            ZarrFormat::V2 => Self::from_v2(fields, shape, object),
            ZarrFormat::V3 => Self::from_v3(fields, shape, object),
        }?;
        let item = storage.data_type.size.max(storage.stored_type.size);
        limits::check_extent(shape, object, item)?;
        limits::check_chunk(&storage.chunks, item)?;
        Ok(storage)
    }

    fn new(shape: &[u64], chunks: &[u64], data_type: DataType, fill: &Value, keys: Keys) -> Result<Self, String> {
        Ok(Self {
            shape: shape.to_vec(),
            chunks: chunks.to_vec(),
            order: (0..shape.len()).collect(),
            fill: if fill.is_null() { fill::default(&data_type) } else { fill::parse(fill, &data_type)? },
            // Versions of zarr-python read a string array's numeric fill value differently.
            has_fill: !fill.is_null() && (data_type.size > 0 || !fill.is_number()),
            stored_type: data_type.clone(),
            data_type,
            keys,
            shards: None,
            steps: Vec::new(),
            whole_shard: None,
        })
    }

    fn from_v2(fields: &Object, shape: &[u64], chunks: &[u64]) -> Result<Self, String> {
        let mut codecs: Vec<Raw> = fields.optional("filters")?.unwrap_or_default();
        codecs.extend(fields.optional::<Raw>("compressor")?);
        check_count(&codecs)?;
        let first = codecs.first().map(|codec| name_and_config(codec, ZarrFormat::V2)).transpose()?;
        let dtype: Value = fields.field("dtype")?;
        let data_type = match first.as_ref().map(|(name, _)| name.as_str()) {
            Some("vlen-utf8") => DataType::variable(Kind::Text),
            Some("vlen-bytes" | "vlen-array") => DataType::variable(Kind::Blob),
            Some(name) if dtype == "|O" => {
                return Err(format!("its object codec '{}' is not supported", excerpt(name)));
            }
            _ => DataType::from_v2(&dtype)?,
        };
        let keys = Keys::V2.with_separator(&fields.optional("dimension_separator")?.unwrap_or_default())?;
        let mut storage =
            Self::new(shape, chunks, data_type, &fields.optional("fill_value")?.unwrap_or_default(), keys)?;
        match fields.optional::<String>("order")?.as_deref() {
            None | Some("C") => {}
            Some("F") => storage.order.reverse(),
            Some(other) => return Err(format!("its order '{}' is neither C nor F", excerpt(other))),
        }
        let data_type = storage.data_type.clone();
        let mut flow = Flow { format: ZarrFormat::V2, data_type, big_endian: None, serialised: false };
        let mut codecs = codecs.into_iter().peekable();
        while let Some(written) = codecs.next() {
            let steps = match Step::parse(&written, &mut flow)? {
                Some(step) => vec![step],
                None => storage.chunk().steps_from_registry(written, &mut codecs, &mut flow)?,
            };
            storage.steps.extend(steps);
        }
        storage.stored_type = flow.data_type;
        Ok(storage)
    }

    fn from_v3(fields: &Object, shape: &[u64], object: &[u64]) -> Result<Self, String> {
        check_extensions(fields)?;
        let data_type = DataType::from_v3(&fields.field("data_type")?)?;
        let keys = Keys::from_v3(&fields.optional("chunk_key_encoding")?.unwrap_or(json!("default")))?;
        let mut storage =
            Self::new(shape, object, data_type, &fields.optional("fill_value")?.unwrap_or_default(), keys)?;
        let mut codecs: Vec<Raw> = fields.field("codecs")?;
        if let [only] = codecs.as_slice()
            && name_and_config(only, ZarrFormat::V3)?.0 == SHARDING
        {
            let shards;
            (shards, storage.chunks, codecs) = sharding(only, object)?;
            storage.shards = Some(shards);
        }
        storage.with_v3_codecs(codecs, 1)
    }

    /// Adds the codecs of one chunk to a little-endian storage that has none yet.
    fn with_v3_codecs(mut self, codecs: Vec<Raw>, depth: usize) -> Result<Self, String> {
        check_count(&codecs)?;
        let named: Vec<_> =
            codecs.iter().map(|codec| name_and_config(codec, ZarrFormat::V3)).collect::<Result<_, _>>()?;
        let is_bytes = |name: &str| matches!(name, "bytes" | "endian");
        let big_endian =
            named.iter().any(|(name, config)| is_bytes(name) && config.get("endian") == Some(&json!("big")));
        let has_bytes = named.iter().any(|(name, _)| is_bytes(name));
        if big_endian {
            self.make_big_endian()?;
        }

        let data_type = self.data_type.clone();
        let mut flow = Flow { format: ZarrFormat::V3, data_type, big_endian: Some(big_endian), serialised: false };
        let mut codecs = codecs.into_iter().peekable();
        while let Some(written) = codecs.next() {
            let ((name, config), serialised) = (name_and_config(&written, ZarrFormat::V3)?, flow.serialised);
            let own = match name.as_str() {
                SHARDING if !serialised => {
                    self.add_whole_shard(&written, depth)?;
                    (flow.data_type, flow.serialised) = (self.stored_type.clone(), true);
                    continue;
                }
                "transpose" => {
                    self.transpose(&config)?;
                    Some(Step::layout("transpose", written.clone()))
                }
                name if is_bytes(name) && self.data_type.size > 0 => {
                    flow.serialised = true;
                    Some(Step::layout("bytes", written.clone()))
                }
                // In place of `bytes` it is the extension of that name, and not numcodecs' filter.
                "packbits" if !has_bytes => None,
                _ => Step::parse(&written, &mut flow)?,
            };
            let steps = match own {
                Some(step) => vec![step],
                None => self.chunk().steps_from_registry(written, &mut codecs, &mut flow)?,
            };
            if steps.iter().any(|step| serialised != (step.section() == Section::Bytes)) {
                return Err(format!("its codec '{}' is out of place in the list", excerpt(&name)));
            }
            steps.into_iter().for_each(|step| self.add_step(step));
        }
        if !flow.serialised || (self.data_type.size == 0 && !self.steps.iter().any(|s| matches!(s.role, Role::Framing)))
        {
            return Err(format!("none of its codecs turns {} into bytes", self.data_type));
        }
        self.stored_type = flow.data_type;
        Ok(self)
    }

    fn add_step(&mut self, step: Step) {
        if let Some(codecs) = &mut self.whole_shard {
            codecs.extend(step.lossless().cloned());
            // A registered codec may only look like a compressor, as a cipher that pads does.
            let is_own = !matches!(step.lossless(), Some(Codec::Registered(_)));
            if is_own && step.is_compressor() && self.steps.iter().any(Step::is_compressor) {
                return;
            }
        }
        self.steps.push(step);
    }

    fn make_big_endian(&mut self) -> Result<(), String> {
        self.data_type = self.data_type.clone().with_byte_order(true);
        if let Kind::Extension(extension) = &self.data_type.kind
            && let Some(registered) = &extension.registered
        {
            return registry::big_endian_item(&self.fill, registered).map(|fill| self.fill = fill);
        }
        self.data_type.swap_big_endian_parts(&mut self.fill);
        Ok(())
    }

    /// A chunk as the steps so far leave it.
    fn chunk(&self) -> Chunk<'_> {
        let shape = self.order.iter().map(|&axis| self.chunks[axis]).collect();
        Chunk { shape, fill: &self.fill, steps: &self.steps, is_shard: self.whole_shard.is_some() }
    }

    fn transpose(&mut self, config: &Config) -> Result<(), String> {
        let rank = self.order.len();
        let permutation: Vec<usize> = match config.get("order").unwrap_or(&Value::Null) {
            order if order == "C" => (0..rank).collect(),
            order if order == "F" => (0..rank).rev().collect(),
            order => serde_json::from_value(order.clone()).unwrap_or_default(),
        };
        if permutation.len() != rank || !(0..rank).all(|axis| permutation.contains(&axis)) {
            return Err("the order of its transpose codec does not name each axis once".to_owned());
        }
        let by_position = |step: &&Step| matches!(step.role, Role::Lossless { .. } | Role::Dropped(_));
        if let Some(step) = self.steps.iter().find(by_position).filter(|_| !permutation.is_sorted()) {
            return Err(format!("a transpose codec after '{}' is not supported", step.name));
        }
        self.order = permutation.iter().map(|&axis| self.order[axis]).collect();
        Ok(())
    }

    fn add_whole_shard(&mut self, written: &Raw, depth: usize) -> Result<(), String> {
        if depth >= limits::SHARD_DEPTH {
            return Err(format!("its shards are nested deeper than the limit of {}", limits::SHARD_DEPTH));
        }
        if self.data_type.size == 0 || self.steps.iter().any(|s| !matches!(s.role, Role::Layout | Role::Rounding(_))) {
            return Err("nested or wrapped shards are not supported with strings, or after a filter".to_owned());
        }
        let shape = self.chunk().shape;
        let (shards, chunks, codecs) = sharding(written, &shape)?;
        let order = (0..shape.len()).collect();
        let inner = Self { shape, chunks, order, shards: None, steps: Vec::new(), ..self.clone() };
        let inner = inner.with_v3_codecs(codecs, depth + 1)?;
        self.whole_shard = Some(vec![Codec::read_only(WholeShard { shards, inner: inner.values() })]);
        (self.data_type, self.stored_type, self.fill) = (inner.data_type, inner.stored_type, inner.fill);
        self.steps.extend(inner.steps);
        Ok(())
    }

    pub fn is_sharded_whole(&self) -> bool {
        self.whole_shard.is_some()
    }

    /// The encoding whose decoded items are values of `data_type`.
    pub fn values(&self) -> Encoding {
        let codecs = self.whole_shard.clone().unwrap_or_else(|| self.steps.iter().filter_map(decoder).collect());
        Encoding {
            shape: self.shape.clone(),
            chunks: self.chunks.clone(),
            order: self.order.clone(),
            item: self.data_type.item(),
            fill: self.fill.clone(),
            has_fill: self.has_fill,
            codecs: Chain::new(codecs),
            shards: self.shards.clone(),
            keys: self.keys,
        }
    }

    /// The encoding whose decoded items are still packed, and their type. Absent chunks rule it out when no
    /// packed item reads as the fill value, so it then takes an array that is `complete`.
    pub fn packed(&self, complete: bool) -> Option<(Encoding, DataType)> {
        let last = self.steps.iter().rposition(|step| matches!(step.role, Role::Packing(..)))?;
        let mut packings = Vec::new();
        for step in &self.steps[..=last] {
            match &step.role {
                Role::Packing(packing, _) => packings.push(packing),
                Role::Layout | Role::Rounding(_) => {}
                _ => return None,
            }
        }
        let fill = pack_exactly(&packings, &self.fill);
        let data_type = DataType::from_numpy(&packings.last()?.stored().to_string());
        let data_type = data_type.filter(|_| self.whole_shard.is_none() && (complete || fill.is_some()))?;
        let encoding = Encoding {
            item: data_type.item(),
            has_fill: self.has_fill && fill.is_some(),
            fill: fill.unwrap_or_else(|| vec![0; data_type.size]),
            codecs: Chain::new(self.steps[last + 1..].iter().filter_map(decoder).collect()),
            ..self.values()
        };
        Some((encoding, data_type))
    }
}

fn decoder(step: &Step) -> Option<Codec> {
    match &step.role {
        Role::Layout | Role::Framing | Role::Rounding(_) => None,
        Role::Packing(packing, _) => Some(Codec::read_only(packing.clone())),
        Role::Dropped(codec) | Role::Serializer(codec) | Role::Lossless { codec, .. } => Some(codec.clone()),
    }
}

fn check_count(codecs: &[Raw]) -> Result<(), String> {
    if codecs.len() > limits::CODECS {
        return Err(format!("its {} codecs are over the limit of {}", codecs.len(), limits::CODECS));
    }
    Ok(())
}

/// A v3 array may be read only by those who know every extension that it does not mark as optional.
fn check_extensions(fields: &Object) -> Result<(), String> {
    if let Some(first) = fields.optional::<Vec<Raw>>("storage_transformers")?.unwrap_or_default().first() {
        return Err(format!("its storage transformer {} is not supported", excerpt(first.get())));
    }
    let optional =
        |name: &str| fields.object(name).is_some_and(|field| field.get("must_understand") == Some(json!(false)));
    match fields.names().find(|name| !V3_FIELDS.contains(name) && !optional(name)) {
        Some(name) => Err(format!("its extension '{}' is not supported", excerpt(name))),
        None => Ok(()),
    }
}

/// The shards that a sharding codec makes of `shape`, with the shape and the codecs of their chunks.
fn sharding(written: &Raw, shape: &[u64]) -> Result<(Shards, Vec<u64>, Vec<Raw>), String> {
    let config = Object::from_raw(written).and_then(|codec| codec.object("configuration")).unwrap_or_default();
    let chunks: Vec<u64> = config.field("chunk_shape")?;
    let mut shards = Shards::new(shape, &chunks)?;
    shards.index_at_end = match config.optional::<String>("index_location")?.as_deref() {
        None | Some("end") => true,
        Some("start") => false,
        Some(other) => return Err(format!("its shard index location '{}' is not supported", excerpt(other))),
    };
    if let Some(codecs) = config.optional::<Vec<Raw>>("index_codecs")? {
        shards.checksum = false;
        for codec in codecs {
            match name_and_config(&codec, ZarrFormat::V3)? {
                (name, config) if name == "bytes" => shards.big_endian = config.get("endian") == Some(&json!("big")),
                (name, _) if name == "crc32c" && !shards.checksum => shards.checksum = true,
                (name, _) => return Err(format!("its shard index codec '{}' is not supported", excerpt(&name))),
            }
        }
    }
    Ok((shards, chunks, config.field("codecs")?))
}

/// The codec that puts chunks into shards as [`Shards::new`] describes them.
pub fn sharding_codec(chunks: &[u64], codecs: Raw) -> Object {
    let (mut codec, mut config) = (Object::default(), Object::default());
    config.set("chunk_shape", json!(chunks));
    config.set_raw("codecs", codecs);
    config.set("index_codecs", json!([{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]));
    config.set("index_location", json!("end"));
    codec.set("name", json!(SHARDING));
    codec.set_raw("configuration", crate::json::raw(&config));
    codec
}
