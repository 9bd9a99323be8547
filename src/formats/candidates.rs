//! From names and patterns to the paths that may be parts.

use std::sync::Arc;

use super::pattern::{ANY_DEPTH, is_passed_over, is_wildcard, matching, numbered_pieces, plain_start};
use super::place::Place;
use super::spec::{SourceSpec, Usage};
use crate::error::Result;
use crate::key;
use crate::store::{Children, Opener};
use crate::zarr::{MAX_GROUP_DEPTH, is_metadata_key};

/// A path that may be a part, or a folder of them.
pub struct Candidate {
    pub place: Place,
    /// The number of the location that gave it.
    pub given: usize,
    pub seen: Seen,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    /// It was given as it is.
    Named,
    File,
    Folder,
    /// Its last names follow a wildcard, and it may not exist.
    Guessed,
}

pub async fn candidates(spec: &SourceSpec<'_>) -> Result<Vec<Candidate>> {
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
