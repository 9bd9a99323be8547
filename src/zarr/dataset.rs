//! The metadata of a whole dataset.

use bytes::Bytes;
use serde_json::json;

use super::array::Array;
use super::attachments::{Attachment, LeftOut};
use super::format::ZarrFormat;
use crate::json::Object;

#[derive(Debug, Clone)]
pub struct Group {
    /// Relative to the dataset; empty for its root.
    pub path: String,
    pub attributes: Object,
    /// The document, without the attributes and without consolidated metadata.
    pub(super) fields: Object,
    /// Whether it was found with consolidated metadata.
    pub(super) is_consolidated: bool,
}

#[derive(Debug, Clone)]
pub struct Dataset {
    pub format: ZarrFormat,
    /// Sorted by path.
    pub arrays: Vec<Array>,
    /// Sorted by path. There are none if the dataset is one array.
    pub groups: Vec<Group>,
    /// Documents that are not Zarr's, by key: OME's XML, unless it is large.
    pub files: Vec<(String, Bytes)>,
    /// Sorted by key.
    pub attachments: Vec<Attachment>,
    pub left_out: Vec<LeftOut>,
    /// The least memory with which it opens.
    pub opening_bytes: u64,
    pub warnings: Vec<String>,
}

impl Group {
    pub fn new(path: String, attributes: Object, format: ZarrFormat) -> Self {
        let mut fields = Object::default();
        fields.set("zarr_format", json!(format));
        if format == ZarrFormat::V3 {
            fields.set("node_type", json!("group"));
        }
        Self { path, attributes, fields, is_consolidated: false }
    }

    pub fn resident_bytes(&self) -> u64 {
        self.fields.resident_bytes() + self.attributes.resident_bytes() + (size_of::<Self>() + self.path.len()) as u64
    }
}

impl Dataset {
    pub fn new(format: ZarrFormat) -> Self {
        Self {
            format,
            arrays: Vec::new(),
            groups: Vec::new(),
            files: Vec::new(),
            attachments: Vec::new(),
            left_out: Vec::new(),
            opening_bytes: 0,
            warnings: Vec::new(),
        }
    }

    pub fn resident_bytes(&self) -> u64 {
        let files = self.files.iter().map(|(_, bytes)| bytes.len() as u64);
        self.arrays
            .iter()
            .map(Array::resident_bytes)
            .chain(self.groups.iter().map(Group::resident_bytes))
            .chain(files)
            .chain(self.attachments.iter().map(Attachment::resident_bytes))
            .chain(self.left_out.iter().map(LeftOut::resident_bytes))
            .sum()
    }

    pub fn array(&self, path: &str) -> Option<&Array> {
        self.arrays.binary_search_by(|array| array.path.as_str().cmp(path)).ok().map(|at| &self.arrays[at])
    }

    pub fn group(&self, path: &str) -> Option<&Group> {
        self.groups.binary_search_by(|group| group.path.as_str().cmp(path)).ok().map(|at| &self.groups[at])
    }

    /// With those on what is left out.
    pub fn all_warnings(&self) -> Vec<String> {
        [self.warnings.clone(), LeftOut::warnings(&self.left_out)].concat()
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
