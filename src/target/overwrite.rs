//! `--overwrite`: deleting a Zarr store, or this tool's own work, and nothing else.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::claim::in_use;
use super::destination::Targets;
use super::overlap::Doomed;
use crate::error::{Error, Result};
use crate::key;
use crate::record::{FORMAT, Liveness, Manifest, Record, RecordFolder, read_json, write_json};
use crate::store::{Entry, Location, SMALL_REQUESTS, Store, is_temporary};
use crate::zarr::{Attributes, Dataset, is_chunk_name, is_metadata_key};

const CLEARING: &str = "clearing.json";
/// What is held for a document beside its key, here and while its folder is probed.
const DOCUMENT_BYTES: u64 = 512;

/// What is known to be Zarr. It is saved before anything is deleted: chunks without their metadata prove nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct Clearing {
    format: u32,
    /// A task id for each store to be cleared.
    stores: BTreeSet<u32>,
    /// Relative to each store.
    arrays: BTreeSet<String>,
    documents: BTreeSet<String>,
    #[serde(default)]
    attachments: BTreeSet<String>,
}

impl Clearing {
    /// The one that a killed overwrite left.
    pub async fn interrupted(folder: &RecordFolder) -> Result<Option<Self>> {
        Ok(read_json(&folder.store, CLEARING).await?.flatten())
    }

    /// Refuses to work on the remains of a killed overwrite. If only its last steps are left, any run but a task
    /// may take them, and gets the overwrite to finish.
    pub async fn check_none(folder: &RecordFolder, targets: &Targets, is_task: bool) -> Result<Option<Self>> {
        let Some(clearing) = Self::interrupted(folder).await? else { return Ok(None) };
        let target = match targets.occupant(clearing.stores.iter().copied()).await? {
            Some((target, _)) => target,
            None if is_task => targets.destination.location(clearing.stores.first().copied().unwrap_or(0)),
            None => return Ok(Some(clearing)),
        };
        Err(Self::unfinished(target.to_string()))
    }

    pub fn unfinished(target: String) -> Error {
        Error::TargetInTheWay {
            target,
            problem: "an --overwrite began to delete it and did not finish: repeat it".to_owned(),
        }
    }

    /// Reads only: checks that everything in the stores of these task ids, and of the old record's, may be deleted.
    /// The chunks of `arrays`, and the objects and attachments that `own` has, count as Zarr even without their metadata.
    pub async fn prepare(
        folder: &RecordFolder,
        old: Option<&Record>,
        arrays: Vec<String>,
        own: &Manifest,
        targets: &Targets,
        ids: Range<u32>,
        memory: u64,
    ) -> Result<Self> {
        let mut clearing = Self { format: FORMAT, ..Self::interrupted(folder).await?.unwrap_or_default() };
        clearing.arrays.extend(arrays);
        clearing.attachments.extend(own.attachments.iter().cloned());
        let leftovers = old.and_then(|record| Some(record.revision.as_ref()?.leftovers.clone())).unwrap_or_default();
        let old_ids = old.map_or(0..0, |record| record.fingerprint.ids());
        let old_ids = old_ids.start..old_ids.end.max(old_ids.start.saturating_add(leftovers.parts));
        clearing.arrays.extend(leftovers.arrays);
        clearing.stores.extend(targets.destination.distinct(ids.chain(old_ids)));
        if let Some(record) = old {
            let ledger = folder.ledger(&record.fingerprint);
            // Any other has lost its claim to this process, and can write no more.
            if let Some(pulse) = ledger.live_attempt(|attempt| !attempt.has_claim).await?.filter(Liveness::holds_on) {
                return Err(in_use(&targets.destination.name(), &pulse));
            }
            clearing.arrays.extend(record.fingerprint.arrays.keys().cloned());
            let parts = if record.fingerprint.parts.is_some() { record.fingerprint.tasks } else { 0 };
            for part in [None].into_iter().chain((0..parts).map(Some)) {
                ledger.check_manifest_size(part, memory).await?;
                if let Some(Manifest { documents, attachments, .. }) = ledger.manifest(part).await? {
                    clearing.documents.extend(documents.into_iter().map(|document| document.key));
                    clearing.attachments.extend(attachments);
                    break;
                }
            }
            if let Some(origin) = &record.origin {
                clearing.attachments.extend(folder.ledger(&origin.fingerprint).attachments(None).await?.into_keys());
            }
        }
        for id in clearing.stores.clone() {
            let store = targets.store(id);
            clearing.learn(&store, memory).await?;
            clearing.check(&store, own).await?;
        }
        Ok(clearing)
    }

