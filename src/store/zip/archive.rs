//! The back end of a zip.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Buf;
use flate2::{Decompress, FlushDecompress};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::directory::{Directory, LOCAL_HEADER_LEN, Record};
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::key;
use crate::store::backend::{Backend, Visit};
use crate::store::entry::{Children, Entry};
use crate::store::handle::Store;
use crate::store::policy::Policy;
use crate::store::span::{Part, Sink, Span};
use crate::units::KIB;

/// Deflated bytes are read this many at a time, by at most so many members at once.
const WINDOW: u64 = 512 * KIB;
const INFLATING: usize = 6;
/// The inflater's state and its output buffer.
const INFLATER_MEMORY: u64 = 128 * KIB;

pub struct Zip {
    /// Its root is the archive itself.
    file: Store,
    directory: Directory,
    inflating: Semaphore,
    /// Kept for the next member. glibc cannot fit such an aligned block into the hole that an equal one has left, so
    /// a new one for each document would grow the heap with every array.
    idle: Mutex<Vec<Decompress>>,
    resident_bytes: u64,
}

/// The dataset in the zip that is `file`'s root: at `folder`, or else wherever in it the only one starts.
pub async fn open(file: Store, size: u64, folder: &str, policy: &Policy) -> Result<Store> {
    let directory = Directory::read(&file, size, policy.index_memory).await?;
    let inflates = directory.starting_with("").any(|(_, record)| record.deflated);
    let workspace = if inflates { INFLATING as u64 * (WINDOW + INFLATER_MEMORY) } else { 0 };
    let resident_bytes = directory.resident_bytes() + workspace;
    let zip = Zip { file, directory, inflating: Semaphore::new(INFLATING), idle: Mutex::default(), resident_bytes };
    let root = if folder.is_empty() { zip.dataset_root() } else { folder.to_owned() };
    Ok(Store::new(Arc::new(zip), &root))
}

impl Zip {
    /// Zipping a store's folder, and not its contents, puts everything one level down.
    fn dataset_root(&self) -> String {
        let mut root = String::new();
        loop {
            let Children { folders, files } = self.names_in(&root);
            let is_node = files.iter().any(|name| name == "zarr.json" || name.starts_with(".z"));
            match folders.as_slice() {
                [only] if !is_node => root = key::join(&root, only),
                _ => return root,
            }
        }
    }

    fn names_in(&self, folder: &str) -> Children {
        let prefix = as_prefix(folder);
        let mut children = Children::default();
        for (name, _) in self.directory.starting_with(&prefix) {
            match name[prefix.len()..].split_once('/') {
                Some((inner, _)) if children.folders.last().is_some_and(|last| last == inner) => {}
                Some((inner, _)) => children.folders.push(inner.to_owned()),
                None => children.files.push(name[prefix.len()..].to_owned()),
            }
        }
        children
    }

    fn damaged(&self, path: &str, problem: &str) -> Error {
        Error::chunk(self.url(path), format!("the zip is damaged: {problem}"))
    }

    async fn bytes(&self, path: &str, range: Range<u64>) -> Result<bytes::Bytes> {
        self.file.get_part("", Part::Range(range)).await?.ok_or_else(|| self.damaged(path, "it has disappeared"))
    }

    async fn data_start(&self, path: &str, record: Record) -> Result<u64> {
        let after_header = record.header + LOCAL_HEADER_LEN;
        if let Some(name_len) = record.bare_name_len {
            return Ok(after_header + u64::from(name_len));
        }
        let header = self.bytes(path, record.header..after_header).await?;
        if !header.starts_with(b"PK\x03\x04") {
            return Err(self.damaged(path, "this member's header is missing"));
        }
        let mut lens = &header[26..];
        Ok(after_header + u64::from(lens.get_u16_le()) + u64::from(lens.get_u16_le()))
    }

