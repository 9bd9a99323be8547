//! Chooses each array's chunks and shards.

use std::collections::HashMap;

use super::advice::has_records;
use super::chunks::{Chunks, Length, Spec};
use super::fill::{Room, fill};
use super::names::{Names, axis_name, is_dimension_coordinate, title};
use super::slabs::Slabs;
use super::spec::Request;
use crate::error::{Error, Result};
use crate::grid::{gcd, product};
use crate::text::tuple;
use crate::zarr::{Array, Choice};

const DEFAULT_CHUNK_SIZE: u64 = 16_000_000;
const DEFAULT_SHARD_SIZE: u64 = 256_000_000;
/// A larger coordinate would set the job's memory by itself, so it is chunked like any other array.
const MAX_WHOLE_COORDINATE: u64 = 256_000_000;
/// What a variable-length item counts for in `auto`.
const TYPICAL_STRING: u64 = 32;

/// The specs of one option, sorted by the arrays that they are for.
struct Wishes<'a> {
    option: &'static str,
    general: Vec<&'a Chunks>,
    /// For each array, the specs that name it or, failing those, its nearest group.
    particular: HashMap<usize, Vec<&'a Chunks>>,
}

impl<'a> Wishes<'a> {
    fn new(option: &'static str, specs: &'a [Chunks], names: &Names, choices: &[Choice]) -> Result<Self> {
        let mut wishes = Self { option, general: Vec::new(), particular: HashMap::new() };
        for chunks in specs {
            let Some(node) = &chunks.node else {
                wishes.check(
                    chunks,
                    names,
                    &choices.iter().map(|choice| names.array(choice.array)).collect::<Vec<_>>(),
                )?;
                wishes.general.push(chunks);
                continue;
            };
            let under = names.under(node)?;
            wishes.check(chunks, names, &under.iter().map(|&index| names.array(index)).collect::<Vec<_>>())?;
            for index in under {
                let list = wishes.particular.entry(index).or_default();
                let depth = |chunks: &Chunks| chunks.node.as_ref().map(String::len);
                list.retain(|other| depth(other) >= depth(chunks));
                if list.iter().all(|other| depth(other) == depth(chunks)) {
                    list.push(chunks);
                }
            }
        }
        Ok(wishes)
    }

    /// Refuses a spec that suits none of the arrays that it is for.
    fn check(&self, chunks: &Chunks, names: &Names, arrays: &[&Array]) -> Result<()> {
        let named = |array: &Array| chunks.node.as_ref() == Some(&array.path);
        let problem = match (&chunks.spec, arrays) {
            (Spec::Named(lengths), _) => {
                lengths.iter().try_for_each(|(dim, _)| names.check_dim(dim))?;
                let [array] = arrays else { return Ok(()) };
                let absent = lengths.iter().find(|(dim, _)| named(array) && names.axes(array, dim).is_empty());
                let Some((dim, _)) = absent else { return Ok(()) };
                format!("{} has no dimension '{dim}', only {}", title(array), dims(array))
            }
            (Spec::Positional(lengths), _) => {
                let open = |array: &Array| named(array) || !is_dimension_coordinate(array);
                let suited = arrays.iter().any(|array| array.shape.len() == lengths.len() && open(array));
                let largest = arrays.iter().max_by_key(|array| (open(array), product(&array.shape)));
                let Some(array) =
                    largest.filter(|array| !suited && (open(array) || array.shape.len() != lengths.len()))
                else {
                    return Ok(());
                };
                let others = if arrays.len() > 1 { ", and no other array has that many" } else { "" };
                let (given, rank) = (lengths.len(), array.shape.len());
                format!("it has {given} lengths, but {} has {rank} dimensions, {}{others}", title(array), dims(array))
            }
            (Spec::Every(_), _) => return Ok(()),
        };
        Err(Error::invalid(self.option, chunks, problem))
    }

    fn names(&self, index: usize, array: &Array) -> bool {
        self.particular.get(&index).is_some_and(|specs| specs[0].node.as_ref() == Some(&array.path))
    }

