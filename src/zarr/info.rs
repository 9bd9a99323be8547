//! A description of a dataset, from its metadata alone.

use serde::Serialize;

use super::array::Array;
use super::dataset::Dataset;
use super::format::ZarrFormat;
use super::steps::Role;
use crate::error::Error;
use crate::grid::product;

/// What a dataset holds.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The version of the format. For parts that are joined, the one that a target gets by default.
    pub zarr_format: ZarrFormat,
    /// How many files or stores were joined, unless it is one Zarr dataset as it is.
    pub parts: Option<u64>,
    /// The decoded size of the arrays whose items have a fixed size.
    pub data_bytes: u64,
    /// The paths of the groups. The root's is empty.
    pub groups: Vec<String>,
    /// The arrays, by path.
    pub arrays: Vec<ArrayInfo>,
    /// What was found and is not part of the dataset.
    pub warnings: Vec<String>,
}

/// One array of an [`Info`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// Relative to the dataset; empty if the dataset is this array.
    pub path: String,
    /// The name of each dimension that has one.
    pub dims: Vec<Option<String>>,
    /// The data type, such as `float32`.
    pub dtype: String,
    /// The size of a value, unless it varies.
    pub item_bytes: Option<u64>,
    /// The length of each dimension.
    pub shape: Vec<u64>,
    /// The shape of a chunk; of an inner chunk if there are shards.
    pub chunks: Vec<u64>,
    /// The shape of a shard.
    pub shards: Option<Vec<u64>>,
    /// Filters, compressors and checksums, in the order of encoding.
    pub codecs: Vec<String>,
    /// The fill value, as JSON text.
    pub fill_value: String,
    /// The decoded size of the array.
    pub data_bytes: Option<u64>,
    /// The decoded size of a chunk.
    pub chunk_bytes: Option<u64>,
    /// How many objects it takes when none is absent.
    pub objects: u64,
    /// Why the array cannot be read, if it cannot.
    pub unsupported: Option<String>,
}

impl Info {
    pub(crate) fn of(dataset: &Dataset, parts: Option<u64>) -> Self {
        let arrays: Vec<ArrayInfo> = dataset.arrays.iter().map(ArrayInfo::of).collect();
        Self {
            zarr_format: dataset.format,
            parts,
            data_bytes: arrays.iter().filter_map(|array| array.data_bytes).fold(0, u64::saturating_add),
            groups: dataset.groups.iter().map(|group| group.path.clone()).collect(),
            arrays,
            warnings: dataset.all_warnings(),
        }
    }
}

impl ArrayInfo {
    fn of(array: &Array) -> Self {
        let storage = array.storage.as_ref().ok();
        let item_bytes = storage.and_then(|storage| storage.data_type.item()).map(|item| item as u64);
        let shards = storage.and_then(|storage| storage.shards.as_ref()).map(|shards| shards.shape.clone());
        let object = shards.as_ref().unwrap_or(&array.chunks);
        let codecs = storage.into_iter().flat_map(|storage| &storage.steps).filter_map(|step| match &step.role {
            Role::Layout if step.name == "bytes" => None,
            Role::Lossless { codec, .. } => Some(codec.to_string()),
            _ => Some(step.name.clone()),
        });
        let codecs = match &array.members {
            Some(members) => {
                members.stretches[0].member.encoding.codecs.codecs().iter().map(ToString::to_string).collect()
            }
            None => codecs.collect(),
        };
        Self {
            path: array.path.clone(),
            dims: array.dims.clone(),
            dtype: storage.map_or_else(|| array.dtype.clone(), |storage| storage.data_type.to_string()),
            item_bytes,
            shape: array.shape.clone(),
            chunks: array.chunks.clone(),
            codecs,
            fill_value: array.fields.get("fill_value").unwrap_or_default().to_string(),
            data_bytes: item_bytes.map(|item| item * product(&array.shape)),
            chunk_bytes: item_bytes.map(|item| item * product(&array.chunks)),
            objects: array.shape.iter().zip(object).map(|(length, &object)| length.div_ceil(object)).product(),
            shards,
            unsupported: array.storage.as_ref().err().map(|error| match error {
                Error::Unsupported { problem, .. } => problem.clone(),
                other => other.to_string(),
            }),
        }
    }
}
