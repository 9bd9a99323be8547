//! From names and wildcards to the stores that they mean.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};

use crate::error::{Error, Result};
use crate::key;
use crate::store::{Children, Location, Policy, Store};
use crate::target::expected_parts;
use crate::zarr::is_metadata_key;

/// How many parts are read at once.
pub const PARTS_AT_ONCE: usize = 8;

const RECORD_ENDING: &str = ".rechunk";

#[derive(Clone)]
pub struct Place {
    pub location: Location,
    pub store: Store,
}

impl Place {
    pub fn refuse(&self, problem: impl ToString) -> Error {
        Error::Part { part: self.location.to_string(), problem: problem.to_string() }
    }

    fn with_path(&self, path: &str) -> Self {
        Self { location: self.location.with_path(path), store: self.store.with_path(path) }
    }

    async fn children(&self) -> Result<Children> {
        let children = self.store.try_children("").await?;
        children.ok_or_else(|| self.refuse("its store cannot be listed, so there is no telling which chunks exist"))
    }
}

/// The parts in the order given; those of one pattern in the order of their numbers.
pub async fn parts(patterns: &[Location], output: &Location, policy: &Policy) -> Result<Vec<Place>> {
    let mut buckets: HashMap<String, Store> = HashMap::new();
    let (mut places, mut seen) = (Vec::new(), HashSet::new());
    for pattern in patterns {
        let top = pattern
            .with_path(pattern.path().split_once(is_wildcard).map_or(pattern.path(), |(plain, _)| folder_of(plain)));
        let bucket = format!("{:?}", pattern.with_path(""));
        if !buckets.contains_key(&bucket) {
            let store = Store::open(&top, "parts", policy).await?;
            buckets.insert(bucket.clone(), store);
        }
        let top = Place { store: buckets[&bucket].with_path(top.path()), location: top };
        for place in expand(top, pattern).await? {
            let canonical = place.location.canonical();
            // `DIR/*` also matches the records beside the parts, and the output of an earlier run.
            if canonical.ends_with(RECORD_ENDING) || canonical == output.canonical() {
                continue;
            }
            if !seen.insert(canonical) {
                return Err(place.refuse("it is given twice, so its coordinates overlap"));
            }
            places.push(place);
        }
    }
    if places.is_empty() {
        return Err(Error::Missing { option: "a part", reason: "name the Zarr stores to join".to_owned() });
    }
    Ok(places)
}

/// The folder that holds the last name of a path. That of `/name` is `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash.max(1))]
}

fn is_wildcard(c: char) -> bool {
    matches!(c, '*' | '?' | '[' | '{')
}

async fn expand(top: Place, pattern: &Location) -> Result<Vec<Place>> {
    let rest = pattern.path().strip_prefix(top.location.path()).unwrap_or_default();
    let (mut paths, mut matched) = (vec![top.location.path().to_owned()], false);
    for component in rest.split('/').filter(|component| !component.is_empty()) {
        let mut deeper = Vec::new();
        for path in &paths {
            let names = match component.contains(is_wildcard) {
                true => matching(component, top.with_path(path).children().await?.folders),
                false => vec![component.to_owned()],
            };
            matched |= names != [component];
            deeper.extend(names.iter().map(|name| key::join(path, name)));
        }
        paths = deeper;
    }
    let places: Vec<Place> = paths.iter().map(|path| top.with_path(path)).collect();
    if !matched {
        return Ok(places);
    }
    let occupied = |place: Place| async move {
        let Children { folders, files } = place.children().await?;
        Ok::<_, Error>((!folders.is_empty() || !files.is_empty()).then_some(place))
    };
    let found: Vec<Option<Place>> = stream::iter(places).map(occupied).buffered(PARTS_AT_ONCE).try_collect().await?;
    if found.iter().all(Option::is_none) {
        top.store.check_readable().await?;
        return Err(Error::Part { part: pattern.to_string(), problem: "nothing matches this pattern".to_owned() });
    }
    Ok(found.into_iter().flatten().collect())
}

/// The folders that one component of a pattern matches. A folder of that very name is the only match.
fn matching(component: &str, mut folders: Vec<String>) -> Vec<String> {
    if folders.iter().any(|name| name == component) {
        return vec![component.to_owned()];
    }
    // The job's own `{task:02}` stands for its numbers.
    let numbered = component.split_once("{task").and_then(|(before, rest)| Some((before, rest.split_once('}')?.1)));
    let component = numbered.map_or(component.to_owned(), |(before, after)| format!("{before}[0-9]*{after}"));
    let Ok(pattern) = Pattern::new(&component) else { return Vec::new() };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let is_references = |name: &str| name.ends_with(".parq") || name.ends_with(".parquet");
    folders.retain(|name| pattern.matches_with(name, options) && !is_references(name));
    folders.sort_by_cached_key(|name| numbered_pieces(name));
    folders
}

/// A name as runs of text and of digits. Sorted by these, `part9` comes before `part10`.
pub fn numbered_pieces(name: &str) -> Vec<Result<u64, String>> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_utf8_lossy);
    runs.map(|run| run.parse().map_err(|_| run.into_owned())).collect()
}

/// Refuses parts of a job that has not finished all of its own. Returns a warning if finished ones are left out.
pub async fn check_against_records(places: &[Place], policy: &Policy) -> Result<Option<String>> {
    let given: HashSet<String> = places.iter().map(|place| place.location.canonical()).collect();
    let (mut accounted, mut left_out) = (HashSet::new(), Vec::new());
    for place in places {
        if accounted.contains(&place.location.canonical()) {
            continue;
        }
        let Some(expected) = expected_parts(&place.location, policy).await? else { break };
        for location in &expected {
            accounted.insert(location.canonical());
            if given.contains(&location.canonical()) {
                continue;
            }
            let other = place.with_path(location.path());
            if !other.children().await?.files.iter().any(|name| is_metadata_key(name)) {
                return Err(other.refuse(format!(
                    "it is missing or unfinished, and the job's record has {} parts. `rechunk status` names the tasks to run",
                    expected.len()
                )));
            }
            left_out.push(location.to_string());
        }
    }
    Ok(left_out.first().map(|first| format!("{} of the job's parts are left out, such as {first}", left_out.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_come_in_the_order_of_their_numbers() {
        let folders = || ["p10", "p9", ".rechunk-1", "all.parq", "[p]9", "q"].map(String::from).to_vec();
        assert_eq!(matching("*", folders()), ["[p]9", "p9", "p10", "q"]);
        assert_eq!(matching("p{task:02}", folders()), ["p9", "p10"]);
        assert_eq!(matching("[p]9", folders()), ["[p]9"]);
        assert!(matching("[", folders()).is_empty());
    }
}