    /// A length for each axis, or `None` if no spec says anything about this array. Later specs win.
    fn lengths(&self, names: &Names, index: usize) -> Option<Vec<Length>> {
        let array = names.array(index);
        let (rank, mut lengths) = (array.shape.len(), None);
        let mut set = |axis: usize, length| lengths.get_or_insert_with(|| vec![Length::Keep; rank])[axis] = length;
        for chunks in self.particular.get(&index).unwrap_or(&self.general) {
            match &chunks.spec {
                Spec::Named(named) => {
                    for (dim, length) in named {
                        names.axes(array, dim).into_iter().for_each(|axis| set(axis, *length));
                    }
                }
                Spec::Positional(given) if given.len() == rank => (0..rank).for_each(|axis| set(axis, given[axis])),
                Spec::Positional(_) => {}
                Spec::Every(length) => (0..rank).for_each(|axis| set(axis, *length)),
            }
        }
        lengths
    }
}

fn dims(array: &Array) -> String {
    tuple((0..array.shape.len()).map(|axis| axis_name(array, axis)))
}

/// Sets the chunks and shards of every choice, and returns warnings.
pub fn apply(names: &Names, request: &Request, slabs: Option<&Slabs>, choices: &mut [Choice]) -> Result<Vec<String>> {
    if request.chunk_size == Some(0) {
        return Err(Error::invalid("--chunk-size", 0, "give a size such as 16MB"));
    }
    let auto = [Chunks::auto()];
    let size_alone = request.chunk_size.is_some() && request.chunks.is_empty() && request.shards.is_empty();
    let chunks = Wishes::new("--chunks", if size_alone { &auto } else { &request.chunks }, names, choices)?;
    let shards = Wishes::new("--shards", &request.shards, names, choices)?;
    let mut size_used = false;
    for (position, choice) in choices.iter_mut().enumerate() {
        let array = names.array(choice.array);
        let slab = slabs.and_then(|slabs| Some((slabs.axes[position]?, slabs.length)));
        let shape = Shape::new(array, choice, slab)?;
        let mut wanted = chunks.lengths(names, choice.array).unwrap_or_else(|| vec![Length::Keep; array.shape.len()]);
        let mut wanted_shards = shards.lengths(names, choice.array);
        if is_dimension_coordinate(array) {
            wanted_shards = None;
            if !chunks.names(choice.array, array) && shape.extent[0].saturating_mul(shape.item) <= MAX_WHOLE_COORDINATE
            {
                wanted = vec![Length::Whole];
            }
        }
        let auto_chunks = wanted.contains(&Length::Auto);
        size_used |= auto_chunks || wanted_shards.iter().flatten().any(|&length| length == Length::Auto);
        choice.chunks =
            shape.chunks(&wanted, wanted_shards.as_deref(), request.chunk_size.unwrap_or(DEFAULT_CHUNK_SIZE));
        let shard_size = request.chunk_size.filter(|_| !auto_chunks).unwrap_or(DEFAULT_SHARD_SIZE);
        let is_free = wanted_shards.as_ref().is_some_and(|wanted| wanted.iter().all(|&length| length == Length::Auto));
        choice.shards = wanted_shards.map(|wanted| shape.shards(&wanted, &choice.chunks, shard_size)).transpose()?;
        // A shard of one chunk only adds an index.
        choice.shards.take_if(|shards| is_free && (*shards == choice.chunks || has_records(array)));
    }
    let unused = request.chunk_size.is_some() && !size_used;
    Ok(Vec::from_iter(unused.then(|| "--chunk-size has no effect, since no length is auto".to_owned())))
}

/// Where the length that was given for an array's first axis is more than the source has so far, what that means for
/// a target that grows.
pub fn cut_short(names: &Names, request: &Request, choices: &[Choice]) -> Option<String> {
    let wishes = Wishes::new("--chunks", &request.chunks, names, choices).ok()?;
    choices.iter().filter(|choice| !is_dimension_coordinate(names.array(choice.array))).find_map(|choice| {
        let array = names.array(choice.array);
        let Length::Fixed(wanted) = *wishes.lengths(names, choice.array)?.first()? else { return None };
        let (dim, length) = (axis_name(array, 0), choice.chunks[0]);
        (length < wanted.get() && request.split.is_none()).then(|| {
            format!(
                "the chunks of {} are cut to {length} along '{dim}', which is all that the source has, and updates \
                 keep that length. For chunks of {wanted}, start with --split {dim}={wanted}",
                title(array)
            )
        })
    })
}

