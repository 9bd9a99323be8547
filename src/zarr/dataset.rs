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
    pub files: Vec<(String, Bytes)>,
    /// The least memory with which it opens.
    pub opening_bytes: u64,
    /// What was found and is not part of the dataset.
    pub(super) warnings: Vec<String>,
}

impl Group {
    pub fn resident_bytes(&self) -> u64 {
        self.fields.resident_bytes() + self.attributes.resident_bytes() + (size_of::<Self>() + self.path.len()) as u64
    }
}

impl Dataset {
    pub(super) fn new(format: ZarrFormat) -> Self {
        Self {
            format,
            arrays: Vec::new(),
            groups: Vec::new(),
            files: Vec::new(),
            opening_bytes: 0,
            warnings: Vec::new(),
        }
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

    /// The length of the documents and files that go with these arrays, as they would be written.
    pub fn written_len<'a>(&self, arrays: impl Iterator<Item = &'a Array>) -> u64 {
        let arrays = arrays.map(|array| array.fields.written_len() + array.attributes.written_len());
        let groups = self.groups.iter().map(|group| group.fields.written_len() + group.attributes.written_len());
        arrays.chain(groups).chain(self.files.iter().map(|(_, bytes)| bytes.len() as u64)).sum()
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
    Ok(store.sub(&array.path).try_list("", &mut visit).await? && count == product(&encoding.objects()))
}
