//! Where a job writes: one store or one part for each task, and the folder of its record.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::key;
use crate::record::RecordFolder;
use crate::store::{Fence, Location, Policy, SMALL_REQUESTS, Store};

const PLACEHOLDER: &str = "{task";
/// How the folder of a record for parts begins.
pub const PARTS_RECORD: &str = ".rechunk-";
const MAX_WIDTH: usize = 20;

/// A path with `{task}` or `{task:02}` in it.
#[derive(Debug, Clone)]
pub struct Template {
    text: String,
    /// Each placeholder's width, with the text before it.
    fields: Vec<(String, usize)>,
    end: String,
}

impl Template {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut fields, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once(PLACEHOLDER) {
            let (format, after) = after.split_once('}')?;
            let width = match format.strip_suffix('d').filter(|rest| !rest.is_empty()).unwrap_or(format) {
                "" | ":" => 0,
                padded => padded.strip_prefix(":0")?.parse().ok().filter(|width| *width <= MAX_WIDTH)?,
            };
            fields.push((before.to_owned(), width));
            rest = after;
        }
        (!fields.is_empty()).then(|| Self { text: text.to_owned(), fields, end: rest.to_owned() })
    }

    pub fn fill(&self, id: u32) -> String {
        self.fields.iter().map(|(before, width)| format!("{before}{id:0width$}")).chain([self.end.clone()]).collect()
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

#[derive(Clone)]
pub struct Destination {
    /// The target, or the prefix that its parts share.
    base: Location,
    pub template: Option<Template>,
    pub state: Location,
}

impl Destination {
    pub fn new(target: Option<&Location>, state: Option<&Location>) -> Result<Self> {
        let target = target.ok_or_else(Self::missing)?;
        let path = target.path().trim_end_matches('/');
        let (base, template, beside) = if let Some(at) = path.find(PLACEHOLDER) {
            let (prefix, rest) = path.split_at(path[..at].rfind('/').map_or(0, |slash| slash + 1));
            let template = Template::parse(rest)
                .ok_or_else(|| Error::invalid("--target", target, "write the task's number as {task} or {task:02}"))?;
            let folder = format!("{prefix}{PARTS_RECORD}{:08x}", xxh3_64(rest.as_bytes()) as u32);
            (target.with_path(without_slash(prefix)), Some(template), Some(folder))
        } else {
            (target.clone(), None, (!path.is_empty()).then(|| format!("{path}.rechunk")))
        };
        let state = state.cloned().or_else(|| beside.map(|path| target.with_path(&path))).ok_or_else(|| {
            let reason = "the target is a root, so the job's record cannot go beside it; name another place";
            Error::Missing { option: "--state", reason: reason.to_owned() }
        })?;
        Ok(Self { base, template, state })
    }

    pub fn missing() -> Error {
        Error::Missing { option: "--target", reason: "only a plan can do without one".to_owned() }
    }

    /// The store that the task with this id writes.
    pub fn location(&self, id: u32) -> Location {
        match &self.template {
            Some(template) => self.base.with_path(&key::join(self.base.path(), &template.fill(id))),
            None => self.base.clone(),
        }
    }

    /// The target as it was given.
    pub fn name(&self) -> String {
        key::join(&self.base.to_string(), self.template.as_ref().map_or("", Template::text))
    }

    /// Of a job's ids, one for each store that it writes.
    pub fn distinct(&self, ids: impl Iterator<Item = u32>) -> Vec<u32> {
        ids.take(if self.template.is_some() { usize::MAX } else { 1 }).collect()
    }

    pub async fn open(&self, policy: &Policy) -> Result<Targets> {
        Ok(Targets { base: Store::open(&self.base, "target", policy).await?, destination: self.clone() })
    }

    pub async fn open_record(&self, policy: &Policy) -> Result<RecordFolder> {
        Ok(RecordFolder::new(Store::open(&self.state, "job's record", policy).await?))
    }
}

/// An opened [`Destination`].
#[derive(Clone)]
pub struct Targets {
    base: Store,
    pub destination: Destination,
}

impl Targets {
    pub fn with_fence(self, fence: Arc<dyn Fence>) -> Self {
        Self { base: self.base.with_fence(fence), ..self }
    }

    /// The store that the task with this id writes.
    pub fn store(&self, id: u32) -> Store {
        self.destination
            .template
            .as_ref()
            .map_or_else(|| self.base.clone(), |template| self.base.sub(&template.fill(id)))
    }

    /// The first of these tasks' stores that holds anything, and a key in it.
    pub async fn occupant(&self, ids: impl Iterator<Item = u32>) -> Result<Option<(Location, String)>> {
        let look = |id| async move {
            self.store(id).first_key().await.map(|key| key.map(|key| (self.destination.location(id), key)))
        };
        let mut stores = stream::iter(self.destination.distinct(ids)).map(look).buffered(SMALL_REQUESTS);
        while let Some(found) = stores.try_next().await? {
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// A folder's path without its closing slash, unless that is all of it.
pub fn without_slash(prefix: &str) -> &str {
    prefix.strip_suffix('/').filter(|folder| !folder.is_empty()).unwrap_or(prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_fill_in_the_id() {
        let fill = |text| Template::parse(text).map(|template| template.fill(7));
        assert_eq!(fill("{task:02}/usa.zarr").unwrap(), "07/usa.zarr");
        assert_eq!(fill("p{task}/{task:03d}{x}").unwrap(), "p7/007{x}");
        for bad in ["{task", "{tasks}", "{task:2}", "{task:0999}", "{taskd}", "plain"] {
            assert_eq!(fill(bad), None, "{bad}");
        }
        crate::testing::fuzz_text(&["a{task:02}/b{task}"], |text| Template::parse(text).map(|t| t.fill(1)).is_some());
    }

    #[test]
    fn the_record_goes_beside_a_store_and_under_the_prefix_of_parts() {
        let state = |target: &str| Destination::new(Some(&target.parse().unwrap()), None).map(|d| d.state.to_string());
        assert_eq!(state("s3://b/a/x.zarr/").unwrap(), "s3://b/a/x.zarr.rechunk");
        assert!(state("s3://b/era5/{task:02}/usa.zarr").unwrap().starts_with("s3://b/era5/.rechunk-"));
        assert_ne!(state("s3://b/{task}/usa.zarr").unwrap(), state("s3://b/{task}/eu.zarr").unwrap());
        assert!(state("s3://b").unwrap_err().to_string().contains("--state"));
    }
}
