//! Whether a path is a file, a dataset, a folder of files or nothing.

use futures::{StreamExt, TryStreamExt, stream};

use super::candidates::{Candidate, Seen};
use super::file::has_signature;
use super::pattern::{is_dataset_name, is_netcdf_name, is_passed_over, numbered_pieces};
use super::place::Place;
use super::stamps::{Stamp, stamps};
use crate::error::{Error, Result};
use crate::key;
use crate::store::{Children, Part, SMALL_REQUESTS, Store};
use crate::zarr::is_metadata_key;

/// A folder whose files have no telling names is an archive if one of the first so many is NetCDF.
const SNIFFED: usize = 8;

/// What a candidate is.
pub enum Found {
    Nothing,
    Part(Place),
    /// The files of a folder that are parts, and the names of what is not.
    Files(Vec<Place>, Vec<String>),
    Unusable(Error),
}

pub async fn classify(candidates: &[Candidate]) -> Result<Vec<Found>> {
    let may_be_file = |candidate: &&Candidate| candidate.seen != Seen::Folder;
    let files: Vec<Store> = candidates.iter().filter(may_be_file).map(|candidate| candidate.place.store()).collect();
    let mut stamps = stamps(&files).await?.into_iter();
    let mut stamp_of = |candidate| may_be_file(&candidate).then(|| stamps.next()).flatten().unwrap_or(Ok(None));
    let looks: Vec<_> = candidates.iter().map(|candidate| (candidate, stamp_of(candidate))).collect();
    let look = |at: usize| look_at(looks[at].0, looks[at].1.clone());
    stream::iter(0..looks.len()).map(look).buffered(SMALL_REQUESTS).try_collect().await
}

async fn look_at(Candidate { place, seen, .. }: &Candidate, stamp: Result<Option<Stamp>>) -> Result<Found> {
    let path = place.location.path();
    let is_meant_as_file = *seen == Seen::File || is_netcdf_name(path);
    match stamp {
        Ok(Some(_)) if is_dataset_name(path) => return Ok(Found::Part(place.clone())),
        Ok(Some(stamp)) if is_meant_as_file || !is_index_page(place).await => {
            return Ok(Found::Part(Place { stamp: Some(stamp), ..place.clone() }));
        }
        Err(error) if is_meant_as_file => return Ok(Found::Unusable(error.into_refusal())),
        // A store that denies listing also denies the keys that do not exist.
        Ok(_) | Err(_) => {}
    }
    let Children { folders, mut files } = place.store().try_children("").await?.unwrap_or_default();
    if folders.is_empty() && files.is_empty() {
        return Ok(match seen {
            Seen::Guessed | Seen::Folder => Found::Nothing,
            _ if is_meant_as_file => Found::Unusable(place.unusable("there is no such file, or it is a broken link")),
            _ => Found::Part(place.clone()),
        });
    }
    if files.iter().any(|name| is_metadata_key(name)) {
        return Ok(Found::Part(place.clone()));
    }
    files.retain(|name| !name.starts_with('.'));
    files.sort_by_cached_key(|name| numbered_pieces(name));
    let (parts, mut others) = sort_out(place, files).await?;
    others.extend(folders.iter().filter(|name| !is_passed_over(name)).map(|name| format!("{name}/")));
    Ok(if parts.is_empty() { Found::Part(place.clone()) } else { Found::Files(parts, others) })
}

/// Web servers answer for a folder as for a file.
async fn is_index_page(place: &Place) -> bool {
    let store = place.store();
    for key in ["zarr.json", ".zgroup", ".zarray"].into_iter().filter(|_| store.is_remote()) {
        if matches!(store.head(key).await, Ok(Some(_))) {
            return !is_netcdf(&store).await.unwrap_or(false);
        }
    }
    false
}

async fn is_netcdf(file: &Store) -> Result<bool> {
    // An empty file is not opened: it may be a pipe, which would wait for a writer.
    if file.head("").await?.is_none_or(|entry| entry.size < 8) {
        return Ok(false);
    }
    Ok(file.get_part("", Part::Range(0..8)).await?.is_some_and(|start| has_signature(&start)))
}

/// The `files` of a folder that are NetCDF or HDF5, by their names or else by their first bytes, and the others.
async fn sort_out(folder: &Place, files: Vec<String>) -> Result<(Vec<Place>, Vec<String>)> {
    let place = |name: &str| folder.with_path(&key::join(folder.location.path(), name));
    let check = |at: usize| {
        let (is_named, file) = (is_netcdf_name(&files[at]), place(&files[at]).store());
        async move { Ok::<_, Error>(is_named || is_netcdf(&file).await?) }
    };
    let checks = |count: usize| stream::iter(0..count).map(check).buffered(SMALL_REQUESTS).try_collect::<Vec<bool>>();
    if !files.iter().any(|name| is_netcdf_name(name)) && !checks(files.len().min(SNIFFED)).await?.contains(&true) {
        return Ok((Vec::new(), files));
    }
    let (parts, others): (Vec<_>, Vec<_>) =
        files.iter().zip(checks(files.len()).await?).partition(|(_, is_part)| *is_part);
    Ok((
        parts.iter().map(|(name, _)| place(name)).collect(),
        others.into_iter().map(|(name, _)| name.clone()).collect(),
    ))
}
