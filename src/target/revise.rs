//! Publishing a revision of a store that readers have open.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::above::tell_groups_above;
use super::contents::{Contents, TargetStore};
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, ravel};
use crate::key;
use crate::record::{Document, Revised, Stage, Turn};
use crate::store::{SMALL_REQUESTS, Store, is_temporary, temporary_name};
use crate::text::some_names;
use crate::zarr::{Attributes, is_chunk_name, is_supplement};

const DELETED_AT_ONCE: usize = 1024;

/// How the documents that a store has differ from its manifest's.
pub struct Outdated {
    /// The numbers of those that are missing or say something else.
    differing: BTreeSet<usize>,
    /// The keys of those that are to go.
    obsolete: Vec<String>,
    /// The same for attachments, if the caller has looked for them.
    pub attachments: Vec<String>,
    /// Of all that were found.
    pub digest: u64,
}

impl Outdated {
    pub fn is_empty(&self) -> bool {
        self.differing.is_empty() && self.obsolete.is_empty()
    }
}

/// What a revision means for all its stores.
pub struct Rules<'a> {
    /// The paths of arrays that abandoned revisions began.
    pub abandoned: &'a BTreeSet<String>,
    pub memory: u64,
}

impl TargetStore {
    /// Reads the documents that the store has. Unless the manifest `has_all_documents`, as that of an append does not,
    /// none is obsolete.
    pub async fn outdated(&self, contents: &Contents, has_all_documents: bool, memory: u64) -> Result<Outdated> {
        let documents = &self.manifest.documents;
        let largest = documents.iter().map(Document::len).max().unwrap_or(0);
        let at_once = (memory / (16 * largest).max(1)).clamp(1, SMALL_REQUESTS as u64);
        let compare = |number: usize| async move {
            let (document, ours) = (&documents[number], documents[number].bytes()?);
            let found = match self.store.get(&document.key, (memory / at_once / 8).max(2 * ours.len() as u64)).await {
                // It is far longer than ours.
                Err(Error::Chunk { .. }) => Some(Default::default()),
                found => found?,
            };
            let parse = |bytes: &[u8]| Attributes::parse(bytes, u64::MAX).ok();
            let says_same =
                |found: &[u8]| *found == ours || parse(found).is_some_and(|found| Some(found) == parse(&ours));
            Ok::<_, Error>((found.as_deref().is_some_and(says_same), found.as_deref().map(xxh3_64)))
        };
        let found: Vec<_> =
            stream::iter(0..documents.len()).map(compare).buffered(at_once as usize).try_collect().await?;
        let is_obsolete = |key: &&String| has_all_documents && is_supplement(key);
        let obsolete: Vec<String> = contents.other_metadata.iter().filter(is_obsolete).cloned().collect();
        let digest = xxh3_64(serde_json::json!([found, obsolete.len()]).to_string().as_bytes());
        Ok(Outdated {
            differing: (0..found.len()).filter(|&at| !found[at].0).collect(),
            obsolete,
            attachments: Vec::new(),
            digest,
        })
    }

