//! From names, folders and patterns to the parts that they mean.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::file::has_signature;
use super::pattern::{
    ANY_DEPTH, is_dataset_name, is_netcdf_name, is_parquet_name, is_passed_over, is_wildcard, matching,
    numbered_pieces, plain_start,
};
use super::place::Place;
use super::problems::Problems;
use super::spec::{SourceSpec, Usage};
use super::stamps::{Stamp, stamps};
use crate::error::{Error, Result};
use crate::key;
use crate::store::{Children, Opener, Part, SMALL_REQUESTS, Store};
use crate::text::join;
use crate::zarr::{MAX_GROUP_DEPTH, is_metadata_key};

/// A folder whose files have no telling names is an archive if one of the first so many is NetCDF.
const SNIFFED: usize = 8;
const NAMED: usize = 5;

/// A path that may be a part, or a folder of them.
struct Candidate {
    place: Place,
    /// The number of the location that gave it.
    given: usize,
    seen: Seen,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    /// It was given as it is.
    Named,
    File,
    Folder,
    /// Its last names follow a wildcard, and it may not exist.
    Guessed,
}

/// What a candidate is.
enum Found {
    Nothing,
    Part(Place),
    /// The files of a folder that are parts, and the names of what is not.
    Files(Vec<Place>, Vec<String>),
    Unusable(Error),
}

/// The parts in the order given; those of one pattern or folder in the order of their names and numbers.
pub async fn find(spec: &SourceSpec<'_>, problems: &mut Problems) -> Result<Vec<Place>> {
    let candidates = candidates(spec).await?;
    let mut by_location: Vec<Vec<Place>> = vec![Vec::new(); spec.locations.len()];
    let mut is_explained = vec![false; spec.locations.len()];
    for (given, found) in candidates.iter().map(|candidate| candidate.given).zip(classify(&candidates).await?) {
        match found {
            Found::Nothing => {}
            Found::Part(place) => by_location[given].push(place),
            Found::Files(files, others) => {
                let folder = key::parent(&files[0].location.to_string()).to_owned();
                problems.warnings.extend(left_out(&others, &format!("{folder} also holds")));
                let file = |place| Candidate { place, given, seen: Seen::File };
                for found in classify(&files.into_iter().map(file).collect::<Vec<_>>()).await? {
                    match found {
                        Found::Part(place) => by_location[given].push(place),
                        Found::Unusable(error) => problems.add(error),
                        Found::Nothing | Found::Files(..) => {}
                    }
                }
                is_explained[given] = true;
            }
            Found::Unusable(error) => {
                problems.add(error);
                is_explained[given] = true;
            }
        }
    }
    let (mut places, mut seen) = (Vec::new(), HashSet::new());
    for ((location, mut found), is_explained) in spec.locations.iter().zip(by_location).zip(is_explained) {
        if found.is_empty() && !is_explained {
            let top = location.with_path(plain_start(location.path()));
            Store::open(&top, "source", spec.policy).await?.check_readable().await?;
            problems
                .add(Error::Part { part: location.to_string(), problem: "nothing matches this pattern".to_owned() });
        }
        if spec.usage.is_references() && found.len() > 1 {
            problems.warnings.extend(keep_to_stores(&mut found));
        }
        for place in found {
            match seen.insert(place.location.canonical()) {
                true => places.push(place),
                false => problems.add(place.refuse("it is given twice, so its coordinates overlap")),
            }
        }
    }
    Ok(places)
}

fn left_out(names: &[String], lead: &str) -> Option<String> {
    let rest = names.len().checked_sub(NAMED + 1).map(|more| format!("and {} more", more + 1));
    let shown = join(names.iter().take(NAMED).cloned().chain(rest), ", ");
    (!names.is_empty()).then(|| format!("{lead} what is not a part, and is left out: {shown}"))
}

/// `refs 'DIR/*'` also matches the references and catalogs that were written beside the stores.
fn keep_to_stores(found: &mut Vec<Place>) -> Option<String> {
    let is_store = |place: &Place| {
        let path = place.location.path();
        !place.is_file() && !is_dataset_name(path) && !is_parquet_name(path)
    };
    found.iter().any(is_store).then_some(())?;
    let others = found.extract_if(.., |place| !is_store(place) && !is_netcdf_name(place.location.path()));
    left_out(&others.map(|place| place.location.to_string()).collect::<Vec<_>>(), "the pattern also matches")
}