    /// Adds the documents and arrays of the Zarr store whose root is `store`, if there is one.
    async fn learn(&mut self, store: &Store, memory: u64) -> Result<()> {
        let mut is_zarr = false;
        for name in ["zarr.json", ".zgroup", ".zarray"] {
            is_zarr = is_zarr || store.head(name).await?.is_some();
        }
        if !is_zarr {
            return Ok(());
        }
        let (mut documents, mut holders) = (BTreeSet::new(), BTreeSet::new());
        let mut needed = 0;
        let mut visit = |entry: Entry| {
            if is_metadata_key(&entry.key) {
                needed += DOCUMENT_BYTES + 4 * entry.key.len() as u64;
                documents.extend((needed <= memory).then_some(entry.key));
            }
            ControlFlow::Continue(())
        };
        store.list("", &mut visit).await?;
        if needed > memory {
            return Err(Error::budget_too_small(memory, needed));
        }
        // A v3 group and a v3 array have the same file name, so those that would own a chunk are read.
        let mut visit = |entry: Entry| {
            let holder = key::splits(&entry.key)
                .find(|(path, rest)| is_chunk_name(rest) && documents.contains(&key::join(path, "zarr.json")));
            holders.extend(holder.map(|(path, _)| path.to_owned()));
            ControlFlow::Continue(())
        };
        store.list("", &mut visit).await?;
        let limit = memory / SMALL_REQUESTS as u64;
        let if_array = |path: String| async move {
            let bytes = store.get(&key::join(&path, "zarr.json"), limit).await?.unwrap_or_default();
            let node_type = Attributes::parse(&bytes, limit).ok().and_then(|node| node.get("node_type"));
            Ok::<_, Error>(node_type.is_some_and(|kind| kind == "array").then_some(path))
        };
        let v3: Vec<_> = stream::iter(holders).map(if_array).buffered(SMALL_REQUESTS).try_collect().await?;
        let v2 = documents.iter().filter_map(|key| key::splits(key).next().filter(|(_, name)| *name == ".zarray"));
        self.arrays.extend(v2.map(|(path, _)| path.to_owned()).chain(v3.into_iter().flatten()));
        self.documents.extend(documents);
        Ok(())
    }

    /// Whether it goes once the metadata has.
    fn is_data(&self, key: &str) -> bool {
        let is_chunk = key::splits(key).any(|(path, rest)| is_chunk_name(rest) && self.arrays.contains(path));
        is_chunk || is_temporary(key) || self.attachments.contains(key)
    }

    async fn check(&mut self, store: &Store, own: &Manifest) -> Result<()> {
        let (mut problem, mut orphaned) = (None, BTreeSet::new());
        let mut visit = |Entry { key, through_link, .. }: Entry| {
            let what = if through_link {
                "is, or lies behind, a symbolic link"
            } else if self.documents.contains(&key) || self.is_data(&key) {
                return ControlFlow::Continue(());
            } else if let Some((array, _)) = own.object_at(&key) {
                orphaned.insert(array);
                return ControlFlow::Continue(());
            } else {
                "is not part of a Zarr store there"
            };
            problem = Some(format!(
                "{key} {what}, and --overwrite deletes only Zarr data. Move it away, or choose another target"
            ));
            ControlFlow::Break(())
        };
        store.list("", &mut visit).await?;
        self.arrays.extend(orphaned.into_iter().map(|array| own.arrays[array].path.clone()));
        problem.map_or(Ok(()), |problem| Err(Error::TargetInTheWay { target: store.url(""), problem }))
    }

    /// Refuses a source whose data lies in a store that is about to be deleted, under whatever name.
    pub async fn check_source(
        &self,
        source: &Store,
        dataset: &Dataset,
        inputs: &[(Location, Store)],
        targets: &Targets,
        is_recorded: bool,
        memory: u64,
    ) -> Result<()> {
        let folders = self.documents.iter().map(|document| key::parent(document));
        let nodes: BTreeSet<&str> = folders.chain(self.arrays.iter().map(String::as_str)).chain([""]).collect();
        let nodes: Vec<&str> = nodes.into_iter().collect();
        for &id in &self.stores {
            if targets.occupant([id].into_iter()).await?.is_some() {
                let (location, store) = (targets.destination.location(id), targets.store(id));
                let doomed = Doomed { location, store, nodes: &nodes, is_recorded };
                doomed.check(source, dataset, memory).await?;
                doomed.check_inputs(source, inputs).await?;
            }
        }
        Ok(())
    }

    /// Deletes the metadata, then the chunks, then the record.
    pub async fn carry_out(&self, folder: &RecordFolder, targets: &Targets) -> Result<()> {
        write_json(&folder.store, CLEARING, self).await?;
        folder.store.sync().await?;
        let mut documents: Vec<String> = self.documents.iter().cloned().collect();
        // The reverse of publishing: consolidated metadata, then nodes from the root down, then attributes.
        let rank = |key: &String| (key.ends_with(".zattrs"), !key.ends_with(".zmetadata"), key.matches('/').count());
        documents.sort_by_key(rank);
        let levels: Vec<&[String]> = documents.chunk_by(|a, b| rank(a) == rank(b)).collect();
        for &id in &self.stores {
            let store = targets.store(id);
            for level in &levels {
                store.delete(level.to_vec()).await?;
            }
            store.sync().await?;
            let is_doomed = |key: &str| self.is_data(key);
            store.abort_uploads(store.open_uploads(is_doomed).await).await;
            store.delete_where("", is_doomed).await?;
            store.sync().await?;
        }
        folder.remove_ledgers(&[]).await?;
        folder.remove_record().await?;
        folder.store.delete(vec![CLEARING.to_owned()]).await
    }
}
