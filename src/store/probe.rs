//! Finds out whether two stores are one, whatever they are called: what is put into one shows in the other.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::handle::Store;
use super::temporary::probe_name;
use crate::error::{Error, Result};
use crate::key;

const LOOKS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sighting {
    Absent,
    /// A store does not say, as some refuse every key that is not public.
    Refused,
    Found,
}

impl Store {
    /// Puts a probe into each of these `folders`, looks for it at the root of each of `places`, and removes it.
    /// Returns what each place showed.
    pub async fn probe(&self, folders: &[&str], places: Vec<Self>) -> Result<Vec<Sighting>> {
        // A name that was never used before, so that no cache has an answer for it.
        let (name, (above, root)) = (&probe_name(), self.transient().nearest_existing());
        let keys: Vec<String> = folders.iter().map(|folder| key::join(&key::join(&root, folder), name)).collect();
        let looking = async {
            let contents = Bytes::from(name.clone());
            above.put_many(keys.iter().map(|key| (key.clone(), contents.clone())).collect()).await?;
            stream::iter(places).map(|place| look(place, name)).buffered(LOOKS_AT_ONCE).try_collect::<Vec<_>>().await
        };
        let sightings = looking.await;
        match above.delete(keys).await {
            Err(error) if sightings.as_ref().is_ok_and(|seen| !seen.contains(&Sighting::Found)) => Err(error),
            _ => sightings,
        }
    }
}

async fn look(place: Store, name: &str) -> Result<Sighting> {
    // Some web servers answer every address with a page, so the contents decide.
    match place.get(name, name.len() as u64).await {
        Ok(Some(contents)) if contents == name => Ok(Sighting::Found),
        Ok(_) | Err(Error::Chunk { .. }) => Ok(Sighting::Absent),
        Err(Error::Store { .. }) => Ok(Sighting::Refused),
        Err(other) => Err(other),
    }
}
