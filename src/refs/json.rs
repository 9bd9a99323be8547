//! References as one JSON document, in version 1 of kerchunk's format, streamed to the store.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::joined::Joined;
use super::replace::in_the_way;
use super::rows::{Counts, FillStore, Reference, Rows};
use crate::error::Result;
use crate::grid::unravel;
use crate::store::{Store, Upload, is_json_references};
use crate::text::join;

/// 10,000 parts of this size hold more references than any reader can load.
const UPLOAD_PART: usize = 8 << 20;

/// Refuses a `name` that holds anything but references. An empty file holds nothing that could be lost.
pub async fn check_replaceable(folder: &Store, name: &str) -> Result<()> {
    let what = match folder.head(name).await? {
        _ if name == "zarr.json" => "has the name of a Zarr store's own document",
        Some(entry) if entry.size > 0 && !is_json_references(folder, name, entry.size).await? => {
            "is there already and holds no kerchunk references"
        }
        None if folder.local_path().is_some_and(|path| path.join(name).is_dir()) => "is a folder",
        _ => return Ok(()),
    };
    Err(in_the_way(folder.url(name), &format!("it {what}")))
}

/// The document appears whole or not at all.
pub async fn write(joined: &Joined, folder: &Store, name: &str, fill_store: Option<FillStore<'_>>) -> Result<Counts> {
    let mut output = Output { folder, name, pending: Vec::new(), upload: None, sent: 0 };
    let outcome = stream(joined, &mut output, fill_store).await;
    if let (Err(_), Some(upload)) = (&outcome, &output.upload) {
        // The first failure is the one to report.
        upload.abort().await.ok();
    }
    outcome
}

async fn stream(joined: &Joined, output: &mut Output<'_>, fill_store: Option<FillStore<'_>>) -> Result<Counts> {
    let documents = joined
        .documents
        .iter()
        .map(|(key, document)| format!("{}:{}", json!(key), json!(String::from_utf8_lossy(&document.to_bytes()))));
    output.push(&format!("{{\"version\":1,\"refs\":{{\n{}", join(documents, ",\n"))).await?;
    let mut counts = Counts::default();
    for array in &joined.arrays {
        let mut rows = Rows::new(joined, array, fill_store);
        let may_leave_out = rows.absence_means_fill();
        for positions in rows.batches() {
            for (position, row) in positions.clone().zip(rows.batch(positions, &mut counts).await?) {
                let reference = match row {
                    Some(reference) => reference,
                    None if may_leave_out => continue,
                    None => rows.fill().await?,
                };
                let chunk =
                    if array.grid.is_empty() { "0".to_owned() } else { join(unravel(position, &array.grid), ".") };
                output.push(&format!(",\n{}:{}", json!(format!("{}/{chunk}", array.name)), value(reference))).await?;
            }
        }
    }
    output.push("\n}}\n").await?;
    output.finish().await?;
    Ok(counts)
}

fn value(reference: Reference) -> Value {
    match reference {
        Reference::Object(url) => json!([url]),
        Reference::Range(url, range) => json!([url, range.start, range.end - range.start]),
        Reference::Inline(chunk) => base64(&chunk).into(),
    }
}

pub fn base64(chunk: &[u8]) -> String {
    format!("base64:{}", STANDARD.encode(chunk))
}

struct Output<'a> {
    folder: &'a Store,
    name: &'a str,
    pending: Vec<u8>,
    upload: Option<Upload>,
    /// How many parts have gone.
    sent: usize,
}

impl Output<'_> {
    async fn push(&mut self, text: &str) -> Result<()> {
        self.pending.extend_from_slice(text.as_bytes());
        while self.pending.len() > UPLOAD_PART {
            let rest = self.pending.split_off(UPLOAD_PART);
            self.send(rest).await?;
        }
        Ok(())
    }

    /// Uploads what is pending as one part, and carries on with `rest`.
    async fn send(&mut self, rest: Vec<u8>) -> Result<&Upload> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self.folder.upload(self.name).await?,
        };
        let (upload, part) = (self.upload.insert(upload), std::mem::replace(&mut self.pending, rest));
        upload.put_part(self.sent, (self.sent * UPLOAD_PART) as u64, part.into()).await?;
        self.sent += 1;
        Ok(upload)
    }

    async fn finish(&mut self) -> Result<()> {
        if self.upload.is_none() {
            return self.folder.replace(self.name, std::mem::take(&mut self.pending).into()).await;
        }
        // On a disk the new document must be safe before it takes the old one's name.
        let folder = self.folder;
        let upload = self.send(Vec::new()).await?;
        folder.sync().await?;
        upload.finish().await?;
        folder.sync().await
    }
}
