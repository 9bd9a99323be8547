//! Applies a request to a dataset.

use std::collections::BTreeMap;

use super::names::Names;
use super::slabs::Slabs;
use super::source::Source;
use super::spec::Request;
use super::{advice, chunking, objections, select, vars};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::zarr::{Choice, Dataset, ZarrFormat};

/// A request applied to a dataset.
#[derive(Clone)]
pub(crate) struct Resolved {
    pub choices: Vec<Choice>,
    pub format: Option<ZarrFormat>,
    pub slabs: Option<Slabs>,
    pub warnings: Vec<String>,
    /// The least memory in which its coordinates can be read.
    pub reading_bytes: u64,
}

impl Resolved {
    /// A slab that does not start where the whole does, if there is one.
    pub fn later_part(&self) -> Option<u32> {
        self.slabs.as_ref().filter(|slabs| slabs.count > 1).map(|_| 1)
    }

    /// The choices of one `{task}` store. Every part has the same chunks.
    pub fn part(&self, task: u32) -> Vec<Choice> {
        let mut choices = self.choices.clone();
        if let Some(slabs) = &self.slabs {
            for (choice, axis) in choices.iter_mut().zip(&slabs.axes) {
                if let Some(axis) = *axis {
                    choice.picks[axis] = slabs.cut(&choice.picks[axis], task);
                }
            }
        }
        choices
    }
}

/// The chunks that an array has in a target, and keeps whatever the request would come to now.
pub(crate) struct KeptChunks {
    pub chunks: Vec<u64>,
    pub shards: Option<Vec<u64>>,
    /// The shape that the array must have for that, unless any will do.
    pub shape: Option<Vec<u64>>,
    /// Whether it settles only the shards, of an array that gets these chunks anyway.
    pub only_shards: bool,
}

/// Reads nothing but the coordinates that are selected by label. `parts` says that each slab gets a store of its own.
/// `kept` is by path.
pub(crate) async fn resolve(
    source: &Store,
    dataset: &Dataset,
    request: &Request,
    parts: bool,
    kept: &BTreeMap<String, KeptChunks>,
    memory: u64,
) -> Result<Resolved> {
    let format = match (request.format, request.shards.first()) {
        (Some(ZarrFormat::V2), Some(shards)) => {
            return Err(Error::invalid("--shards", shards, "Zarr v2 has no shards: leave out --zarr-format 2"));
        }
        (_, Some(_)) => Some(ZarrFormat::V3),
        (format, None) => format,
    };
    check_split(request, parts)?;
    let names = Names::new(dataset);
    let Resolved { mut choices, mut warnings, reading_bytes, .. } = choose(source, &names, request, memory).await?;
    request.encodings.set_compressors(&names, &mut choices)?;
    let mut slabs = request.split.as_ref().map(|split| Slabs::new(&names, split, &choices, parts)).transpose()?;
    warnings.extend(chunking::apply(&names, request, slabs.as_ref(), &mut choices)?);
    for choice in &mut choices {
        let shape = choice.shape();
        let suits = |kept: &&KeptChunks| {
            let has_shape = kept.chunks.len() == shape.len() && kept.shape.as_ref().is_none_or(|own| *own == shape);
            has_shape && (!kept.only_shards || kept.chunks == choice.chunks && choice.shards.is_none())
        };
        if let Some(kept) = kept.get(&names.array(choice.array).path).filter(suits) {
            (choice.chunks, choice.shards) = (kept.chunks.clone(), kept.shards.clone());
        }
    }
    if let Some(slabs) = &mut slabs {
        warnings.extend(slabs.settle(&names, &choices, parts)?);
    }
    warnings.extend(advice::warnings(&names, &choices, !request.shards.is_empty()));
    objections::check_whole(dataset, request, &choices)?;
    let resolved = Resolved { choices, format, slabs, warnings, reading_bytes };
    if let Some(task) = resolved.later_part().filter(|_| parts) {
        objections::check_part(dataset, request, &resolved.part(task))?;
    }
    Ok(resolved)
}

/// The first half of that: which arrays, which part of them, and how their floats are rounded.
pub(crate) async fn choose(source: &Store, names: &Names<'_>, request: &Request, memory: u64) -> Result<Resolved> {
    let mut choices = Vec::new();
    for index in vars::choose(names, &request.vars, &request.drop)? {
        let array = names.array(index);
        array.encoding.as_ref().map_err(Clone::clone)?;
        choices.push(Choice::whole(index, array));
    }
    let source = Source { store: source, memory, needed: Default::default() };
    let mut warnings = request.encodings.set_roundings(names, &mut choices)?;
    warnings.extend(select::apply(&source, names, &request.selections, &mut choices).await?);
    Ok(Resolved { choices, format: None, slabs: None, warnings, reading_bytes: source.needed.get() })
}

impl Resolved {
    /// Applies `--split` to choices whose chunks are settled.
    pub fn split(&mut self, dataset: &Dataset, request: &Request, parts: bool) -> Result<()> {
        check_split(request, parts)?;
        let Some(split) = &request.split else { return Ok(()) };
        let names = Names::new(dataset);
        let slabs = self.slabs.insert(Slabs::new(&names, split, &self.choices, parts)?);
        slabs.settle(&names, &self.choices, parts).map(drop)
    }
}

fn check_split(request: &Request, parts: bool) -> Result<()> {
    if parts && request.split.is_none() {
        let reason = "the target has {task}, so say what each part holds, such as --split time=240".to_owned();
        return Err(Error::Missing { option: "--split", reason });
    }
    Ok(())
}
