//! How far a target store has come: what it holds, and which done-markers still count.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::destination::Targets;
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Region, product, unravel};
use crate::key;
use crate::record::{Cells, Done, Fingerprint, Ledger, Manifest, Phase, Record, Revision, Stage, Turn};
use crate::store::{
    Entry, Part, SMALL_REQUESTS, Store, is_temporary, temporary_name, temporary_number, temporary_owner,
};
use crate::units::MIB;
use crate::zarr::{Attributes, is_metadata_key};

/// How many temporary files, and how many documents of others, a listing keeps.
const MAX_NAMED: usize = 10_000;
/// How many documents are compared to tell this job's store from a look-alike, and how large they may be.
const COMPARED_DOCUMENTS: usize = 32;
const COMPARED_BYTES: u64 = MIB / 4;

/// The target objects that a task has to write.
pub type Owned = Arc<dyn Fn(u32) -> Cells + Send + Sync>;

/// A target store, with what the record says of it.
pub struct TargetStore {
    pub store: Store,
    pub ledger: Ledger,
    pub manifest: Arc<Manifest>,
    /// The tasks that write to it.
    pub tasks: Range<u32>,
    /// Not known without the source.
    pub owned: Option<Owned>,
    /// If the job is a revision that is not published yet.
    pub revising: Option<Revising>,
}

#[derive(Clone)]
pub struct Revising {
    /// Of the temporary keys under which its objects wait.
    pub owner: String,
    /// Whether they may have been moved into place.
    pub is_publishing: bool,
}

impl Revising {
    pub fn new(fingerprint: &Fingerprint, revision: Option<&Revision>) -> Option<Self> {
        let phase = revision.filter(|revision| !revision.is_done())?.phase;
        Some(Self { owner: format!("revision-{}", &fingerprint.id()[..16]), is_publishing: phase != Phase::Writing })
    }

    /// Where the attachment `key` waits: at the root, since a file may still be where its folder is to be.
    pub fn waiting_key(&self, key: &str) -> String {
        temporary_name(&self.owner, xxh3_64(key.as_bytes()))
    }
}

pub struct Contents {
    /// For each array, the objects that exist and are not empty files.
    pub objects: Vec<ChunkSet>,
    /// For each array of a revision, the objects that wait under temporary keys.
    pub pending: Vec<ChunkSet>,
    /// The job's own documents that exist.
    pub documents: HashSet<String>,
    /// The sizes of the attachments that exist, by number.
    pub attachments: BTreeMap<usize, u64>,
    /// The numbers of those that wait under temporary keys.
    pub waiting_attachments: BTreeSet<usize>,
    /// The key of one for want of which the first task's marker does not count.
    pub missing_attachment: Option<String>,
    pub temporaries: Vec<String>,
    /// The tasks whose markers count, among those that were read, each with the number of objects that it wrote.
    pub done: BTreeMap<u32, u64>,
    /// The markers that no longer do.
    pub stale: Vec<Turn>,
    /// An object that no marker covers, although every task has one. Then none of them counts.
    pub hole: Option<String>,
    /// Whether every task is known to be done.
    pub finished: bool,
    pub published: bool,
    /// Some of the documents that the job does not write.
    pub other_metadata: Vec<String>,
    /// Some of its empty files.
    pub torn: Vec<String>,
    /// Whether it holds anything else.
    pub has_strays: bool,
    link: Option<String>,
}

impl Contents {
    /// What a store lacks, if some of its markers no longer count.
    pub fn loss(&self) -> String {
        self.missing_attachment.as_ref().map_or("chunks".to_owned(), |key| format!("files such as '{key}'"))
    }
}

