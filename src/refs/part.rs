//! One of the stores to join, described as Zarr v2, which is all that references can say.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::find::Place;
use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Region};
use crate::key;
use crate::request::names::{Names, title};
use crate::request::vars::BOUNDS;
use crate::store::Entry;
use crate::units::MIB;
use crate::zarr::{Array, Attributes, Dataset, Encoding, read_region};

/// The most that one part's metadata, or one read of its values, may take.
const MEMORY: u64 = 1024 * MIB;

pub struct Part {
    pub place: Place,
    pub dataset: Dataset,
    /// By the array's path.
    pub members: BTreeMap<String, Member>,
}

/// An array of a part.
pub struct Member {
    /// In the part's dataset.
    pub index: usize,
    /// The axis to join along, if the array has it.
    pub axis: Option<usize>,
    /// The coordinate whose bounds these are, and whose units they share.
    pub bounds_of: Option<String>,
    pub zarray: Attributes,
    pub zattrs: Attributes,
    pub encoding: Encoding,
    /// The objects that exist.
    pub stored: ChunkSet,
}

impl Part {
    pub async fn open(place: Place, dim: &str) -> Result<Self> {
        let dataset = Dataset::open(&place.store, MEMORY).await.map_err(|error| match error {
            Error::NoDataset { hint, .. } => place.refuse(format!("it is missing or unfinished ({hint})")),
            other => other,
        })?;
        let names = Names::new(&dataset);
        names.check_dim_to_cut(dim).map_err(|unknown| place.refuse(unknown))?;
        let (mut members, mut bounded) = (BTreeMap::new(), BTreeMap::new());
        for array in &dataset.arrays {
            let bounds = BOUNDS.iter().flat_map(|name| names.listed_in(array, name));
            bounded.extend(bounds.map(|index| (index, array.path.clone())));
        }
        for (index, array) in dataset.arrays.iter().enumerate() {
            let axes = names.axes(array, dim);
            if axes.len() > 1 {
                return Err(place.refuse(format!("{} has the dimension '{dim}' twice", title(array))));
            }
            let encoding = array.encoding.clone().map_err(|error| match error {
                Error::Unsupported { problem, .. } => place.refuse(format!("cannot read {}: {problem}", title(array))),
                other => other,
            })?;
            let (zarray, zattrs) = array.describe_as_v2(&dataset).map_err(|problem| {
                let name = title(array);
                place.refuse(format!("references are Zarr v2, which cannot describe {name} as it is stored ({problem}). Write the parts with --zarr-format 2"))
            })?;
            let (axis, bounds_of, stored) =
                (axes.first().copied(), bounded.remove(&index), ChunkSet::new(&encoding.objects()));
            members.insert(array.path.clone(), Member { index, axis, bounds_of, zarray, zattrs, encoding, stored });
        }
        Ok(Self { place, dataset, members })
    }

    /// Finds out which objects exist. A set of them takes about a bit for each.
    pub async fn list(mut self) -> Result<Self> {
        let members = &mut self.members;
        let mut visit = |entry: Entry| {
            if let Some(path) = key::lineage(&entry.key).find(|path| members.contains_key(*path))
                && let Some(member) = members.get_mut(path)
                && let Some(index) = member.encoding.index_of(entry.key[path.len()..].trim_start_matches('/'))
            {
                member.stored.insert(&index);
            }
            ControlFlow::Continue(())
        };
        if !self.place.store.try_list("", &mut visit).await? {
            return Err(self.place.refuse("its store cannot be listed, so there is no telling which chunks exist"));
        }
        Ok(self)
    }

    pub fn array(&self, path: &str) -> &Array {
        &self.dataset.arrays[self.members[path].index]
    }

    pub async fn read(&self, path: &str, region: &Region) -> Result<Vec<u8>> {
        read_region(&self.place.store, self.array(path), region, MEMORY).await
    }

    /// The length of the first array that has the joined dimension.
    pub fn length(&self) -> u64 {
        self.members.values().find_map(|member| Some(member.encoding.shape[member.axis?])).unwrap_or(0)
    }

    /// The error for a field in which this part differs from `first`.
    pub fn differs(&self, first: &Self, path: &str, field: &str, ours: &str, theirs: &str) -> Error {
        let (array, other) = (title(self.array(path)), &first.place.location);
        self.place.refuse(format!("{array} has {field} {ours} here, but {theirs} in {other}. Write all parts alike"))
    }
}