async fn candidates(spec: &SourceSpec<'_>) -> Result<Vec<Candidate>> {
    let (mut opened, mut candidates, mut lister) = (Vec::<Place>::new(), Vec::new(), Lister::default());
    for (given, location) in spec.locations.iter().enumerate() {
        let top = location.with_path(plain_start(location.path()));
        let top = match opened.iter().find(|place| place.location.shares_store(location)) {
            Some(place) => place.with_path(top.path()),
            None => {
                let opener = Arc::new(Opener::new(&top, spec.policy).await?);
                opener.at(top.path()).check_readable().await?;
                opened.push(Place { location: top, opener, stamp: None });
                opened[opened.len() - 1].clone()
            }
        };
        let mut paths = lister.expand(&top, location.path()).await?;
        paths.sort_by_cached_key(|(path, _)| numbered_pieces(path));
        paths.dedup_by(|a, b| a.0 == b.0);
        candidates.extend(paths.into_iter().map(|(path, seen)| Candidate { place: top.with_path(&path), given, seen }));
    }
    // A pattern also matches the records beside the parts, and the references of an earlier run.
    let output = if let Usage::References { output } = spec.usage { Some(output.canonical()) } else { None };
    candidates.retain(|Candidate { place: Place { location, .. }, .. }| {
        let is_output = |output: &String| {
            location.canonical().strip_prefix(output).is_some_and(|rest| matches!(rest, "" | ".fill"))
        };
        !location.path().ends_with(".rechunk") && !output.as_ref().is_some_and(is_output)
    });
    Ok(candidates)
}

/// Keeps the last listing, since a shell may give thousands of names in one folder that has a `[` in its own.
#[derive(Default)]
struct Lister {
    last: Option<(String, Option<Arc<Children>>)>,
}

impl Lister {
    async fn children(&mut self, folder: &Place) -> Result<Option<Arc<Children>>> {
        let name = folder.location.to_string();
        if let Some((_, children)) = self.last.as_ref().filter(|(last, _)| *last == name) {
            return Ok(children.clone());
        }
        let children = folder.store().try_children("").await?.map(Arc::new);
        self.last = Some((name, children.clone()));
        Ok(children)
    }

    async fn expand(&mut self, top: &Place, pattern: &str) -> Result<Vec<(String, Seen)>> {
        let rest = pattern.strip_prefix(top.location.path()).unwrap_or_default();
        let mut paths = vec![(top.location.path().to_owned(), Seen::Named)];
        if top.location.local_path().is_some() && std::path::Path::new(pattern).exists() {
            return Ok(vec![(pattern.to_owned(), Seen::Named)]);
        }
        for component in rest.split('/').filter(|component| !component.is_empty()) {
            let mut deeper = Vec::new();
            for (path, seen) in paths.iter().filter(|(_, seen)| *seen != Seen::File) {
                deeper.extend(self.step(&top.with_path(path), *seen, component).await?);
            }
            paths = deeper;
        }
        Ok(paths)
    }

    /// What one component of a pattern means in `folder`. Something of that very name is the only match.
    async fn step(&mut self, folder: &Place, seen: Seen, component: &str) -> Result<Vec<(String, Seen)>> {
        let inside = |name: &str| key::join(folder.location.path(), name);
        let as_it_is = vec![(inside(component), if seen == Seen::Named { Seen::Named } else { Seen::Guessed })];
        if !component.contains(is_wildcard) {
            return Ok(as_it_is);
        }
        let Some(children) = self.children(folder).await? else {
            let problem =
                "it cannot be listed, so no pattern works in it. Name the parts, or list them for --source-list";
            return if component.contains('*') { Err(folder.unusable(problem)) } else { Ok(as_it_is) };
        };
        if [&children.folders, &children.files].iter().any(|names| names.binary_search(&component.to_owned()).is_ok()) {
            return Ok(as_it_is);
        }
        if component == ANY_DEPTH {
            return self.descend(folder).await;
        }
        let folders = matching(component, &children.folders).map(|name| (inside(name), Seen::Folder));
        Ok(folders.chain(matching(component, &children.files).map(|name| (inside(name), Seen::File))).collect())
    }

    /// `top` and the folders under it, but not those of Zarr stores, finished or not, which may be millions.
    async fn descend(&mut self, top: &Place) -> Result<Vec<(String, Seen)>> {
        let (mut found, mut waiting) = (Vec::new(), vec![(top.location.path().to_owned(), 0)]);
        while let Some((path, depth)) = waiting.pop() {
            let children = self.children(&top.with_path(&path)).await?.unwrap_or_default();
            if children.files.iter().any(|name| is_metadata_key(name)) {
                continue;
            }
            if depth > MAX_GROUP_DEPTH {
                return Err(top.unusable(format!("its folders are nested deeper than the limit of {MAX_GROUP_DEPTH}")));
            }
            let has_record = |name: &str| children.folders.binary_search(&format!("{name}.rechunk")).is_ok();
            let plain = children.folders.iter().filter(|name| !is_passed_over(name) && !has_record(name));
            waiting.extend(plain.map(|name| (key::join(&path, name), depth + 1)));
            found.push((path, Seen::Folder));
        }
        Ok(found)
    }
}

async fn classify(candidates: &[Candidate]) -> Result<Vec<Found>> {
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
