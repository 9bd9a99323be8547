//! The sources that an update refuses, although a fresh run would take them.

use std::collections::HashMap;
use std::ops::Range;

use super::examine::Examined;
use crate::error::{Error, Result};
use crate::formats::{OpenDataset, check_updated};
use crate::grid::{Base, merged};
use crate::key;
use crate::record::{Fingerprint, Record};
use crate::request::cf::{Coordinate, TimeScale};
use crate::request::is_time;
use crate::request::names::{Names, axis_name, is_dimension_coordinate, title};
use crate::setup::Setup;
use crate::store::Store;
use crate::text::tuple;
use crate::zarr::{Array, Choice};

pub struct Checker<'a> {
    pub setup: &'a Setup,
    /// The target's name.
    pub target: String,
}

impl Checker<'_> {
    fn refuse(&self, problem: String) -> Error {
        Error::NotUpdatable { target: self.target.clone(), problem }
    }

    /// Refuses a command that is not the one of `job`, whose record is at `state`, and a source that has lost anything.
    pub fn check_job(&self, job: &Record, now: &Fingerprint, state: String) -> Result<()> {
        let (was, Setup { spec, source, .. }) = (&job.fingerprint, self.setup);
        let mut like_now = Fingerprint { tasks: now.tasks, shared_scratch: now.shared_scratch.clone(), ..was.clone() };
        (like_now.arrays, like_now.revision) = (now.arrays.clone(), None);
        if source.archive.is_some() {
            like_now.source.clone_from(&now.source);
        }
        if now.parts.is_none() {
            like_now.task_base = now.task_base;
        }
        let has_same_compressor = job.options.request.encodings.has_same_compressors(&spec.options.request.encodings);
        let aspects = &["chunks", "shards", "codecs"][..if has_same_compressor { 2 } else { 3 }];
        let layout = || {
            was.arrays
                .iter()
                .find_map(|(path, was)| was.difference(now.arrays.get(path)?, path, aspects.iter().copied()))
        };
        if let Some(loss) = was.loss(now).filter(|_| like_now == *now) {
            return Err(self.refuse(format!("the source shrank: {loss}")));
        }
        let remedy = "An update keeps the target's layout: repeat the recorded options, or start afresh with \
                      --overwrite in place of --update";
        like_now
            .difference(now)
            .or_else(layout)
            .map_or(Ok(()), |difference| Err(Error::JobChanged { state, difference, remedy }))
    }

    /// The arrays must have grown by further steps, all alike.
    pub fn check_shapes(&self, examined: &Examined) -> Result<()> {
        let (source, mut lengths) = (&self.setup.source, HashMap::new());
        let names = Names::new(&source.dataset);
        for (number, choice) in source.resolved.choices.iter().enumerate() {
            let Some(was) = &examined.shapes[number] else { continue };
            let (array, is) = (source.array(number), &choice.shape());
            let shapes =
                || format!("{} is {} in the target, and {} in the source", title(array), tuple(was), tuple(is));
            if was.len() != is.len() || was.iter().zip(is).any(|(was, is)| was > is) {
                return Err(self.refuse(format!("the source shrank: {}", shapes())));
            }
            let grown: Vec<usize> = (0..is.len()).filter(|&axis| was[axis] < is[axis]).collect();
            if !self.are_steps(&names, array, &grown) {
                return Err(self.refuse(format!("the source is on another grid: {}", shapes())));
            }
            for (axis, dim) in array.dims.iter().enumerate().filter_map(|(axis, dim)| Some((axis, dim.as_ref()?))) {
                let (length, other) =
                    *lengths.entry((key::parent(&array.path), dim, was[axis])).or_insert((is[axis], array));
                if length != is[axis] {
                    let [(short, lacking), (long, other)] = if length < is[axis] {
                        [(length, other), (is[axis], array)]
                    } else {
                        [(is[axis], array), (length, other)]
                    };
                    let problem = format!(
                        "{} lacks the new steps: it has {short} along '{dim}', and {} has {long}. If it is still being \
                         written, run this again later",
                        title(lacking),
                        title(other)
                    );
                    return Err(self.refuse(problem));
                }
            }
        }
        Ok(())
    }

    /// An array grows along one dimension, and where it has steps in time, not within those.
    fn are_steps(&self, names: &Names, array: &Array, grown: &[usize]) -> bool {
        let Some(&first) = grown.first() else { return true };
        let dim = axis_name(array, first);
        grown.iter().all(|&axis| axis_name(array, axis) == dim)
            && (self.counts_steps(names, array, first) || !(0..first).any(|axis| is_time(names, array, axis)))
    }

    /// Whether it is an axis of time, or the one along which the source is joined or the target split.
    fn counts_steps(&self, names: &Names, array: &Array, axis: usize) -> bool {
        let is_joined = array.members.as_ref().is_some_and(|members| members.joint().0 == Some(axis));
        let slabs = self.setup.source.resolved.slabs.as_ref();
        is_joined || slabs.is_some_and(|slabs| slabs.dim == axis_name(array, axis)) || is_time(names, array, axis)
    }

    /// The positions of `coordinate` at which any array that it labels is read again.
    fn reread_along(&self, names: &Names, coordinate: usize, bases: &[Option<Base>]) -> Vec<Range<u64>> {
        let (source, mut ranges) = (&self.setup.source, Vec::new());
        for (choice, base) in source.resolved.choices.iter().zip(bases).filter(|(choice, _)| choice.array != coordinate)
        {
            let reread = base.iter().flat_map(|base| &base.reread).flatten().enumerate();
            let labelled =
                reread.filter(|(axis, _)| names.coordinate(names.array(choice.array), *axis) == Some(coordinate));
            ranges.extend(labelled.flat_map(|(_, ranges)| ranges.iter().cloned()));
        }
        merged(ranges, usize::MAX)
    }

    /// Compares the labels of each coordinate that may have others, and returns warnings. One that has only got longer
    /// need not be read again.
    pub async fn check_labels(&self, examined: &Examined, bases: &mut [Option<Base>]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let Some((dataset, last)) = examined.dataset.as_ref().zip(examined.stores.last()) else { return Ok(warnings) };
        let (source, memory) = (&self.setup.source, self.setup.spare_memory() / 3);
        let (new, old) = (OpenDataset::new(&source.store, &source.dataset), OpenDataset::new(last, dataset));
        let names = &new.names;
        for number in 0..bases.len() {
            let (array, choice) = (source.array(number), &source.resolved.choices[number]);
            let (Some(base), Some(index), Some(stores)) =
                (&bases[number], old.names.at(&array.path), self.labelled_stores(examined, number))
            else {
                continue;
            };
            // Files that each count from their own start hold the same numbers for other dates.
            if base.fresh_boxes(&choice.shape()).is_empty() && time_scale(array) == time_scale(old.array(index)) {
                continue;
            }
            let reading = async {
                let held = old.labels_in(index, stores, memory).await?;
                Ok(held.zip(new.labels(choice.array, &choice.picks[0], memory).await?))
            };
            let Some((old, new)) = reading.await.map_err(|error| self.setup.limits.restate(error))? else { continue };
            let reread = self.reread_along(names, choice.array, bases);
            let is_reread =
                |at| reread.get(reread.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at);
            let gap = check_updated(&old, &new, self.counts_steps(names, array, 0), is_reread)
                .map_err(|problem| self.refuse(format!("{} {problem}", title(array))))?;
            warnings.extend(gap.map(|gap| format!("{} {gap}", title(array))));
            if !base.is_recast && array.lossy_codec().is_none() && new.starts_with_items_of(&old) {
                bases[number].iter_mut().for_each(|base| base.reread = None);
            }
        }
        Ok(warnings)
    }

    /// The stores that hold array `number`, if it is a coordinate that they have whole, as the source has it.
    fn labelled_stores<'a>(&self, examined: &'a Examined, number: usize) -> Option<&'a [Store]> {
        let (source, stores) = (&self.setup.source, &examined.stores);
        let Choice { rewrite, rounding, .. } = &source.resolved.choices[number];
        let is_as_in_source = is_dimension_coordinate(source.array(number)) && rewrite.is_none() && rounding.is_none();
        let has_hole = examined.unopened.first().is_some_and(|&task| (task as usize) < stores.len());
        let is_cut = source.resolved.slabs.as_ref().is_some_and(|slabs| slabs.axes[number].is_some());
        let stores = if is_cut { &stores[..] } else { &stores[stores.len() - 1..] };
        (is_as_in_source && !has_hole && examined.lost[number].is_none()).then_some(stores)
    }
}

fn time_scale(coordinate: &Array) -> Option<TimeScale> {
    Coordinate::of(coordinate)?.time()
}