    /// Those of the `earlier` job's attachments that the store still has, and is to have no more.
    pub async fn obsolete_attachments(&self, earlier: impl Iterator<Item = String>) -> Result<Vec<String>> {
        let documents: BTreeSet<&String> = self.manifest.documents.iter().map(|document| &document.key).collect();
        let keys: Vec<String> =
            earlier.filter(|key| self.manifest.attachment_at(key).is_none() && !documents.contains(key)).collect();
        let if_there = |key: String| async move { self.store.head(&key).await.map(|entry| entry.map(|_| key)) };
        let found: Vec<_> = stream::iter(keys).map(if_there).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// What the markers of its tasks leave to do.
    pub async fn revised(&self) -> Result<Revised> {
        let mut revised = Revised::default();
        let turns = self.tasks.clone().map(Turn::gather).collect();
        self.ledger.visit_markers(turns, |_, done| revised.add(&done.revised)).await?;
        Ok(revised)
    }

    /// Closes the store if values are still to be replaced, and then adds what it has deleted to the `outdated`.
    pub async fn close_for(
        &self,
        contents: &Contents,
        revised: &Revised,
        outdated: &mut Outdated,
        memory: u64,
    ) -> Result<bool> {
        let Due { waiting, doomed } = Due::new(revised, contents);
        let closes = revised.replaced.iter().any(|array| waiting.contains_key(array) || doomed.contains_key(array));
        if closes {
            outdated.differing.extend(self.close(&revised.replaced, memory).await?);
        }
        Ok(closes)
    }

    /// Makes readers see the revision, after [`Self::close_for`]. Both may be cut off anywhere, and called again.
    pub async fn publish_revision(
        &self,
        contents: &Contents,
        revised: &Revised,
        outdated: Outdated,
        rules: &Rules<'_>,
    ) -> Result<()> {
        let Outdated { differing, obsolete, attachments, .. } = outdated;
        let Due { waiting, doomed } = Due::new(revised, contents);
        self.move_into_place(waiting, rules.memory).await?;
        self.store.delete(attachments).await?;
        self.move_attachments_into_place(contents, revised).await?;
        for (array, doomed) in doomed {
            let mut keys = stream::iter(doomed.into_indices())
                .map(|index| self.manifest.arrays[array].key(&index))
                .chunks(DELETED_AT_ONCE);
            while let Some(keys) = keys.next().await {
                self.store.delete(keys).await?;
            }
        }
        let is_emptied = |key: &&String| {
            self.manifest
                .object_at(key)
                .is_some_and(|(array, index)| revised.emptied.get(&array).is_some_and(|set| set.contains(&index)))
        };
        self.store.delete(contents.torn.iter().filter(is_emptied).cloned().chain(obsolete).collect()).await?;
        self.store.sync().await?;
        self.publish(|number| differing.contains(&number)).await?;
        tell_groups_above(&self.store, self.format(), Some(&self.manifest), rules.memory).await?;
        self.tidy(contents, rules.abandoned).await
    }

    /// Deletes the documents through which these arrays can be opened, and returns their numbers.
    async fn close(&self, arrays: &BTreeSet<usize>, memory: u64) -> Result<BTreeSet<usize>> {
        let paths: Vec<&str> =
            arrays.iter().filter_map(|&array| Some(self.manifest.arrays.get(array)?.path.as_str())).collect();
        let named = some_names(&paths.iter().map(|path| key::shown(path)).collect::<Vec<_>>());
        warn!("{} is closed to readers while values of {named} are replaced", self.store.url("").trim_end_matches('/'));

        let nodes: BTreeSet<&str> = paths.iter().flat_map(|path| key::lineage(path)).collect();
        let opens =
            |(_, document): &(usize, &Document)| document.level > 0 && nodes.contains(key::parent(&document.key));
        let closed: BTreeSet<usize> =
            self.manifest.documents.iter().enumerate().filter(opens).map(|(number, _)| number).collect();
        self.unpublish_only(|number| closed.contains(&number)).await?;
        tell_groups_above(&self.store, self.format(), None, memory).await?;
        Ok(closed)
    }

    async fn move_into_place(&self, waiting: BTreeMap<usize, ChunkSet>, memory: u64) -> Result<()> {
        let Some(revising) = &self.revising else { return Ok(()) };
        let at_once = (memory / Store::RELOCATION_BYTES).clamp(1, SMALL_REQUESTS as u64) as usize;
        for (array, waiting) in waiting {
            let array = &self.manifest.arrays[array];
            let relocate = |index: Vec<u64>| async move {
                let from = key::join(&array.path, &temporary_name(&revising.owner, ravel(&index, &array.grid)));
                self.store.relocate(&from, &array.key(&index)).await
            };
            stream::iter(waiting.into_indices()).map(Ok).try_for_each_concurrent(at_once, relocate).await?;
        }
        Ok(())
    }

    async fn move_attachments_into_place(&self, contents: &Contents, revised: &Revised) -> Result<()> {
        let Some(revising) = &self.revising else { return Ok(()) };
        for &number in &contents.waiting_attachments {
            if let Some(key) = revised.attachments.get(&self.manifest.attachments[number]) {
                self.store.relocate(&revising.waiting_key(key), key).await?;
            }
        }
        Ok(())
    }

    /// Removes what waited, what attempts left, objects beyond the arrays' ends, and those of `abandoned` arrays.
    async fn tidy(&self, contents: &Contents, abandoned: &BTreeSet<String>) -> Result<()> {
        let nodes: BTreeSet<&str> = self.manifest.documents.iter().map(|document| key::parent(&document.key)).collect();
        let is_array =
            |path: &str| self.manifest.array_at(path).is_some() || abandoned.contains(path) && !nodes.contains(path);
        let is_stray = |key: &str| {
            self.manifest.object_at(key).is_none()
                && key::splits(key).any(|(path, rest)| is_chunk_name(rest) && is_array(path))
        };
        let has_waited = !contents.waiting_attachments.is_empty() || contents.pending.iter().any(|set| !set.is_empty());
        if contents.has_strays || !contents.temporaries.is_empty() || has_waited {
            self.store.delete_where("", |key| is_temporary(key) || is_stray(key)).await?;
        }
        for file in self.ledger.attempts(|turn| self.tasks.contains(&turn.task)).await? {
            self.clear_attempt(&file, (file.turn.stage == Stage::Gather).then_some(&self.store), &[]).await?;
        }
        self.abort_left_uploads().await
    }
}

/// For each array, the objects that are still to be moved into place, and to be deleted.
struct Due {
    waiting: BTreeMap<usize, ChunkSet>,
    doomed: BTreeMap<usize, ChunkSet>,
}

impl Due {
    /// What is no longer there was moved, or deleted, by a publishing that was cut off.
    fn new(revised: &Revised, contents: &Contents) -> Self {
        Self {
            waiting: common(&revised.pending, &contents.pending),
            doomed: common(&revised.emptied, &contents.objects),
        }
    }
}

/// For each array, the members of `listed` that `exist`, unless there are none.
fn common(listed: &BTreeMap<usize, ChunkSet>, exist: &[ChunkSet]) -> BTreeMap<usize, ChunkSet> {
    let of_array = |(&array, listed): (&usize, &ChunkSet)| {
        let mut both = exist.get(array)?.clone();
        both.keep_only(listed);
        (!both.is_empty()).then_some((array, both))
    };
    listed.iter().filter_map(of_array).collect()
}
