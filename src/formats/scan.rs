//! Scans the parts side by side, and keeps once what many of them share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, stream};
use tracing::info;
use xxhash_rust::xxh3::xxh3_128;

use super::file::Fault;
use super::part::{Form, Part, Variable};
use super::place::Place;
use super::problems::Problems;
use super::room::Room;
use super::saved_scans;
use super::scan_part::{Scanned, scan_part};
use super::spec::SourceSpec;
use crate::error::{Error, Result};
use crate::key;
use crate::request::vars;
use crate::store::Policy;
use crate::units::MIB;
use crate::zarr::members::Places;
use crate::zarr::{Array, Encoding};

/// From a disk, and over a network.
const PARTS_AT_ONCE: (usize, usize) = (8, 32);
/// A part that needs more than its share is scanned again, alone.
const LEAST_SHARE: u64 = 8 * MIB;
/// The names that are kept for suggestions.
const MAX_PATHS: usize = 1000;
const FIRST_LINE: Duration = Duration::from_secs(1);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

pub struct Scan {
    /// Those that have anything that is wanted, in the order given.
    pub parts: Vec<Part>,
    /// One of each path.
    pub unreadable: BTreeMap<String, Array>,
    /// For the job's record.
    pub to_save: Option<Bytes>,
}

/// How many parts are read at once.
pub fn at_once(is_remote: bool) -> usize {
    if is_remote { PARTS_AT_ONCE.1 } else { PARTS_AT_ONCE.0 }
}

pub async fn scan(
    places: &[Place],
    spec: &SourceSpec<'_>,
    room: &mut Room<'_>,
    problems: &mut Problems,
) -> Result<Scan> {
    let (working, meter) = (room.working(), &spec.policy.meter);
    let most = at_once(places.iter().any(|place| place.location.is_remote())).min(places.len());
    let at_once = ((working / LEAST_SHARE) as usize).min(most).max(1);
    let datasets = places.iter().filter(|place| !place.is_file()).count().max(1) as u64;
    let shared =
        &Policy { index_memory: (working / datasets).min(working / at_once as u64).max(MIB), ..spec.policy.clone() };
    let alone = &Policy { index_memory: working.max(MIB), ..spec.policy.clone() };
    let reads_labels = spec.reads_labels(places.len());
    let scan = |number: usize, memory, policy| scan_part(number, &places[number], spec, reads_labels, memory, policy);

    meter.enter("scanning");
    let known = saved_scans::load(places, spec, working).await?;
    let mut unknown: BTreeSet<usize> = (0..places.len()).collect();
    known.parts.iter().for_each(|part| _ = unknown.remove(&part.number));
    meter.parts.add(unknown.len() as u64);
    let mut keeper = Keeper::new(unknown.len(), spec, room, problems);
    for part in known.parts {
        keeper.keep(Scanned { part, unreadable: Vec::new(), is_meant: known.is_meant.clone(), paths: Vec::new() });
    }
    let mut scans =
        stream::iter(unknown.clone()).map(|number| scan(number, working / at_once as u64, shared)).buffered(at_once);
    let mut again = Vec::new();
    for (number, place) in unknown.into_iter().map(|number| (number, &places[number])) {
        match scans.next().await.ok_or(Error::Cancelled)? {
            Err(Error::BudgetTooSmall { .. } | Error::Chunk { .. }) if at_once > 1 => again.push(number),
            // The limits on a Zarr document and on an index of references follow from the memory too.
            Err(Error::Metadata { .. }) if at_once > 1 && !place.is_file() => again.push(number),
            outcome => keeper.take(place, outcome)?,
        }
    }
    for number in again {
        keeper.take(&places[number], scan(number, working, alone).await)?;
    }
    keeper.finish(places)
}

struct Keeper<'a, 'b> {
    spec: &'a SourceSpec<'a>,
    room: &'a mut Room<'b>,
    problems: &'a mut Problems,
    scan: Scan,
    forms: HashMap<u128, Arc<Form>>,
    encodings: HashMap<u128, Arc<Encoding>>,
    values: HashMap<u128, Arc<[u8]>>,
    is_meant: Vec<bool>,
    paths: BTreeSet<String>,
    count: usize,
    next_line: Instant,
}

/// The copy of `value` that is in `known` under `digest`, and whether that is new.
fn share<T: ?Sized>(known: &mut HashMap<u128, Arc<T>>, digest: &[u8], value: &mut Arc<T>) -> bool {
    let shared = known.entry(xxh3_128(digest)).or_insert_with(|| value.clone());
    let is_new = Arc::ptr_eq(shared, value);
    *value = shared.clone();
    is_new
}

