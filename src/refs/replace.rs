//! Putting a folder of references in the place of an earlier one, which opens until the new one is whole.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use futures::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use crate::error::{Error, Result};
use crate::store::{Entry, Store};
use crate::units::MIB;

/// The file that makes a folder of references open.
pub const INDEX: &str = ".zmetadata";
pub const MAX_FILE: u64 = 4096 * MIB;
const FILES_AT_ONCE: usize = 4;

pub fn in_the_way(target: String, problem: &str) -> Error {
    Error::TargetInTheWay {
        target,
        problem: format!("{problem}. Only references are replaced: choose another --output"),
    }
}

/// The references `name` in `folder`, and a folder beside them in which their successor is made.
pub struct Replacement<'a> {
    pub folder: &'a Store,
    pub name: &'a str,
}

impl Replacement<'_> {
    /// Also where the claim on the references is kept. Patterns for parts pass over names that end like this.
    pub fn workplace(&self) -> Store {
        self.folder.sub(&format!("{}.rechunk", self.name))
    }

    fn draft_key(&self) -> String {
        format!("{}.rechunk/new.parq", self.name)
    }

    pub fn draft(&self) -> Store {
        self.folder.sub(&self.draft_key())
    }

    fn backup(&self) -> Store {
        self.workplace().sub("old.parq")
    }

    /// Removes the draft and the backup, also those of a run that was killed.
    pub async fn tidy(&self) -> Result<()> {
        for name in ["new.parq", "old.parq"] {
            self.workplace().delete_where(name, |_| true).await?;
        }
        Ok(())
    }

    /// Makes the draft the references. `earlier` are the keys that they have now.
    pub async fn commit(&self, earlier: &[String]) -> Result<()> {
        if self.folder.exchange(&self.draft_key(), self.name).await? {
            return self.folder.sync().await;
        }
        let (output, draft, backup) = (self.folder.sub(self.name), self.draft(), self.backup());
        let mut fresh = BTreeSet::new();
        let mut visit = |entry: Entry| {
            fresh.insert(entry.key);
            ControlFlow::Continue(())
        };
        draft.list("", &mut visit).await?;
        fresh.remove(INDEX);

        // Files under new names are no part of the old references, which stay open meanwhile.
        let earlier: BTreeSet<String> = earlier.iter().filter(|key| *key != INDEX).cloned().collect();
        copy(&draft, &output, fresh.difference(&earlier)).await?;
        let changed = differing(&draft, &output, fresh.intersection(&earlier)).await?;
        copy(&output, &backup, changed.iter().chain([&INDEX.to_owned()])).await?;
        backup.sync().await?;
        if let Err(error) = swap(&draft, &output, &changed).await {
            // Without syncs, which all fail once one has.
            swap(&backup, &output.transient(), &changed).await.unwrap_or_else(|error| {
                warn!("the old references could not be put back, so run the same command again: {error}");
            });
            return Err(error);
        }
        output.delete(earlier.difference(&fresh).cloned().collect()).await
    }
}

/// Replaces files and then the index. Old and new files together would give wrong values, so it is closed meanwhile.
async fn swap(from: &Store, output: &Store, keys: &[String]) -> Result<()> {
    if !keys.is_empty() {
        output.delete(vec![INDEX.to_owned()]).await?;
    }
    output.sync().await?;
    copy(from, output, keys.iter()).await?;
    output.sync().await?;
    copy(from, output, [INDEX.to_owned()].iter()).await?;
    output.sync().await
}

async fn copy(from: &Store, to: &Store, keys: impl Iterator<Item = &String>) -> Result<()> {
    let copy = |key: String| async move {
        let gone = || Error::Store { location: from.url(&key), problem: "it has disappeared".to_owned() };
        to.put(&key, from.get(&key, MAX_FILE).await?.ok_or_else(gone)?).await
    };
    // Each copy is seen to its end, or one could land after the old files have been put back.
    let copies = stream::iter(keys.cloned().collect::<Vec<_>>()).map(copy).buffer_unordered(FILES_AT_ONCE);
    copies.collect::<Vec<_>>().await.into_iter().collect()
}

async fn differing(one: &Store, other: &Store, keys: impl Iterator<Item = &String>) -> Result<Vec<String>> {
    let compare = |key: String| async move {
        let differs = one.get(&key, MAX_FILE).await? != other.get(&key, MAX_FILE).await?;
        Ok::<_, Error>(differs.then_some(key))
    };
    let compared = stream::iter(keys.cloned().collect::<Vec<_>>()).map(compare).buffered(FILES_AT_ONCE);
    Ok(compared.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}
