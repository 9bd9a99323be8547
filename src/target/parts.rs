//! From one part of a `{task}` job to all of them.

use std::collections::HashSet;

use super::destination::{PARTS_RECORD, Template, without_slash};
use crate::error::Result;
use crate::formats::Place;
use crate::key;
use crate::record::{Record, RecordFolder};
use crate::store::{Location, Policy, Store};
use crate::zarr::is_metadata_key;

/// Refuses stores of a job that has not finished all of its own. Returns a warning if finished ones are left out.
pub async fn check_against_records(places: &[Place], policy: &Policy) -> Result<Option<String>> {
    let stores = || places.iter().filter(|place| !place.is_file());
    let given: HashSet<String> = stores().map(|place| place.location.canonical()).collect();
    let (mut accounted, mut left_out) = (HashSet::new(), Vec::new());
    for place in stores() {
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
            if !other.store().children("").await?.files.iter().any(|name| is_metadata_key(name)) {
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

/// Every part of the `{task}` job that wrote `part`, in task order, if that job's record is in its usual place.
///
/// Folders above `part` that cannot be listed are passed over: a reader may have rights to the parts alone.
async fn expected_parts(part: &Location, policy: &Policy) -> Result<Option<Vec<Location>>> {
    let store = Store::open(part, "part", policy).await?;
    let path = part.path().trim_end_matches('/');
    for (_, name) in key::splits(path) {
        let prefix = &path[..path.len() - name.len()];
        if prefix.is_empty() && part.local_path().is_some() {
            break;
        }
        let above = store.with_path(without_slash(prefix));
        let Ok(Some(children)) = above.try_children("").await else { continue };
        for folder in children.folders.iter().filter(|folder| folder.starts_with(PARTS_RECORD)) {
            let Some(record) = RecordFolder::new(above.sub(folder)).read().await? else { continue };
            let names = part_names(&record);
            if names.iter().any(|expected| expected == name) {
                return Ok(Some(names.iter().map(|name| part.with_path(&format!("{prefix}{name}"))).collect()));
            }
        }
    }
    Ok(None)
}

fn part_names(record: &Record) -> Vec<String> {
    let template = record.fingerprint.parts.as_deref().and_then(Template::parse);
    template.map_or_else(Vec::new, |template| record.fingerprint.ids().map(|id| template.fill(id)).collect())
}
