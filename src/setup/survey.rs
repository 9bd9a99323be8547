//! What the source holds inside the selection: which objects exist, how large they are, and in which versions.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::coordinates::{Room, digest_values, is_known_by_values};
use super::objects::{Digest, Objects, Tally, first_object};
use super::selected::Selected;
use super::source::Source;
use super::spec::place_name;
use super::stretches;
use crate::engine::Stored;
use crate::error::{Error, Result};
use crate::formats::Stamp;
use crate::grid::product;
use crate::record::{SlabFile, SurveyFile};
use crate::store::{Part, SMALL_REQUESTS, Store};
use crate::units::KIB;
use crate::zarr::members::Places;
use crate::zarr::{LeftOut, Reason, Transfer};

/// To see whether its version is steady, an object is watched for over a second, the unit of HTTP's times.
const VERSION_CHECKS: u32 = 8;
const VERSION_PAUSE: Duration = Duration::from_millis(160);
const COMPARED_BYTES: u64 = 32 * KIB;
/// The segments of all arrays together, and of one array for each task.
const MOST_SEGMENTS: u64 = 1 << 16;
const SEGMENTS_A_TASK: u64 = 8;
/// The slabs of all axes of all arrays together, and of one axis. Each takes about this much on its way to the record.
const MOST_SLABS: (u64, u64) = (1 << 17, 1 << 12);
const SLAB_BYTES: u64 = 128;
const MOST_LEFT_OUT: usize = 1000;
/// A source of no more objects than a page of a listing has, in few arrays, is surveyed whole by every task.
const SMALL_SOURCE: (u64, usize) = (1000, 16);

/// How much of an array is surveyed.
#[derive(Clone, PartialEq)]
pub enum Scope {
    All,
    /// The objects with these indices along the first axis.
    Rows(Range<u64>),
    Nothing,
}

/// For each array of a job.
pub struct Survey {
    pub stored: Vec<Arc<Stored>>,
    pub digests: Vec<Digest>,
    /// Some of the other files in the arrays' folders.
    pub left_out: Vec<LeftOut>,
    scopes: Vec<Scope>,
    /// What lets later tasks survey their own rows alone.
    pub file: Option<SurveyFile>,
    /// What lets a later update find what has changed. It is taken out when the job is recorded, to free its memory.
    pub slabs: Mutex<Option<SlabFile>>,
}

impl Survey {
    /// Whether a task gains from surveying only what it reads. The index of an archive knows its files without one.
    pub fn is_worth_dividing(source: &Source, transfers: &[Arc<Transfer>]) -> bool {
        let is_large = |transfer: &Arc<Transfer>| product(&transfer.source.objects()) > SMALL_SOURCE.0;
        source.tasks > 1
            && source.archive.is_none()
            && (transfers.len() > SMALL_SOURCE.1 || transfers.iter().any(is_large))
    }

    /// Surveys all of the selection. Coordinates are read within `memory`.
    pub async fn take(source: &Source, transfers: &[Arc<Transfer>], memory: u64) -> Result<Self> {
        let wanted = (SEGMENTS_A_TASK * u64::from(source.tasks)).min(MOST_SEGMENTS / transfers.len().max(1) as u64);
        let segments = if Self::is_worth_dividing(source, transfers) { wanted.max(1) } else { 0 };
        let axes: u64 = transfers.iter().map(|transfer| transfer.picks.len() as u64).sum();
        let slabs = (MOST_SLABS.0.min(memory / SLAB_BYTES) / axes.max(1)).min(MOST_SLABS.1);
        Self::new(source, transfers, vec![Scope::All; transfers.len()], (segments, slabs), memory).await
    }

    /// See [`Objects::survey_rows`] for when the result holds.
    pub async fn take_within(
        source: &Source,
        transfers: &[Arc<Transfer>],
        scopes: Vec<Scope>,
        memory: u64,
    ) -> Result<Self> {
        Self::new(source, transfers, scopes, (0, 0), memory).await
    }

