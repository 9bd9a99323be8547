//! What a job keeps of an archive beside its dataset: where the parts are, and what the index takes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;

use super::place::Place;
use super::stamps::{Stamp, stamps};
use crate::budget::lock;
use crate::error::Result;
use crate::key;
use crate::store::{Children, Index, IndexMember, Location, Store, Visit, VisitOrigin};
use crate::zarr::members::{Member, Stretch};
use crate::zarr::{Dataset, Encoding};

/// A stretch is also a range in each of the planner's copies of its axis.
pub const STRETCH_BYTES: u64 = size_of::<Stretch>() as u64 + 384;
const ENCODING_BYTES: u64 = size_of::<Encoding>() as u64 + 512;

pub struct Archive {
    /// By the numbers that members have.
    pub places: Vec<Place>,
    /// The roots of the parts that are datasets.
    datasets: Vec<Arc<Store>>,
    /// All that the index was made from, beside the files. `None`: it cannot be saved, or has been.
    pub(super) unsaved: Option<String>,
    /// Until the job is recorded, which is before its pools take the memory.
    scans: Mutex<Option<Bytes>>,
    resident: u64,
    is_remote: bool,
}

impl Archive {
    pub(super) fn new(
        places: Vec<Place>,
        datasets: Vec<Arc<Store>>,
        dataset: &Dataset,
        unsaved: Option<String>,
        scans: Option<Bytes>,
    ) -> Self {
        let parts = places.iter().map(Place::resident_bytes).chain(datasets.iter().map(|store| store.resident_bytes()));
        let is_remote =
            places.iter().any(|place| place.location.is_remote()) || datasets.iter().any(|store| store.is_remote());
        Self {
            resident: parts.sum::<u64>() + index_bytes(dataset),
            is_remote,
            places,
            datasets,
            unsaved,
            scans: Mutex::new(scans),
        }
    }

    /// The file that lets an update pass over the files that have not changed.
    pub fn take_scans(&self) -> Option<Bytes> {
        lock(&self.scans).take()
    }

    /// The stamps that the parts have now.
    pub async fn stamps(&self) -> Result<Vec<Option<Stamp>>> {
        let files: Vec<Store> = self.places.iter().filter(|place| place.is_file()).map(Place::store).collect();
        let mut found = stamps(&files).await?.into_iter();
        self.places.iter().map(|place| place.is_file().then(|| found.next()).flatten().unwrap_or(Ok(None))).collect()
    }

    /// A store without keys, which stands for the archive where a job asks what its source takes, and where it lies.
    pub(super) fn store(self: &Arc<Self>, url: String) -> Store {
        let parts = if self.places.len() == 1 { "1 part".to_owned() } else { format!("{} parts", self.places.len()) };
        Store::indexed(self.clone(), url, format!("{parts}; {}", self.places[0].store().describe()))
    }
}

fn index_bytes(dataset: &Dataset) -> u64 {
    let (mut bytes, mut encodings) = (0, HashSet::new());
    for members in dataset.arrays.iter().filter_map(|array| array.members.as_ref()) {
        let mut parts = HashSet::new();
        for Member { part, encoding, places, conversion, .. } in members.stretches.iter().map(|stretch| &stretch.member)
        {
            bytes += STRETCH_BYTES + if encodings.insert(Arc::as_ptr(encoding)) { ENCODING_BYTES } else { 0 };
            if parts.insert(part) {
                bytes += places.resident_bytes() + if conversion.is_some() { 192 } else { 0 };
            }
        }
    }
    bytes
}

#[async_trait]
impl Index for Archive {
    async fn find(&self, _key: &str) -> Result<Option<IndexMember>> {
        Ok(None)
    }

    async fn list(&self, _folder: &str, _visit: Visit<'_>) -> Result<bool> {
        Ok(false)
    }

    async fn children(&self, _folder: &str) -> Result<Option<Children>> {
        Ok(None)
    }

    async fn origins(&self, visit: VisitOrigin<'_>) -> Result<()> {
        for Place { location, stamp, .. } in &self.places {
            let inside = || location.with_path(&key::join(location.path(), "zarr.json"));
            visit(if stamp.is_some() { location.clone() } else { inside() })?;
        }
        for dataset in &self.datasets {
            dataset.origins(visit).await?;
        }
        Ok(())
    }

    async fn open_origin(&self, origin: &Location) -> Result<Option<Store>> {
        let is_beside = |place: &&Place| place.location.with_path(origin.path()).to_string() == origin.to_string();
        if let Some(place) = self.places.iter().find(is_beside) {
            return Ok(Some(place.with_path(origin.path()).store()));
        }
        for dataset in self.datasets.iter().filter(|dataset| dataset.local_path().is_none()) {
            if let Some(store) = dataset.open_origin(origin).await? {
                return Ok(Some(store));
            }
        }
        Ok(None)
    }

    fn resident_bytes(&self) -> u64 {
        self.resident
    }

    fn most_resident_bytes(&self) -> u64 {
        self.resident
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}