impl TargetStore {
    /// One `{task}` part, or else the whole target, from the record alone. `None` if no task has begun it.
    pub async fn recorded(
        record: &Record,
        ledger: Ledger,
        targets: &Targets,
        part: Option<u32>,
    ) -> Result<Option<Self>> {
        let Record { fingerprint, revision, .. } = record;
        Ok(ledger.manifest(part).await?.map(|manifest| Self {
            store: targets.store(fingerprint.task_base + part.unwrap_or(0)),
            ledger,
            manifest: Arc::new(manifest),
            tasks: fingerprint.writers_of(part),
            owned: None,
            revising: Revising::new(fingerprint, revision.as_ref()),
        }))
    }

    /// Judges at least the markers of `tasks`, and all of them if the store holds any document.
    pub async fn contents(&self, tasks: &Range<u32>) -> Result<Contents> {
        let first = self.look(tasks).await?;
        // A sibling may have published during the listing. Its marker was there by then, so a second look is sure.
        if first.documents.is_empty() || first.finished { Ok(first) } else { self.look(&self.tasks).await }
    }

    /// Markers are listed first, so that whatever they cover was there before the listing of the store began.
    async fn look(&self, tasks: &Range<u32>) -> Result<Contents> {
        let marked = self.ledger.marked(|turn| turn.stage == Stage::Gather && tasks.contains(&turn.task)).await?;
        let mut contents = self.inventory().await?;
        contents.published = contents.documents.len() == self.manifest.documents.len();
        let empty_sets = || self.manifest.arrays.iter().map(|array| ChunkSet::new(&array.grid)).collect::<Vec<_>>();
        let mut covered = (marked.len() == self.tasks.len()).then(empty_sets);
        let judge = |turn: Turn, done: Done| {
            let owned = self.owned.as_ref().map(|owned| owned(turn.task));
            let is_first = turn.task == self.tasks.start;
            if is_first {
                contents.missing_attachment = self.missing_attachment(&done, &contents);
            }
            let has_attachments = !is_first || contents.missing_attachment.is_none();
            let is_all_there = has_attachments && self.is_all_there(&done, &contents.objects, &contents.pending);
            if !(is_all_there && self.is_sound(&done, owned.as_ref())) {
                return contents.stale.push(turn);
            }
            contents.done.insert(turn.task, done.written.values().map(ChunkSet::len).sum());
            match (done.covers.or(owned), &mut covered) {
                (Some(cells), Some(sets)) => cells.iter().for_each(|(&array, cells)| sets[array].insert_all(cells)),
                // The marker is from version 0.1.0, and only the source could say what that task owned.
                _ => covered = None,
            }
        };
        self.ledger.visit_markers(marked, judge).await?;

        if let Some(covered) = covered.filter(|_| contents.done.len() == self.tasks.len()) {
            let mut arrays = covered.iter().zip(&self.manifest.arrays);
            contents.hole = arrays.find_map(|(set, array)| Some(array.key(&set.first_missing()?)));
            contents.done.retain(|_, _| contents.hole.is_none());
        }
        contents.finished = contents.done.len() == self.tasks.len();
        Ok(contents)
    }

    /// A file that came to the source after the target was published is left to an update.
    fn missing_attachment(&self, done: &Done, contents: &Contents) -> Option<String> {
        let is_there = |number: usize, key: &String| {
            let exists = contents.attachments.contains_key(&number);
            match &self.revising {
                _ if !done.attachments.contains_key(key) => contents.published && self.revising.is_none(),
                Some(revising) if done.revised.attachments.contains(key) => {
                    contents.waiting_attachments.contains(&number) || revising.is_publishing && exists
                }
                _ => exists,
            }
        };
        let mut attachments = self.manifest.attachments.iter().enumerate();
        attachments.find(|(number, key)| !is_there(*number, key)).map(|(_, key)| key.clone())
    }