    async fn fetch_one(&self, Span { path, part, at }: Span, sink: &Sink) -> Result<Option<u64>> {
        let Some(record) = self.directory.find(&path) else { return Ok(None) };
        let wanted = part.within(record.size).map_err(|problem| Error::chunk(self.url(&path), problem))?;
        let (start, len) = (self.data_start(&path, record).await?, wanted.end - wanted.start);
        if record.deflated {
            self.inflate(&path, start..start + record.stored_size, wanted, at, sink).await?;
        } else {
            let part = Part::Range(start + wanted.start..start + wanted.end);
            let found = self.file.backend.fetch(vec![Span { path: self.file.root.clone(), part, at }], sink).await?;
            found[0].ok_or_else(|| self.damaged(&path, "it has disappeared"))?;
        }
        if len == record.size && crc(sink, at, len).await? != record.crc {
            return Err(self.damaged(&path, "this member fails its checksum"));
        }
        Ok(Some(len))
    }

    async fn inflate(
        &self,
        path: &str,
        mut stored: Range<u64>,
        wanted: Range<u64>,
        at: u64,
        sink: &Sink,
    ) -> Result<()> {
        let _turn = self.inflating.acquire().await;
        let state = lock(&self.idle).pop().unwrap_or_else(|| Decompress::new(false));
        let mut inflater = Inflater { state, wanted, at, sink: sink.clone() };
        while !inflater.is_done() {
            if stored.is_empty() {
                return Err(self.damaged(path, "this member is shorter than it says"));
            }
            let window = self.bytes(path, stored.start..stored.end.min(stored.start + WINDOW)).await?;
            stored.start += window.len() as u64;
            let fed = spawn_blocking(move || inflater.feed(&window).map(|()| inflater)).await?;
            inflater = fed.map_err(|error| self.damaged(path, &error.to_string()))?;
        }
        inflater.state.reset(false);
        lock(&self.idle).push(inflater.state);
        Ok(())
    }
}

fn as_prefix(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

async fn crc(sink: &Sink, at: u64, len: u64) -> Result<u32> {
    let sink = sink.clone();
    let compute = move || sink.fill(at, len, |bytes| crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32IsoHdlc, bytes));
    Ok(if len <= WINDOW { compute() } else { spawn_blocking(compute).await? } as u32)
}

/// Inflates a member from its start, keeps the wanted range, and stops at that range's end.
struct Inflater {
    state: Decompress,
    wanted: Range<u64>,
    at: u64,
    sink: Sink,
}

impl Inflater {
    fn is_done(&self) -> bool {
        self.state.total_out() >= self.wanted.end
    }

    fn feed(&mut self, mut input: &[u8]) -> Result<(), flate2::DecompressError> {
        let mut output = vec![0; 64 << 10];
        while !self.is_done() {
            let (read, start) = (self.state.total_in(), self.state.total_out());
            self.state.decompress(input, &mut output, FlushDecompress::None)?;
            if (read, start) == (self.state.total_in(), self.state.total_out()) {
                break;
            }
            input = &input[(self.state.total_in() - read) as usize..];
            let (from, to) = (start.max(self.wanted.start), self.state.total_out().min(self.wanted.end));
            if from < to {
                let kept = &output[(from - start) as usize..(to - start) as usize];
                self.sink.write(self.at + (from - self.wanted.start), kept);
            }
        }
        Ok(())
    }
}

fn entry(name: &str, record: Record) -> Entry {
    let version = format!("{}-{:08x}", record.size, record.crc);
    Entry { key: name.to_owned(), size: record.size, version, through_link: false }
}

#[async_trait]
impl Backend for Zip {
    fn url(&self, path: &str) -> String {
        self.file.url(path)
    }

    fn describe(&self) -> String {
        format!("a zip in {}", self.file.describe())
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn resident_bytes(&self) -> u64 {
        self.resident_bytes
    }

    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>> {
        let fan_out = if self.is_remote() { 64 } else { 1 };
        stream::iter(spans).map(|span| self.fetch_one(span, sink)).buffered(fan_out).try_collect().await
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.directory.find(path).map(|record| entry(path, record)))
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        let _stopped = self.directory.starting_with(&as_prefix(folder)).try_for_each(|(n, r)| visit(entry(n, r)));
        Ok(true)
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        Ok(Some(self.names_in(folder)))
    }
}
