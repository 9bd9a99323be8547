//! What a target store holds when it is complete, so that it can be checked and published without the source.

use serde::{Deserialize, Serialize};

use crate::zarr::{Keys, Target};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub arrays: Vec<ObjectGrid>,
    pub documents: Vec<Document>,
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
    pub text: String,
}

impl ObjectGrid {
    pub fn index_of(&self, key: &str) -> Option<Vec<u64>> {
        self.keys.index(key, self.grid.len()).filter(|index| index.iter().zip(&self.grid).all(|(i, count)| i < count))
    }
}

impl Manifest {
    pub fn new(target: &Target) -> Self {
        let arrays = target.transfers.iter().map(|transfer| ObjectGrid {
            path: transfer.path.clone(),
            grid: transfer.target.objects(),
            keys: transfer.target.keys,
        });
        let mut documents: Vec<Document> = (target.documents.iter())
            .map(|document| Document {
                key: document.key.clone(),
                level: document.level,
                text: String::from_utf8_lossy(&document.bytes).into_owned(),
            })
            .collect();
        documents.sort_by_key(|document| document.level);
        Self { arrays: arrays.collect(), documents }
    }

    /// The documents in groups that may be written at once, in the order of publishing.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = &[Document]> {
        self.documents.chunk_by(|a, b| a.level == b.level)
    }

    pub fn text_bytes(&self) -> u64 {
        self.documents.iter().map(|document| (document.key.len() + document.text.len()) as u64).sum()
    }
}
