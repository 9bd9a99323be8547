//! An array of a dataset.

use std::sync::Arc;

use serde_json::Value;

use super::data_type::DataType;
use super::dimensions::dimension_names;
use super::encoding::Encoding;
use super::format::ZarrFormat;
use super::limits;
use super::members::{Member, Members, Places};
use super::storage::Storage;
use crate::error::{Error, Result};
use crate::json::{Object, excerpt};
use crate::key;
use crate::store::Store;
use crate::text::tuple;

#[derive(Debug, Clone)]
pub struct Array {
    /// Relative to the dataset; empty for a dataset that is one array.
    pub path: String,
    pub format: ZarrFormat,
    pub shape: Vec<u64>,
    /// Of the inner chunks, if the array is sharded.
    pub chunks: Vec<u64>,
    /// Names from xarray, Zarr v3 or OME-Zarr.
    pub dims: Vec<Option<String>>,
    /// NumPy's type string for the values, in their stored byte order.
    pub dtype: String,
    pub attributes: Object,
    /// Its items are packed where a filter packs them. An unsupported array is an error only if it is selected.
    pub encoding: Result<Encoding>,
    /// Where its items really are, if it was joined from parts or is in a file. Its codecs then serve only the target.
    pub members: Option<Arc<Members>>,
    /// The document, without the attributes.
    pub(super) fields: Object,
    pub(super) storage: Result<Storage>,
    /// Whether every chunk is known to exist.
    pub(super) complete: bool,
    /// Whether it is a level of an OME-Zarr image.
    pub(super) in_pyramid: bool,
}

impl Array {
    /// Fails if not even the shape makes sense.
    pub(super) fn parse(path: &str, format: ZarrFormat, fields: Object, attributes: Object) -> Result<Self, String> {
        let shape: Vec<u64> = fields.field("shape")?;
        if shape.len() > limits::RANK {
            return Err(format!("its {} dimensions are over the limit of {}", shape.len(), limits::RANK));
        }
        let (object, grid_problem) = match object_shape(&fields, format)? {
            Ok(object) => (object, None),
            Err(problem) => (shape.iter().map(|&length| length.max(1)).collect(), Some(problem)),
        };
        if object.len() != shape.len() || object.iter().zip(&shape).any(|(&chunk, &length)| chunk == 0 && length > 0) {
            return Err(format!("chunks of {} do not suit the shape {}", excerpt(&tuple(&object)), tuple(&shape)));
        }
        // zarr-python gives an empty axis chunks of length 0.
        let object: Vec<u64> = object.iter().map(|&length| length.max(1)).collect();
        limits::check_extent(&shape, &object, 1)?;

        let storage = grid_problem.map_or_else(|| Storage::parse(&fields, format, &shape, &object), Err);
        let storage = storage.map_err(|problem| Error::Unsupported { array: key::shown(path).to_owned(), problem });
        let (chunks, dtype) = match &storage {
            Ok(storage) => (storage.chunks.clone(), storage.data_type.numpy()),
            Err(_) => (object, written_type(&fields)),
        };
        let dims = dimension_names(format, &fields, &attributes).filter(|names| names.len() == shape.len());
        let encoding = storage.as_ref().map_err(Error::clone);
        Ok(Self {
            path: path.to_owned(),
            format,
            dims: dims.unwrap_or_else(|| vec![None; shape.len()]),
            shape,
            chunks,
            dtype,
            attributes,
            encoding: encoding.map(|storage| storage.packed(false).map_or_else(|| storage.values(), |packed| packed.0)),
            members: None,
            fields,
            storage,
            complete: false,
            in_pyramid: false,
        })
    }

    pub(super) fn storage(&self) -> Result<&Storage> {
        self.storage.as_ref().map_err(Error::clone)
    }

    /// The encoding whose decoded items are of type `dtype`, whatever the filters.
    pub fn values(&self) -> Result<Encoding> {
        self.storage().map(Storage::values)
    }

    /// The same as the planner sees it, which for members is one grid.
    pub(super) fn grid(&self) -> Result<Encoding> {
        self.values().map(|values| match &self.members {
            Some(members) => members.grid(values),
            None => values,
        })
    }

    /// Its members, or else itself as the only one. `store` is the dataset's root.
    pub fn as_members(&self, store: &Arc<Store>) -> Result<Arc<Members>> {
        if let Some(members) = &self.members {
            return Ok(members.clone());
        }
        let (store, path, encoding) = (store.clone(), self.path.as_str().into(), Arc::new(self.values()?));
        let member = Member { part: 0, store, path, encoding, places: Places::Objects, conversion: None };
        Ok(Arc::new(Members::single(member)))
    }

    pub fn data_type(&self) -> Result<&DataType> {
        self.storage().map(|storage| &storage.data_type)
    }

    pub fn has_shuffle_of_zero(&self) -> bool {
        self.storage.iter().flat_map(|storage| &storage.steps).any(|step| step.has_zero_width(self.format))
    }

    /// Whether its items can stay packed only if no chunk is absent.
    pub(super) fn packing_needs_every_chunk(&self) -> bool {
        self.storage.as_ref().is_ok_and(|s| s.shards.is_none() && s.packed(false).is_none() && s.packed(true).is_some())
    }

    pub(super) fn set_complete(&mut self) {
        self.complete = true;
        if let Some((encoding, _)) = self.storage.as_ref().ok().and_then(|storage| storage.packed(true)) {
            self.encoding = Ok(encoding);
        }
    }

    pub fn resident_bytes(&self) -> u64 {
        // Parsed codecs and types take a few times the room of their text.
        let text = ["filters", "compressor", "codecs", "dtype", "data_type"].map(|name| self.fields.raw(name));
        let parsed = 8 * text.iter().flatten().map(|text| text.get().len()).sum::<usize>();
        let fill = self.storage.as_ref().map_or(0, |storage| 2 * storage.fill.len());
        let rest = size_of::<Self>() + self.path.len() + 160 * self.shape.len();
        self.fields.resident_bytes() + self.attributes.resident_bytes() + (parsed + fill + rest) as u64
    }
}

/// The inner error is a chunk grid that is well formed but not regular.
fn object_shape(fields: &Object, format: ZarrFormat) -> Result<Result<Vec<u64>, String>, String> {
    if format == ZarrFormat::V2 {
        return fields.field("chunks").map(Ok);
    }
    let grid = fields.object("chunk_grid").ok_or("'chunk_grid' is missing or no object")?;
    match grid.field::<String>("name")?.as_str() {
        "regular" => grid.object("configuration").unwrap_or_default().field("chunk_shape").map(Ok),
        other => Ok(Err(format!("its chunk grid '{}' is not supported", excerpt(other)))),
    }
}

fn written_type(fields: &Object) -> String {
    match fields.get("dtype").or_else(|| fields.get("data_type")).unwrap_or_default() {
        Value::String(name) => excerpt(&name),
        other => excerpt(&other.to_string()),
    }
}