    /// Whether a marker lies within the target's grids, and is for the objects that its task owns.
    fn is_sound(&self, done: &Done, owned: Option<&Cells>) -> bool {
        let in_grid = |(&array, cells): (&usize, &Region)| {
            self.manifest.arrays.get(array).is_some_and(|array| Region::whole(&array.grid).encloses(cells))
        };
        match (&done.covers, owned) {
            (Some(covers), Some(owned)) => covers == owned,
            (Some(covers), None) => covers.iter().all(in_grid),
            (None, Some(owned)) => done.written.iter().all(|(array, set)| {
                set.iter().all(|index| owned.get(array).is_some_and(|cells| cells.contains(&index)))
            }),
            (None, None) => true,
        }
    }

    /// What the store holds, without a look at any marker.
    pub async fn inventory(&self) -> Result<Contents> {
        let Manifest { arrays, documents, attachments } = &*self.manifest;
        let waiting_keys =
            self.revising.iter().flat_map(|revising| attachments.iter().map(|key| revising.waiting_key(key)));
        let waiting_keys: HashMap<String, usize> = waiting_keys.zip(0..).collect();
        let documents: HashSet<&str> = documents.iter().map(|document| document.key.as_str()).collect();
        let mut contents = Contents {
            objects: arrays.iter().map(|array| ChunkSet::new(&array.grid)).collect(),
            pending: self.revising.iter().flat_map(|_| arrays).map(|array| ChunkSet::new(&array.grid)).collect(),
            documents: HashSet::new(),
            attachments: BTreeMap::new(),
            missing_attachment: None,
            waiting_attachments: BTreeSet::new(),
            temporaries: Vec::new(),
            done: BTreeMap::new(),
            stale: Vec::new(),
            hole: None,
            finished: false,
            published: false,
            other_metadata: Vec::new(),
            torn: Vec::new(),
            has_strays: false,
            link: None,
        };
        let mut visit = |Entry { key, size, through_link, .. }: Entry| {
            if through_link {
                contents.link.get_or_insert(key);
            } else if let Some((array, index)) = self.pending_at(&key).filter(|_| size > 0) {
                contents.pending[array].insert(&index);
            } else if let Some(number) = self.manifest.attachment_at(&key) {
                contents.attachments.insert(number, size);
            } else if let Some(&number) = waiting_keys.get(&key) {
                contents.waiting_attachments.insert(number);
            } else if is_temporary(&key) {
                contents.temporaries.extend((contents.temporaries.len() < MAX_NAMED).then_some(key));
            } else if size == 0 {
                // No object or document is empty: a machine went down before this one reached the disk.
                contents.torn.extend((self.revising.is_some() && contents.torn.len() < MAX_NAMED).then_some(key));
            } else if let Some((array, index)) = self.manifest.object_at(&key) {
                contents.objects[array].insert(&index);
            } else if documents.contains(key.as_str()) {
                contents.documents.insert(key);
            } else if is_metadata_key(&key) {
                contents.other_metadata.extend((contents.other_metadata.len() < MAX_NAMED).then_some(key));
            } else {
                contents.has_strays = true;
            }
            ControlFlow::Continue(())
        };
        self.store.list("", &mut visit).await?;
        if self.store.writes_in_place() && self.revising.is_none() {
            self.forget_torn(&mut contents.documents).await?;
        }
        Ok(contents)
    }

    /// The array and the index of the object that waits under `key`.
    fn pending_at(&self, key: &str) -> Option<(usize, Vec<u64>)> {
        self.revising.as_ref().filter(|revising| temporary_owner(key) == Some(&revising.owner))?;
        let array = self.manifest.array_at(key::parent(key))?;
        let grid = &self.manifest.arrays[array].grid;
        temporary_number(key)
            .filter(|&position| position < product(grid))
            .map(|position| (array, unravel(position, grid)))
    }