impl<'a, 'b> Keeper<'a, 'b> {
    fn new(count: usize, spec: &'a SourceSpec<'a>, room: &'a mut Room<'b>, problems: &'a mut Problems) -> Self {
        let scan = Scan { parts: Vec::new(), unreadable: BTreeMap::new(), to_save: None };
        let (is_meant, next_line) = (vec![false; spec.vars.len() + spec.drop.len()], Instant::now() + FIRST_LINE);
        let (forms, encodings, values, paths) = Default::default();
        Self { spec, room, problems, scan, forms, encodings, values, is_meant, paths, count, next_line }
    }

    fn take(&mut self, place: &Place, outcome: Result<Scanned>) -> Result<()> {
        let scanned = self.spec.policy.meter.parts_scanned.add(1);
        if Instant::now() >= self.next_line {
            info!("scanning: {scanned} of {} parts", self.count);
            self.next_line = Instant::now() + BETWEEN_LINES;
        }
        match outcome {
            Ok(scanned) => self.keep(scanned),
            Err(Error::BudgetTooSmall { .. }) => self.problems.add(place.unusable(Fault::Memory(self.room.working()))),
            Err(error @ (Error::Unavailable { .. } | Error::Cancelled | Error::System { .. })) => return Err(error),
            Err(error @ Error::Chunk { .. }) => self.problems.add(place.unusable(error)),
            Err(error) => self.problems.add(error.into_refusal()),
        }
        Ok(())
    }

    fn keep(&mut self, Scanned { mut part, unreadable, is_meant, paths }: Scanned) {
        self.is_meant.iter_mut().zip(is_meant).for_each(|(anywhere, here)| *anywhere |= here);
        self.paths.extend(paths.into_iter().take(MAX_PATHS.saturating_sub(self.paths.len())));
        for array in unreadable {
            if let Err(Error::Unsupported { problem, .. }) = &array.encoding {
                let name = key::shown(&array.path);
                let error = part
                    .place
                    .unusable(format!("cannot read '{name}': {problem}. To leave it out, give --drop {name}"));
                self.problems.add_for(&array.path, problem, &part.place.location, error);
            }
            if self.scan.unreadable.len() < MAX_PATHS {
                self.scan.unreadable.entry(array.path.clone()).or_insert(array);
            }
        }
        let bytes: u64 = part.variables.iter_mut().map(|variable| self.share(variable)).sum();
        part.variables.shrink_to_fit();
        if !self.room.fits(bytes + part.store.resident_bytes()) {
            // The scan goes on, so that the refusal can say how much is needed.
            (self.scan.parts, self.forms, self.encodings, self.values) = Default::default();
        } else if !part.variables.is_empty() {
            self.scan.parts.push(part);
        }
    }

    /// Returns the memory that `variable` adds.
    fn share(&mut self, Variable { form, member, values }: &mut Variable) -> u64 {
        let mut bytes = (size_of::<Variable>() + member.path.len() + 64) as u64 + member.places.resident_bytes();
        let described = format!("{form:?}");
        if share(&mut self.forms, described.as_bytes(), form) {
            bytes += (size_of::<Form>() + 3 * described.len()) as u64;
        }
        // The codecs of Zarr may have settings that they do not show.
        let described = format!("{:?}", member.encoding);
        if matches!(member.places, Places::Objects)
            || share(&mut self.encodings, described.as_bytes(), &mut member.encoding)
        {
            bytes += (size_of::<Encoding>() + 2 * described.len()) as u64;
        }
        if let Some(values) = values
            && share(&mut self.values, &values.clone(), values)
        {
            bytes += values.len() as u64 + 96;
        }
        bytes
    }

    fn finish(mut self, places: &[Place]) -> Result<Scan> {
        self.room.hold(0)?;
        let names = self.spec.vars.iter().chain(self.spec.drop);
        for (name, _) in names.zip(&self.is_meant).filter(|(_, is_meant)| !**is_meant && !self.paths.is_empty()) {
            self.problems.add(vars::unknown(name, self.paths.iter().map(String::as_str)));
        }
        self.scan.parts.sort_by_key(|part| part.number);
        if self.spec.usage.saved().is_renewed && self.room.affords(0) {
            let saved = saved_scans::save(places, &self.scan.parts, &self.is_meant, self.spec);
            self.scan.to_save = saved.filter(|bytes| self.room.affords(bytes.len() as u64));
        }
        Ok(self.scan)
    }
}
