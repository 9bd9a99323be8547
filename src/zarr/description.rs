//! Arrays that have no Zarr document of their own: those of files, and those that are joined from parts.

use std::sync::Arc;

use serde_json::{Value, json};

use super::array::Array;
use super::codec::Codec;
use super::conventions::xarray::{MASK, encode_mask};
use super::data_type::{DataType, Kind};
use super::dimensions::DIMENSIONS;
use super::fill;
use super::format::ZarrFormat;
use super::members::Members;
use crate::error::Error;
use crate::json::Object;
use crate::key;

/// An array in plain terms, which Zarr v3 can say.
pub struct Description {
    pub path: String,
    pub dims: Vec<Option<String>>,
    pub data_type: DataType,
    pub shape: Vec<u64>,
    pub chunks: Vec<u64>,
    /// From bytes to bytes.
    pub codecs: Vec<Codec>,
    /// The item that an absent chunk reads as.
    pub fill: Vec<u8>,
    /// The item that marks missing data, which is another thing.
    pub mask: Option<Vec<u8>>,
    pub attributes: Object,
}

impl Description {
    pub fn into_array(self) -> Result<Array, String> {
        let Self { data_type, mut attributes, .. } = self;
        let serializer = match data_type.kind {
            Kind::Text => json!({"name": "vlen-utf8", "configuration": {}}),
            Kind::Blob => json!({"name": "vlen-bytes", "configuration": {}}),
            _ if data_type.word() == 1 => json!({"name": "bytes"}),
            _ => {
                json!({"name": "bytes", "configuration": {"endian": if data_type.big_endian { "big" } else { "little" }}})
            }
        };
        let codecs = self.codecs.iter().map(|codec| codec.to_v3().ok_or_else(|| format!("Zarr v3 has no {codec}")));
        let codecs: Vec<Value> = std::iter::once(Ok(serializer)).chain(codecs).collect::<Result<_, _>>()?;

        let mut fields = Object::default();
        fields.set("zarr_format", json!(3));
        fields.set("node_type", json!("array"));
        fields.set("shape", json!(self.shape));
        fields.set("data_type", data_type.to_v3()?);
        fields.set("chunk_grid", json!({"name": "regular", "configuration": {"chunk_shape": self.chunks}}));
        fields.set("chunk_key_encoding", json!({"name": "default", "configuration": {"separator": "/"}}));
        fields.set("fill_value", fill::to_json(&self.fill, &data_type).unwrap_or(json!(0)));
        fields.set("codecs", json!(codecs));
        if self.dims.iter().any(Option::is_some) {
            fields.set("dimension_names", json!(self.dims));
        }

        attributes.remove(DIMENSIONS);
        match self.mask.and_then(|mask| encode_mask(&mask, &data_type)) {
            Some(mask) => attributes.set(MASK, mask),
            None => drop(attributes.remove(MASK)),
        }
        Array::parse(&self.path, ZarrFormat::V3, fields, attributes)
    }
}

impl Array {
    /// Something that a file holds, and that cannot be read.
    pub fn unreadable(path: &str, dims: Vec<Option<String>>, shape: Vec<u64>, problem: impl ToString) -> Self {
        let error = Error::Unsupported { array: key::shown(path).to_owned(), problem: problem.to_string() };
        Self {
            path: path.to_owned(),
            format: ZarrFormat::V3,
            chunks: shape.iter().map(|&length| length.max(1)).collect(),
            shape,
            dims,
            dtype: "unknown".to_owned(),
            attributes: Object::default(),
            encoding: Err(error.clone()),
            members: None,
            fields: Object::default(),
            storage: Err(error),
            complete: false,
            in_pyramid: false,
        }
    }

    /// The same array in another shape.
    pub fn reshaped(&self, shape: &[u64]) -> Result<Self, String> {
        let mut fields = self.fields.clone();
        fields.set("shape", json!(shape));
        let array = Self::parse(&self.path, self.format, fields, self.attributes.clone())?;
        Ok(Self { dims: self.dims.clone(), in_pyramid: self.in_pyramid, ..array })
    }

    pub fn with_members(self, members: Members) -> Self {
        Self { encoding: self.values(), members: Some(Arc::new(members)), ..self }
    }

    /// Its document and its attributes, from which [`Self::from_v3_text`] makes a v3 array again.
    pub fn to_text(&self) -> [Vec<u8>; 2] {
        [self.fields.to_bytes(), self.attributes.to_bytes()]
    }

    pub fn from_v3_text(path: &str, [fields, attributes]: &[Vec<u8>; 2]) -> Result<Self, String> {
        Self::parse(path, ZarrFormat::V3, Object::parse(fields, u64::MAX)?, Object::parse(attributes, u64::MAX)?)
    }
}