    fn is_all_there(&self, done: &Done, objects: &[ChunkSet], pending: &[ChunkSet]) -> bool {
        done.written.iter().all(|(&array, written)| {
            let Some((revising, waiting)) =
                self.revising.as_ref().zip(done.revised.pending.get(&array).filter(|_| array < pending.len()))
            else {
                return objects.get(array).is_some_and(|there| written.is_subset(there));
            };
            let mut elsewhere = waiting.clone();
            if revising.is_publishing {
                elsewhere.keep_only(&pending[array]);
            }
            let mut in_place = written.clone();
            in_place.remove(&elsewhere);
            in_place.is_subset(&objects[array]) && elsewhere.is_subset(&pending[array])
        })
    }

    /// Takes out the documents of which only the start was written. A user's edit never looks like that.
    async fn forget_torn(&self, found: &mut HashSet<String>) -> Result<()> {
        for document in &self.manifest.documents {
            if found.contains(&document.key) {
                let whole = document.bytes()?;
                let start =
                    self.store.get_part(&document.key, Part::First(whole.len() as u64)).await?.unwrap_or_default();
                if start.len() < whole.len() && whole.starts_with(&start) {
                    found.remove(&document.key);
                }
            }
        }
        Ok(())
    }

    pub fn check_no_hole(&self, contents: &Contents) -> Result<()> {
        let Some(key) = &contents.hole else { return Ok(()) };
        let problem = "every task is marked as done, but none has covered this object, so the target stays closed. \
                       Run all the tasks again with one version of rechunk: they skip what is there";
        Err(Error::Store { location: self.store.url(key), problem: problem.to_owned() })
    }

    pub fn check_no_link(&self, contents: &Contents) -> Result<()> {
        let Some(key) = &contents.link else { return Ok(()) };
        let problem =
            format!("{key} is, or lies behind, a symbolic link, and nothing is written through links. Remove it");
        Err(Error::TargetInTheWay { target: self.store.url(""), problem })
    }

    /// Refuses a store that has this job's record beside it, but was written by something else.
    pub async fn check_is_ours(&self, contents: &Contents) -> Result<()> {
        self.check_no_link(contents)?;
        let problem = if let Some(key) = contents.other_metadata.first().filter(|_| !contents.published) {
            format!("it holds {key}, which this job does not write. Choose another target, or add --overwrite")
        } else if let Some((key, field)) = self.foreign_document(contents).await? {
            format!("'{field}' in its {key} is not what this job writes. Choose another target, or add --overwrite")
        } else if contents.objects.iter().any(|objects| !objects.is_empty()) && !self.was_started().await? {
            "it holds chunks, but no task of this job has run. Choose another target, or add --overwrite".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::TargetInTheWay { target: self.store.url(""), problem })
    }

    /// Attempts are looked for first, because a marker is written before its attempt is removed.
    async fn was_started(&self) -> Result<bool> {
        let ours = |turn: &Turn| turn.stage == Stage::Gather && self.tasks.contains(&turn.task);
        Ok(self.ledger.attempted().await?.iter().any(ours) || !self.ledger.marked(|turn| ours(&turn)).await?.is_empty())
    }

    /// A document that describes another array than ours. Attributes are the user's to edit.
    async fn foreign_document(&self, contents: &Contents) -> Result<Option<(String, &'static str)>> {
        const LAYOUT: [&str; 6] = ["shape", "chunks", "chunk_grid", "dtype", "data_type", "node_type"];
        let compared = self.manifest.documents.iter().enumerate().filter(|(_, document)| {
            contents.documents.contains(&document.key)
                && [".zarray", "zarr.json"].iter().any(|end| document.key.ends_with(end))
        });
        let compared: Vec<usize> = compared.map(|(at, _)| at).take(COMPARED_DOCUMENTS).collect();
        let compare = |at: usize| async move {
            let document = &self.manifest.documents[at];
            if self.store.head(&document.key).await?.is_none_or(|entry| entry.size > COMPARED_BYTES) {
                return Ok(None);
            }
            let found = self.store.get(&document.key, COMPARED_BYTES).await?.unwrap_or_default();
            let [Ok(found), Ok(ours)] = [found, document.bytes()?].map(|text| Attributes::parse(&text, u64::MAX))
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
