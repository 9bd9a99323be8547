//! A small file for each multipart upload that an attempt has opened since it last stored its own file.
//!
//! An upload must be on record before its first part, and a store may take only one write a second to that file.

use super::files::{read_json, write_json};
use crate::error::Result;
use crate::key;
use crate::store::Store;

/// The key and the id of an upload.
pub type Upload = (String, String);

#[derive(Clone)]
pub struct UploadNotes {
    ledger: Store,
    folder: String,
}

impl UploadNotes {
    pub fn new(ledger: &Store, folder: String) -> Self {
        Self { ledger: ledger.clone(), folder }
    }

    fn key(&self, number: u64) -> String {
        key::join(&self.folder, &format!("{number}.json"))
    }

    pub async fn put(&self, number: u64, upload: &Upload) -> Result<()> {
        write_json(&self.ledger, &self.key(number), upload).await
    }

    pub async fn remove(&self, numbers: &[u64]) -> Result<()> {
        self.ledger.delete(numbers.iter().map(|&number| self.key(number)).collect()).await
    }

    /// Aborts the uploads of all notes, which are to `store`, and removes the notes.
    pub async fn abort_all(&self, store: &Store) -> Result<()> {
        let names = self.ledger.children(&self.folder).await?.files;
        let keys: Vec<String> = names.iter().map(|name| key::join(&self.folder, name)).collect();
        for key in &keys {
            store.abort_uploads(read_json::<Upload>(&self.ledger, key).await?.flatten()).await;
        }
        self.ledger.delete(keys).await
    }
}
