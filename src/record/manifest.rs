//! What a target store holds when it is complete, so that it can be checked and published without the source.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::key;
use crate::zarr::{self, Attachment, Keys, Transfer};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub arrays: Vec<ObjectGrid>,
    pub documents: Vec<Document>,
    /// Their keys, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
}

/// The keys that an array's objects may have.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectGrid {
    pub path: String,
    pub grid: Vec<u64>,
    keys: Keys,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub key: String,
    /// Documents are published by ascending level.
    pub level: u32,
    text: String,
    /// The bytes, in place of the text, of a file that is not UTF-8 or could be taken for a garbled one.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Document {
    fn new(zarr::Document { key, bytes, level }: zarr::Document) -> Self {
        match str::from_utf8(&bytes).ok().filter(|text| !text.contains(char::REPLACEMENT_CHARACTER)) {
            Some(text) => Self { key, level, text: text.to_owned(), base64: None },
            None => Self { key, level, text: String::new(), base64: Some(BASE64_STANDARD.encode(bytes)) },
        }
    }

    pub fn len(&self) -> u64 {
        self.base64.as_ref().unwrap_or(&self.text).len() as u64
    }

    /// Fails for a file whose bytes version 0.1.0 replaced when it recorded them.
    pub fn bytes(&self) -> Result<Bytes> {
        let bytes = match &self.base64 {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok(),
            None => (!self.text.contains(char::REPLACEMENT_CHARACTER)).then(|| self.text.clone().into_bytes()),
        };
        let problem = "the job's record holds a garbled copy: run any of the job's tasks again, which mends it";
        bytes.map(Bytes::from).ok_or_else(|| Error::metadata(&self.key, problem))
    }
}

impl ObjectGrid {
    pub fn key(&self, index: &[u64]) -> String {
        key::join(&self.path, &self.keys.key(index))
    }

    fn index_of(&self, key: &str) -> Option<Vec<u64>> {
        self.keys.index(key, self.grid.len()).filter(|index| index.iter().zip(&self.grid).all(|(i, count)| i < count))
    }
}

impl Manifest {
    pub fn new(transfers: &[Arc<Transfer>], documents: Vec<zarr::Document>, attachments: &[Attachment]) -> Self {
        let arrays = transfers.iter().map(|transfer| ObjectGrid {
            path: transfer.path.clone(),
            grid: transfer.target.objects(),
            keys: transfer.target.keys,
        });
        let mut documents: Vec<Document> = documents.into_iter().map(Document::new).collect();
        documents.sort_by_key(|document| document.level);
        Self {
            arrays: arrays.collect(),
            documents,
            attachments: attachments.iter().map(|file| file.key.clone()).collect(),
        }
    }

    pub fn attachment_at(&self, key: &str) -> Option<usize> {
        self.attachments.binary_search_by(|own| own.as_str().cmp(key)).ok()
    }

    /// The arrays are sorted by path.
    pub fn array_at(&self, path: &str) -> Option<usize> {
        self.arrays.binary_search_by(|array| array.path.as_str().cmp(path)).ok()
    }

    /// The array and the index of the object that `key` names.
    pub fn object_at(&self, key: &str) -> Option<(usize, Vec<u64>)> {
        key::splits(key).find_map(|(path, rest)| {
            let array = self.array_at(path)?;
            Some((array, self.arrays[array].index_of(rest)?))
        })
    }
}