    async fn new(
        source: &Source,
        transfers: &[Arc<Transfer>],
        scopes: Vec<Scope>,
        (segments, slabs): (u64, u64),
        memory: u64,
    ) -> Result<Self> {
        // The index was made from the files as they were then.
        let places = source.archive.iter().flat_map(|archive| &archive.places);
        let stamps = places.clone().map(|place| place.stamp.clone()).collect();
        let names = places.filter(|_| slabs > 0).map(|place| place_name(&place.location)).collect();
        let surveyor =
            Surveyor { source, transfers, scopes: &scopes, segments, slabs, stamps, names, room: Room::new(memory) };
        let (mut stored, mut digests, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut file = SurveyFile { format: SurveyFile::FORMAT, arrays: BTreeMap::new() };
        let mut slab_file = SlabFile { format: SlabFile::FORMAT, arrays: BTreeMap::new() };
        let mut tallies = surveyor.each();
        while let Some(tally) = tallies.try_next().await? {
            file.arrays.extend(tally.segments.map(|segments| (stored.len(), segments)));
            slab_file.arrays.extend(tally.slabs.map(|slabs| (transfers[stored.len()].path.clone(), slabs)));
            stored.push(Arc::new(tally.stored));
            digests.push(tally.digest);
            let strays = tally.strays.into_iter().take(MOST_LEFT_OUT - left_out.len());
            left_out.extend(strays.map(|key| LeftOut::new(key, Reason::InArray)));
        }
        drop(tallies);
        Ok(Self {
            stored,
            digests,
            left_out,
            scopes,
            file: (segments > 0).then_some(file),
            slabs: Mutex::new((slabs > 0).then_some(slab_file)),
        })
    }

    /// Surveys again, and returns the number of the first array that has changed.
    pub async fn first_change(
        &self,
        source: &Source,
        transfers: &[Arc<Transfer>],
        memory: u64,
    ) -> Result<Option<usize>> {
        let stamps = if let Some(archive) = &source.archive { archive.stamps().await? } else { Vec::new() };
        let surveyor = Surveyor {
            source,
            transfers,
            scopes: &self.scopes,
            segments: 0,
            slabs: 0,
            stamps,
            names: Vec::new(),
            room: Room::new(memory),
        };
        let (mut surveys, mut rewritten) = (surveyor.each(), Vec::new());
        for (number, before) in self.digests.iter().enumerate() {
            match surveys.try_next().await {
                Ok(Some(now)) if now.digest == *before => {}
                Ok(Some(now)) if now.digest.sizes == before.sizes => rewritten.push(number),
                // Or a coordinate that could be read before, and no longer can.
                Ok(_) | Err(Error::Chunk { .. }) => return Ok(Some(number)),
                Err(error) => return Err(error),
            }
        }
        rewritten.truncate(SMALL_REQUESTS);
        let checks = rewritten.iter().map(|&number| {
            let (store, key) = sample(source, &transfers[number], &self.stored[number]);
            has_steady_version(store, key)
        });
        if let Some(at) = try_join_all(checks).await?.into_iter().position(|is_steady| is_steady) {
            return Ok(Some(rewritten[at]));
        }
        if !rewritten.is_empty() {
            warn!(
                "the source's server gives an unchanged object a new ETag or time whenever it is asked, so a rewrite \
                 that keeps the size goes unnoticed"
            );
        }
        Ok(None)
    }
}

/// An object that the array is read from.
fn sample<'a>(source: &'a Source, transfer: &'a Transfer, stored: &Stored) -> (&'a Store, String) {
    match transfer.members.as_ref().map(|members| &members.stretches[0].member) {
        None => (&source.store, first_object(&transfer.path, transfer, stored)),
        Some(member) if matches!(member.places, Places::Objects) => {
            (&member.store, member.key(&vec![0; member.encoding.shape.len()]))
        }
        Some(member) => (&member.store, String::new()),
    }
}

