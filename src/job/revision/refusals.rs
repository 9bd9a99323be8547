//! The sources that an update refuses, although a fresh run would take them.

use std::collections::HashMap;

use super::examine::Examined;
use crate::error::{Error, Result};
use crate::formats::{OpenDataset, check_updated};
use crate::grid::Base;
use crate::key;
use crate::record::{Fingerprint, Record};
use crate::request::cf::Coordinate;
use crate::request::names::{Names, axis_name, is_dimension_coordinate, title};
use crate::setup::{Division, Setup};
use crate::text::tuple;
use crate::zarr::Array;

pub struct Checker<'a> {
    pub setup: &'a Setup,
    pub division: &'a Division,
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
        let has_same_compressor = job.options.request.compressor == spec.options.request.compressor;
        let aspects = &["chunks", "shards", "codecs"][..if has_same_compressor { 2 } else { 3 }];
        let layout = || {
            was.arrays
                .iter()
                .find_map(|(path, was)| was.difference(now.arrays.get(path)?, path, aspects.iter().copied()))
        };
        if let Some(loss) = was.loss(now).filter(|_| like_now == *now) {
            return Err(self.refuse(format!("the source shrank: {loss}")));
        }
        let remedy =
            "An update keeps the target's layout: repeat the recorded options, or start afresh with --overwrite";
        like_now
            .difference(now)
            .or_else(layout)
            .map_or(Ok(()), |difference| Err(Error::JobChanged { state, difference, remedy }))
    }

    /// The arrays must have grown by further steps, all alike.
    pub fn check_shapes(&self, examined: &Examined) -> Result<()> {
        let (source, mut lengths) = (&self.setup.source, HashMap::new());
        let names = Names::new(&source.dataset);
        for (number, transfer) in self.division.whole.transfers.iter().enumerate() {
            let Some(was) = &examined.shapes[number] else { continue };
            let (array, is) = (source.array(number), &transfer.target.shape);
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
                        "{} lacks the new steps: it has {short} along '{dim}', and {} has {long}",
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
        let is_time = |axis: usize| {
            let has_dates = || Coordinate::of(names.array(names.coordinate(array, axis)?))?.time();
            ["time", "t"].contains(&axis_name(array, axis).to_lowercase().as_str()) || has_dates().is_some()
        };
        let is_joined = array.members.as_ref().is_some_and(|members| members.joint().0 == Some(first));
        let is_split = self.setup.source.resolved.slabs.as_ref().is_some_and(|slabs| slabs.dim == dim);
        grown.iter().all(|&axis| axis_name(array, axis) == dim)
            && (is_joined || is_split || is_time(first) || !(0..first).any(is_time))
    }

    /// Compares the labels of each coordinate that is not kept whole, and returns warnings.
    pub async fn check_labels(&self, examined: &Examined, bases: &[Option<Base>]) -> Result<Vec<String>> {
        let (Setup { source, limits, .. }, mut warnings) = (self.setup, Vec::new());
        let Some((dataset, last)) = examined.dataset.as_ref().zip(examined.stores.last()) else { return Ok(warnings) };
        let (new, old) = (OpenDataset::new(&source.store, &source.dataset), OpenDataset::new(last, dataset));
        let (memory, slabs) = (self.setup.spare_memory() / 3, source.resolved.slabs.as_ref());
        for (number, transfer) in self.division.whole.transfers.iter().enumerate() {
            let (array, choice) = (source.array(number), &source.resolved.choices[number]);
            let is_due = bases[number].is_some() && is_dimension_coordinate(array) && transfer.rewrite.is_none();
            let has_fresh = |base: &Base| !base.fresh_boxes(&transfer.target.shape).is_empty();
            let Some(index) =
                old.names.at(&array.path).filter(|_| is_due && bases[number].as_ref().is_some_and(has_fresh))
            else {
                continue;
            };
            let is_cut = self.division.one_store_per_task && slabs.is_some_and(|slabs| slabs.axes[number].is_some());
            let has_hole = examined.unopened.first().is_some_and(|&task| (task as usize) < examined.stores.len());
            if is_cut && has_hole || examined.lost[number].is_some() {
                continue;
            }
            let stores = if is_cut { &examined.stores[..] } else { std::slice::from_ref(last) };
            let reading = async {
                Ok(old
                    .labels_in(index, stores, memory)
                    .await?
                    .zip(new.labels(choice.array, &choice.ranges[0], memory).await?))
            };
            let Some((old, new)) = reading.await.map_err(|error| limits.restate(error))? else { continue };
            let gap =
                check_updated(&old, &new).map_err(|problem| self.refuse(format!("{} {problem}", title(array))))?;
            warnings.extend(gap.map(|gap| format!("{} {gap}", title(array))));
        }
        Ok(warnings)
    }
}