/// An array as the target has it.
struct Shape<'a> {
    array: &'a Array,
    source_shards: Option<&'a [u64]>,
    /// What `-1` means on each axis; never zero.
    extent: Vec<u64>,
    split_axis: Option<usize>,
    item: u64,
}

impl<'a> Shape<'a> {
    fn new(array: &'a Array, choice: &Choice, slab: Option<(usize, u64)>) -> Result<Self> {
        let encoding = array.encoding.as_ref().map_err(Clone::clone)?;
        let mut extent: Vec<u64> = choice.picks.iter().map(|picks| picks.len().max(1)).collect();
        if let Some((axis, length)) = slab {
            extent[axis] = length;
        }
        Ok(Self {
            array,
            source_shards: encoding.shards.as_ref().map(|shards| &shards.shape[..]),
            extent,
            split_axis: slab.map(|(axis, _)| axis),
            item: choice.item(encoding).map_or(TYPICAL_STRING, |size| size.max(1) as u64),
        })
    }

    fn chunks(&self, wanted: &[Length], shards: Option<&[Length]>, size: u64) -> Vec<u64> {
        let rooms = wanted.iter().enumerate().map(|(axis, wanted)| {
            let (extent, kept) = (self.extent[axis], self.array.chunks[axis].max(1));
            let slab = (self.split_axis == Some(axis)).then_some(extent);
            match (wanted, shards.map(|shards| shards[axis])) {
                // An untouched axis keeps even a chunk that is too long, so that its bytes can move undecoded.
                (Length::Keep, _) if slab.is_none() && extent >= self.array.shape[axis] => Room::Exactly(kept),
                (Length::Keep, _) => Room::Exactly(kept.min(extent)),
                (Length::Whole, _) => Room::Exactly(extent),
                (Length::Fixed(length), _) => Room::Exactly(length.get().min(extent)),
                (Length::Auto, Some(Length::Fixed(shard))) if shard.get() < extent => {
                    Room::Dividing(gcd(shard.get(), slab.unwrap_or(shard.get())))
                }
                (Length::Auto, _) => slab.map_or(Room::UpTo(extent), Room::Dividing),
            }
        });
        fill(&rooms.collect::<Vec<_>>(), size / self.item)
    }

    fn shards(&self, wanted: &[Length], chunks: &[u64], size: u64) -> Result<Vec<u64>> {
        // Counted in chunks.
        let mut rooms = Vec::new();
        for (axis, (wanted, &chunk)) in wanted.iter().zip(chunks).enumerate() {
            let all = self.extent[axis].div_ceil(chunk);
            rooms.push(match *wanted {
                Length::Keep => {
                    Room::Exactly(self.source_shards.map_or(1, |shards| shards[axis] / chunk).clamp(1, all))
                }
                Length::Auto if self.split_axis == Some(axis) => Room::Dividing(all),
                Length::Auto => Room::UpTo(all),
                Length::Whole => Room::Exactly(all),
                Length::Fixed(shard) if shard.get() >= self.extent[axis] => Room::Exactly(all),
                Length::Fixed(shard) if shard.get() % chunk == 0 => Room::Exactly(shard.get() / chunk),
                Length::Fixed(shard) => {
                    let problem = format!(
                        "a shard must be a multiple of its chunks, and those of {} are {}: try {}",
                        title(self.array),
                        tuple(chunks),
                        shard.get().div_ceil(chunk).saturating_mul(chunk)
                    );
                    return Err(Error::invalid(
                        "--shards",
                        format!("{}={shard}", axis_name(self.array, axis)),
                        problem,
                    ));
                }
            });
        }
        let counts = fill(&rooms, size / self.item / product(chunks));
        Ok(counts.iter().zip(chunks).map(|(count, &chunk)| count.saturating_mul(chunk)).collect())
    }
}
