//! The metadata of a whole dataset.

use std::ops::ControlFlow;

use bytes::Bytes;

use super::array::Array;
use super::format::ZarrFormat;
use super::{discover, ome};
use crate::error::Result;
use crate::grid::product;
use crate::json::Object;
use crate::store::Store;

#[derive(Debug, Clone)]
pub struct Group {
    /// Relative to the dataset; empty for its root.
    pub path: String,
    pub attributes: Object,
    /// The document, without the attributes and without consolidated metadata.
    pub(super) fields: Object,
}

#[derive(Debug, Clone)]
pub struct Dataset {
    pub format: ZarrFormat,
    /// Sorted by path.
    pub arrays: Vec<Array>,
    /// Sorted by path. There are none if the dataset is one array.
    pub groups: Vec<Group>,
    /// Files that belong to the dataset without being Zarr, by key.
    pub(super) files: Vec<(String, Bytes)>,
    /// What was found and is not part of the dataset.
    pub(super) warnings: Vec<String>,
}

impl Group {
    pub(super) fn resident_bytes(&self) -> u64 {
        self.fields.resident_bytes() + self.attributes.resident_bytes() + (size_of::<Self>() + self.path.len()) as u64
    }
}

impl Dataset {
    pub(super) fn new(format: ZarrFormat) -> Self {
        Self { format, arrays: Vec::new(), groups: Vec::new(), files: Vec::new(), warnings: Vec::new() }
    }

    /// Reads the metadata of the array or group at the store's root. It is refused unless it fits in `memory`
    /// together with the target's metadata that will be made from it.
    pub async fn open(store: &Store, memory: u64) -> Result<Self> {
        let mut dataset = discover::discover(store, memory).await?;
        dataset.arrays.shrink_to_fit();
        dataset.arrays.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        dataset.groups.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        dataset.files.sort();
        dataset.groups.iter().for_each(|group| ome::name_axes(group, &mut dataset.arrays));
        for array in &mut dataset.arrays {
            if array.packing_needs_every_chunk() && has_every_chunk(store, array).await? {
                array.set_complete();
            }
        }
        Ok(dataset)
    }

    pub fn resident_bytes(&self) -> u64 {
        let files = self.files.iter().map(|(_, bytes)| bytes.len() as u64);
        self.arrays
            .iter()
            .map(Array::resident_bytes)
            .chain(self.groups.iter().map(Group::resident_bytes))
            .chain(files)
            .sum()
    }

    /// Whether any array names its dimensions.
    pub(super) fn has_names(&self) -> bool {
        self.arrays.iter().any(|array| array.dims.iter().any(Option::is_some))
    }
}

async fn has_every_chunk(store: &Store, array: &Array) -> Result<bool> {
    let encoding = array.values()?;
    let mut count = 0;
    let mut visit = |entry: crate::store::Entry| {
        count += u64::from(encoding.index_of(&entry.key).is_some());
        ControlFlow::Continue(())
    };
    Ok(store.sub(&array.path).list("", &mut visit).await? && count == product(&encoding.objects()))
}