/// False if the object's version changes while its bytes do not, as on servers that make up each answer anew.
async fn has_steady_version(store: &Store, key: String) -> Result<bool> {
    let (mut versions, mut contents) = (HashSet::new(), HashSet::new());
    for _ in (0..VERSION_CHECKS).filter(|_| store.is_remote()) {
        versions.insert(store.head(&key).await?.map(|entry| entry.version));
        match store.get_part(&key, Part::First(COMPARED_BYTES)).await {
            Err(Error::Chunk { .. }) => return Ok(true),
            found => contents.insert(found?.map(|bytes| xxh3_64(&bytes))),
        };
        tokio::time::sleep(VERSION_PAUSE).await;
    }
    Ok(versions.len() <= 1 || contents.len() > 1)
}

/// Tells which objects of the source exist, for one part of the selection after another, from one survey.
#[derive(Default)]
pub struct SurveyOnce(OnceCell<Vec<Stored>>);

impl SurveyOnce {
    /// `transfers` has one for each array of the job.
    pub async fn stored(&self, source: &Source, transfers: &[Arc<Transfer>]) -> Result<Vec<Stored>> {
        let of_all = |number: usize| async move {
            let (Transfer { path, source: encoding, members: None, .. }, choice) =
                (&*transfers[number], &source.resolved.choices[number])
            else {
                return Ok(Stored::default());
            };
            Objects::new(&source.store, path, encoding, &choice.picks).survey(0).await.map(|tally| tally.stored)
        };
        let surveying = || stream::iter(0..transfers.len()).map(of_all).buffered(SMALL_REQUESTS).try_collect();
        let of_part = |(transfer, all): (&Arc<Transfer>, &Stored)| match &transfer.members {
            Some(members) => stretches::stored(members, transfer),
            None => {
                let (selected, grid) = (Selected::new(&transfer.source, &transfer.picks), transfer.source.objects());
                Stored { present: all.present.as_ref().map(|present| selected.among(present, &grid)), ..*all }
            }
        };
        Ok(transfers.iter().zip(self.0.get_or_try_init(surveying).await?).map(of_part).collect())
    }
}

/// One pass over the arrays of a job.
struct Surveyor<'a> {
    source: &'a Source,
    transfers: &'a [Arc<Transfer>],
    scopes: &'a [Scope],
    segments: u64,
    slabs: u64,
    /// Of an archive's parts. Their names serve only the slabs.
    stamps: Vec<Option<Stamp>>,
    names: Vec<String>,
    room: Room,
}

impl Surveyor<'_> {
    fn each(&self) -> BoxStream<'_, Result<Tally>> {
        stream::iter(0..self.transfers.len()).map(|number| self.survey(number)).buffered(SMALL_REQUESTS).boxed()
    }

    async fn survey(&self, number: usize) -> Result<Tally> {
        let (store, array, transfer) = (&self.source.store, self.source.array(number), &*self.transfers[number]);
        let objects = Objects::new(store, &array.path, &transfer.source, &transfer.picks);
        let only = |stored, digest| Tally { stored, digest, segments: None, slabs: None, strays: Vec::new() };
        let tally = match (&self.scopes[number], &transfer.members) {
            (Scope::Nothing, _) => return Ok(only(Stored::default(), Digest::default())),
            (Scope::Rows(rows), _) => return objects.survey_rows(rows).await,
            (Scope::All, None) => objects.in_slabs(self.slabs).survey(self.segments).await?,
            (Scope::All, Some(members)) => {
                let (digest, each) = stretches::digest(members, &transfer.picks, &self.stamps).await?;
                let slabs =
                    (self.slabs > 0).then(|| stretches::slab_digests(members, &transfer.picks, &each, &self.names));
                Tally { slabs, ..only(stretches::stored(members, transfer), digest) }
            }
        };
        if is_known_by_values(array, transfer) {
            let values = digest_values(store, array, &transfer.picks[0], &self.room).await?;
            return Ok(only(tally.stored, Digest { versions: values, sizes: values as u64 }));
        }
        Ok(tally)
    }
}
