//! Keeping what a job writes apart from what it reads: first by the places' names, then by what the stores hold.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

use super::destination::Destination;
use super::layout::Source;
use super::options::Job;
use crate::error::{Error, Result};
use crate::key;
use crate::store::{Location, Part, Sighting, Store};
use crate::units::MIB;
use crate::zarr::{ZarrFormat, is_chunk_name};

/// Larger documents are not compared.
const COMPARED_BYTES: u64 = MIB / 4;

/// Refuses a location to be written that is, contains or lies inside one to be kept.
fn keep_apart(written: (&str, &Location), kept: (&str, &Location)) -> Result<()> {
    let name = |(role, location): (&str, &Location)| format!("the {role} {location}");
    if written.1.overlaps(kept.1) { Err(Error::Overlap { written: name(written), kept: name(kept) }) } else { Ok(()) }
}

/// Refuses places whose names overlap, for the stores of these task ids.
pub fn check_names(job: &Job, destination: &Destination, ids: Range<u32>) -> Result<()> {
    // A scratch folder may well contain the source, as /tmp does: only what is made inside it is written.
    let inside = |folder: &Location| folder.with_path(&key::join(folder.path(), "rechunk-"));
    let scratch = job.options.scratch.as_deref().map(|folder| inside(&folder.into()));
    let folders = [("--scratch", scratch), ("--shared-scratch", job.shared_scratch.as_ref().map(inside))];
    let keep_scratch_from = |(role, kept): (&str, &Location)| {
        let overlapping =
            folders.iter().find(|(_, folder)| folder.as_ref().is_some_and(|folder| folder.overlaps(kept)));
        overlapping.map_or(Ok(()), |(option, _)| {
            Err(Error::Overlap { written: format!("the folder of {option}"), kept: format!("the {role} {kept}") })
        })
    };
    let (source, record) = (("source", &job.source), ("job's record", &destination.state));
    for id in destination.distinct(ids) {
        let target = ("target", &destination.location(id));
        keep_apart(target, source).and(keep_apart(record, target)).and(keep_scratch_from(target))?;
    }
    keep_apart(record, source).and(keep_scratch_from(source)).and(keep_scratch_from(record))
}

/// Refuses a place to be written that is the source, or lies inside it, under another name.
///
/// If it does, its path ends with its way from the source's root.
pub async fn check_outside(role: &str, written: &Store, source: &Source) -> Result<()> {
    let path = written.root();
    let ways = key::splits(path).map(|(_, way)| way).filter(|way| key::is_contained(way));
    let ways: BTreeSet<&str> = ways.chain([""]).collect();
    let places = ways.into_iter().map(|way| source.store.sub(way)).collect();
    match written.probe(&[""], places).await {
        Ok(Sighting::Found) => Err(same_place(role, written, &format!("the source {}", source.store.url("")))),
        // A store that takes no probe, such as a full one, is about to fail the run in its usual way.
        Ok(Sighting::Absent | Sighting::Refused) | Err(Error::Store { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Refuses to delete a store that holds any of the source's data. `nodes` are the folders of its arrays and groups.
pub async fn check_doomed(target: &Location, store: &Store, nodes: &[&str], source: &Source) -> Result<()> {
    let (dataset, kept) = (&source.dataset, format!("the source's data, read from {}", source.store.url("")));
    let mut places = origins(target, source).await?;
    let paths = dataset.groups.iter().map(|group| &group.path).chain(dataset.arrays.iter().map(|array| &array.path));
    places.extend(paths.map(|path| source.store.sub(path)));
    match store.probe(nodes, places).await? {
        Sighting::Found => Err(same_place("target", store, &kept)),
        Sighting::Refused if looks_like_source(store, nodes, source).await? => {
            let problem = format!(
                "it looks just like the source, whose server does not say whether the two are one store. If {target} \
                 is only a copy, delete it yourself"
            );
            Err(Error::TargetInTheWay { target: target.to_string(), problem })
        }
        Sighting::Absent | Sighting::Refused => Ok(()),
    }
}

fn same_place(role: &str, written: &Store, kept: &str) -> Error {
    let written = format!("the {role} {}", written.url(""));
    Error::Overlap { written, kept: format!("{kept} (a file that was put into the one showed in the other)") }
}

/// The folders that could be arrays, among those that the source's links or references lead into.
async fn origins(target: &Location, source: &Source) -> Result<Vec<Store>> {
    let (mut seen, mut folders) = (HashSet::new(), Vec::new());
    let mut visit = |origin: Location| {
        keep_apart(("target", target), ("source's data", &origin))?;
        let path = if origin.is_remote() { origin.path().to_owned() } else { origin.canonical() };
        for folder in array_folders(&path).into_iter().map(|folder| origin.with_path(folder)) {
            if seen.insert(xxh3_128(folder.to_string().as_bytes())) {
                folders.push(folder);
            }
        }
        Ok(())
    };
    source.store.origins(&mut visit).await?;
    let mut stores = Vec::new();
    for folder in &folders {
        stores.push(source.store.open_origin(folder).await?);
    }
    Ok(stores)
}

/// The folders that may be the array of the object at `path`.
fn array_folders(path: &str) -> Vec<&str> {
    let splits: Vec<_> = key::splits(path).take_while(|(_, name)| is_chunk_name(name)).collect();
    match splits.last() {
        None => vec![key::parent(path)],
        // Zarr v3's prefix shows where the key begins, unless it is the name of a v2 array.
        Some((folder, name)) if name.starts_with("c/") => vec![folder, &path[..path.len() - name.len() + 1]],
        Some(_) => splits.into_iter().map(|(folder, _)| folder).collect(),
    }
}

/// Whether the document of every array of the source stands, byte for byte, in one of the `nodes` of `store`.
async fn looks_like_source(store: &Store, nodes: &[&str], source: &Source) -> Result<bool> {
    let name = if source.dataset.format == ZarrFormat::V2 { ".zarray" } else { "zarr.json" };
    let digest = async |store: &Store, node: &str| {
        let found = store.get_part(&key::join(node, name), Part::First(COMPARED_BYTES)).await?;
        Ok::<_, Error>(found.map(|bytes| xxh3_128(&bytes)))
    };
    let mut held = HashSet::new();
    for node in nodes {
        held.extend(digest(store, node).await?);
    }
    for array in &source.dataset.arrays {
        // Where only the consolidated metadata can be read, this says nothing either way.
        if digest(&source.store, &array.path).await.is_ok_and(|found| found.is_some_and(|d| !held.contains(&d))) {
            return Ok(false);
        }
    }
    Ok(!held.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_objects_path_gives_the_folders_that_may_be_its_array() {
        assert_eq!(array_folders("data/1990.nc"), ["data"]);
        assert_eq!(array_folders("a.zarr/v/0.1"), ["a.zarr/v"]);
        assert_eq!(array_folders("a.zarr/v/c/7/1"), ["a.zarr/v", "a.zarr/v/c"]);
        assert_eq!(array_folders("image/0/7/1"), ["image/0/7", "image/0", "image"]);
        assert_eq!(array_folders("c/0"), ["", "c"]);
    }
}
