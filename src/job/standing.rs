//! How far a target store has come: what it holds, and which done-markers still count.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::SMALL_REQUESTS;
use super::record::{Done, Ledger, Manifest, Stage, Turn};
use crate::error::{Error, Result};
use crate::grid::ChunkSet;
use crate::key;
use crate::store::{Entry, Store, is_temporary};
use crate::units::MIB;
use crate::zarr::{Attributes, is_metadata_key};

const MAX_TEMPORARIES: usize = 10_000;
/// How many documents are compared to tell this job's store from a look-alike, and how large they may be.
const COMPARED_DOCUMENTS: usize = 32;
const COMPARED_BYTES: u64 = MIB / 4;

/// Lists all of a store that the job writes to.
pub async fn list(store: &Store, visit: &mut (dyn FnMut(Entry) -> ControlFlow<()> + Send)) -> Result<()> {
    if store.list("", visit).await? {
        return Ok(());
    }
    let problem = "it cannot be listed, so it can only be a source: write to a path, s3://, gs:// or az://".to_owned();
    Err(Error::Access { location: store.url(""), problem })
}

/// A target store, with what the record says of it.
pub struct Site {
    pub store: Store,
    pub ledger: Ledger,
    pub manifest: Arc<Manifest>,
    /// The tasks that write to it.
    pub tasks: Range<u32>,
}

pub struct Standing {
    /// For each array, the objects that exist and are not empty files.
    pub objects: Vec<ChunkSet>,
    /// The job's own documents that exist.
    pub documents: HashSet<String>,
    pub temporaries: Vec<String>,
    /// The markers that count, among those that were read.
    pub done: BTreeMap<u32, Done>,
    /// The markers that no longer do.
    pub stale: Vec<Turn>,
    /// Whether every task is known to be done.
    pub finished: bool,
    pub published: bool,
    other_metadata: Option<String>,
    link: Option<String>,
}

impl Site {
    /// Judges at least the markers of `tasks`, and all of them if the store holds any document.
    pub async fn standing(&self, tasks: &Range<u32>) -> Result<Standing> {
        let first = self.look(tasks).await?;
        // A sibling may have published during the listing. Its marker was there by then, so a second look is sure.
        if first.documents.is_empty() || first.finished { Ok(first) } else { self.look(&self.tasks).await }
    }

    /// Markers are read first, so that whatever they cover was there before the listing began.
    async fn look(&self, tasks: &Range<u32>) -> Result<Standing> {
        let markers = self.ledger.markers(|turn| turn.stage == Stage::Gather && tasks.contains(&turn.task)).await?;
        let mut standing = self.inventory().await?;
        let counts = |done: &Done| {
            done.written
                .iter()
                .all(|(&array, set)| standing.objects.get(array).is_some_and(|there| set.is_subset(there)))
        };
        let (done, stale): (Vec<_>, Vec<_>) = markers.into_iter().partition(|(_, done)| counts(done));
        standing.done = done.into_iter().map(|(turn, done)| (turn.task, done)).collect();
        standing.stale = stale.into_iter().map(|(turn, _)| turn).collect();
        standing.finished = standing.done.len() == self.tasks.len();
        standing.published = standing.documents.len() == self.manifest.documents.len();
        Ok(standing)
    }

    async fn inventory(&self) -> Result<Standing> {
        let Manifest { arrays, documents } = &*self.manifest;
        let numbers: HashMap<&str, usize> = arrays.iter().map(|array| array.path.as_str()).zip(0..).collect();
        let documents: HashSet<&str> = documents.iter().map(|document| document.key.as_str()).collect();
        let mut standing = Standing {
            objects: arrays.iter().map(|array| ChunkSet::new(&array.grid)).collect(),
            documents: HashSet::new(),
            temporaries: Vec::new(),
            done: BTreeMap::new(),
            stale: Vec::new(),
            finished: false,
            published: false,
            other_metadata: None,
            link: None,
        };
        let object_at = |key: &str| {
            key::splits(key).find_map(|(path, rest)| {
                numbers.get(path).and_then(|&array| Some((array, arrays[array].index_of(rest)?)))
            })
        };
        let mut visit = |Entry { key, size, through_link, .. }: Entry| {
            if through_link {
                standing.link.get_or_insert(key);
            } else if is_temporary(&key) {
                standing.temporaries.extend((standing.temporaries.len() < MAX_TEMPORARIES).then_some(key));
            } else if size == 0 {
                // No object or document is empty: a machine went down before this one reached the disk.
            } else if let Some((array, index)) = object_at(&key) {
                standing.objects[array].insert(&index);
            } else if documents.contains(key.as_str()) {
                standing.documents.insert(key);
            } else if is_metadata_key(&key) {
                standing.other_metadata.get_or_insert(key);
            }
            ControlFlow::Continue(())
        };
        list(&self.store, &mut visit).await?;
        Ok(standing)
    }

    /// Refuses a store that has this job's record beside it, but was written by something else.
    pub async fn check_is_ours(&self, standing: &Standing) -> Result<()> {
        let problem = if let Some(key) = &standing.link {
            format!("{key} is, or lies behind, a symbolic link, and nothing is written through links. Remove it")
        } else if let Some(key) = standing.other_metadata.as_ref().filter(|_| !standing.published) {
            format!("it holds {key}, which this job does not write. Choose another target, or add --overwrite")
        } else if let Some((key, field)) = self.foreign_document(standing).await? {
            format!("'{field}' in its {key} is not what this job writes. Choose another target, or add --overwrite")
        } else if standing.objects.iter().any(|objects| !objects.is_empty()) && !self.was_started().await? {
            "it holds chunks, but no task of this job has run. Choose another target, or add --overwrite".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::TargetInTheWay { target: self.store.url(""), problem })
    }

    /// Attempts are looked for first, because a marker is written before its attempt is removed.
    async fn was_started(&self) -> Result<bool> {
        let ours = |turn: &Turn| turn.stage == Stage::Gather && self.tasks.contains(&turn.task);
        Ok(self.ledger.attempted().await?.iter().any(ours) || self.ledger.marked().await?.iter().any(ours))
    }

    /// A document that describes another array than ours. Attributes are the user's to edit.
    async fn foreign_document(&self, standing: &Standing) -> Result<Option<(String, &'static str)>> {
        const LAYOUT: [&str; 6] = ["shape", "chunks", "chunk_grid", "dtype", "data_type", "node_type"];
        let compared = self.manifest.documents.iter().enumerate().filter(|(_, document)| {
            standing.documents.contains(&document.key)
                && [".zarray", "zarr.json"].iter().any(|end| document.key.ends_with(end))
        });
        let compared: Vec<usize> = compared.map(|(at, _)| at).take(COMPARED_DOCUMENTS).collect();
        let compare = |at: usize| async move {
            let document = &self.manifest.documents[at];
            if self.store.head(&document.key).await?.is_none_or(|entry| entry.size > COMPARED_BYTES) {
                return Ok(None);
            }
            let found = self.store.get(&document.key, COMPARED_BYTES).await?.unwrap_or_default();
            let [Ok(found), Ok(ours)] =
                [&found[..], document.text.as_bytes()].map(|text| Attributes::parse(text, u64::MAX))
            else {
                return Ok(None);
            };
            let field = LAYOUT.into_iter().find(|field| found.get(field) != ours.get(field));
            Ok::<_, Error>(field.map(|field| (document.key.clone(), field)))
        };
        let found: Vec<_> = stream::iter(compared).map(compare).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(found.into_iter().flatten().next())
    }
}
