//! Applies a request to a dataset.

use super::names::Names;
use super::slabs::Slabs;
use super::source::Source;
use super::spec::Request;
use super::{advice, chunking, ome, select, vars};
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
    /// The choices of one `{task}` store. Every part has the same chunks.
    pub fn part(&self, task: u32) -> Vec<Choice> {
        let mut choices = self.choices.clone();
        if let Some(slabs) = &self.slabs {
            for (choice, axis) in choices.iter_mut().zip(&slabs.axes) {
                if let Some(axis) = *axis {
                    choice.ranges[axis] = slabs.cut(&choice.ranges[axis], task);
                }
            }
        }
        choices
    }
}

/// Reads nothing but the coordinates that are selected by label. `parts` says that each slab gets a store of its own.
pub(crate) async fn resolve(
    source: &Store,
    dataset: &Dataset,
    request: &Request,
    parts: bool,
    memory: u64,
) -> Result<Resolved> {
    let format = match (request.format, request.shards.first()) {
        (Some(ZarrFormat::V2), Some(shards)) => {
            return Err(Error::invalid("--shards", shards, "Zarr v2 has no shards: leave out --zarr-format 2"));
        }
        (_, Some(_)) => Some(ZarrFormat::V3),
        (format, None) => format,
    };
    if parts && request.split.is_none() {
        let reason = "the target has {task}, so say what each part holds, such as --split time=240".to_owned();
        return Err(Error::Missing { option: "--split", reason });
    }
    let names = Names::new(dataset);
    let mut choices = Vec::new();
    for index in vars::choose(&names, &request.vars, &request.drop)? {
        let array = names.array(index);
        array.encoding.as_ref().map_err(Clone::clone)?;
        choices.push(Choice::whole(index, array));
    }
    let source = Source { store: source, memory, needed: Default::default() };
    let mut warnings = select::apply(&source, &names, &request.selections, &mut choices).await?;
    let mut slabs = request.split.as_ref().map(|split| Slabs::new(&names, split, &choices, parts)).transpose()?;
    ome::check(&names, request, &choices, slabs.as_ref().filter(|_| parts))?;
    warnings.extend(chunking::apply(&names, request, slabs.as_ref(), &mut choices)?);
    if let Some(slabs) = &mut slabs {
        warnings.extend(slabs.settle(&names, &choices, parts)?);
    }
    warnings.extend(advice::warnings(&names, &choices));
    Ok(Resolved { choices, format, slabs, warnings, reading_bytes: source.needed.get() })
}
