//! Joins a source to the end of a target, which counts as the first part and never changes its type or meaning.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fitting::Counterparts;
use super::labels::Labels;
use super::opened::OpenDataset;
use super::placement::{Joined, Placement};
use super::succession::restart;
use crate::error::{Error, Result};
use crate::formats::room::Room;
use crate::formats::spec::SourceSpec;
use crate::grid::{Base, Picks};
use crate::key;
use crate::request::Overlap;
use crate::request::names::{is_dimension_coordinate, title};
use crate::store::Store;
use crate::zarr::members::Members;
use crate::zarr::{Array, Choice, Dataset};

#[derive(Clone, Copy)]
pub struct AppendSpec<'a> {
    pub dim: &'a str,
    pub source: (&'a Store, &'a Dataset),
    /// What is selected of the source.
    pub choices: &'a [Choice],
    pub target: (&'a Store, &'a Dataset),
    /// If the target is the last `{task}` part: the others, and how many steps each has.
    pub other_parts: Option<(&'a [Store], u64)>,
    /// Where an earlier run put this very source, if one did.
    pub earlier_start: Option<u64>,
    /// Whether that run has settled the labels which both have.
    pub is_repeated: bool,
    /// A part of this source that an earlier run appended with other parts, if there is one.
    pub earlier_part: Option<&'a str>,
    /// Whether to find the steps in the target, instead of making room for them.
    pub only_finds: bool,
}

impl AppendSpec<'_> {
    /// How many steps all of the target has, where `array` is the one at hand.
    fn length(&self, array: &Array, axis: usize) -> u64 {
        array.shape[axis] + self.other_parts.map_or(0, |(parts, each)| parts.len() as u64 * each)
    }
}

/// The target as it is to be.
pub struct Appended {
    /// The chosen arrays are made of members. Those that stand for kept steps store nothing.
    pub dataset: Dataset,
    pub choices: Vec<Choice>,
    /// For each choice.
    pub bases: Vec<Base>,
    pub warnings: Vec<String>,
}

struct Joiner<'a> {
    spec: &'a AppendSpec<'a>,
    opening: &'a SourceSpec<'a>,
    source: &'a OpenDataset<'a>,
    target: &'a OpenDataset<'a>,
    room: Room<'a>,
    /// By the target's coordinate.
    placements: BTreeMap<usize, Option<Placement>>,
    problems: Vec<Error>,
    warnings: Vec<String>,
}

pub async fn append(spec: &AppendSpec<'_>, opening: &SourceSpec<'_>) -> Result<Appended> {
    let source = &OpenDataset::new(spec.source.0, spec.source.1).with_roundings(spec.choices)?;
    let target = &OpenDataset::new(spec.target.0, spec.target.1);
    let in_target = |error| Error::invalid("--append", spec.dim, format!("in the target, {error}"));
    target.names.check_dim_to_cut(spec.dim).map_err(in_target)?;
    let (room, (placements, problems, warnings)) = (Room::new(opening), Default::default());
    let mut joiner = Joiner { spec, opening, source, target, room, placements, problems, warnings };
    let chosen: BTreeMap<&str, &Choice> =
        spec.choices.iter().map(|choice| (source.array(choice.array).path.as_str(), choice)).collect();
    joiner.check_no_others(&chosen);

    let (mut dataset, mut choices, mut bases) = (spec.target.1.clone(), Vec::new(), Vec::new());
    let mut lengths = BTreeMap::new();
    for (index, array) in spec.target.1.arrays.iter().enumerate() {
        let counterparts = chosen.get(array.path.as_str()).map(|choice| Counterparts { source, choice, target, index });
        let joined = match target.names.axes(array, spec.dim)[..] {
            [] => joiner.keep_once(index, counterparts).await?,
            [axis] => {
                let (length, first) = *lengths.entry(key::parent(&array.path)).or_insert((array.shape[axis], array));
                if length != array.shape[axis] && array.dims[axis].is_some() {
                    joiner.refuse_target(
                        array,
                        format!("is {} long, and {} {length}. Mend the target first", array.shape[axis], title(first)),
                    );
                }
                joiner.join(index, axis, counterparts).await?
            }
            _ => {
                joiner.refuse_target(
                    array,
                    format!("has the dimension '{}' twice, so no steps can complete it", spec.dim),
                );
                None
            }
        };
        let Some((members, picks, base)) = joined else { continue };
        let longer = array.reshaped(&members.shape).map_err(|problem| Error::metadata(&array.path, problem))?;
        let shards = array.values()?.shards.map(|shards| shards.shape);
        dataset.arrays[index] = longer.with_members(members);
        let is_joined = !target.names.axes(array, spec.dim).is_empty();
        let rounding =
            chosen.get(array.path.as_str()).filter(|_| is_joined).and_then(|choice| choice.rounding.as_ref());
        // The target may have a fill value of its own, which no value may become.
        let rounding = rounding.map(|rounding| Arc::new(rounding.sparing(&array.marks())));
        if is_joined {
            joiner.compare_keepbits(array, rounding.as_ref().and_then(|rounding| rounding.keepbits));
        }
        choices.push(Choice { picks, shards, rounding, ..Choice::whole(index, array) });
        bases.push(base);
    }
    Error::all(joiner.problems, 0)?;
    Ok(Appended { dataset, choices, bases, warnings: joiner.warnings })
}

impl Joiner<'_> {
    fn refuse(&mut self, array: &Array, problem: impl std::fmt::Display) {
        let part = self.opening.locations[0].to_string();
        self.problems.push(Error::Part { part, problem: format!("{} {problem}", title(array)) });
    }

    fn refuse_target(&mut self, array: &Array, problem: String) {
        self.problems.push(Error::invalid(
            "--append",
            self.spec.dim,
            format!("in the target, {} {problem}", title(array)),
        ));
    }

    /// An array that only the source has would lack all the earlier steps.
    fn check_no_others(&mut self, chosen: &BTreeMap<&str, &Choice>) {
        for (path, choice) in chosen.iter().filter(|(path, _)| self.target.names.at(path).is_none()) {
            let array = self.source.array(choice.array);
            if self.source.names.axes(array, self.spec.dim).is_empty() {
                self.warnings.push(format!("the target has no array '{path}', so it is left out"));
            } else {
                self.refuse(
                    array,
                    format!("is not in the target, and would lack the earlier steps. Leave it out with --drop {path}"),
                );
            }
        }
    }

    /// An array without the dimension stays, and should be the same in the source. A new part gets a copy of it.
    async fn keep_once(&mut self, index: usize, counterparts: Option<Counterparts<'_>>) -> Result<Option<Joined>> {
        let array = self.target.array(index);
        if let Some(counterparts) = counterparts {
            self.compare(array, &counterparts).await?;
        }
        if self.spec.other_parts.is_none() {
            return Ok(None);
        }
        self.check_writable(array);
        let members = Members::single(self.target.members(index)?.stretches[0].member.clone());
        Ok(Some((members, Picks::whole(&array.shape), Base::kept(array.shape.clone()))))
    }

    async fn compare(&mut self, array: &Array, counterparts: &Counterparts<'_>) -> Result<()> {
        // Where the source's parts are stacked, all that is not a coordinate has got the new axis.
        let is_stacked = self.source.members(counterparts.choice.array)?.joint().1;
        let unstacked =
            Choice { picks: counterparts.choice.picks[is_stacked.into()..].to_vec(), ..counterparts.choice.clone() };
        let counterparts = &Counterparts { choice: &unstacked, ..*counterparts };
        let other_shape =
            || (counterparts.shape() != array.shape).then(|| "has another shape here than in the target".to_owned());
        if let Some(problem) = if is_stacked { other_shape() } else { counterparts.other_grid(None)? } {
            self.refuse(array, problem);
            return Ok(());
        }
        let Some(problem) = counterparts.other_values(&mut self.room).await? else { return Ok(()) };
        if is_dimension_coordinate(array) && self.is_shuffled(counterparts).await? {
            let remedy =
                format!("Put it in the target's order, as `ncpdq -a -{}` does for one that is reversed", array.path);
            self.refuse(
                array,
                format!("has its labels in another order here than in the target, and so is the data. {remedy}"),
            );
        } else if self.opening.joining.mismatch.is_some() {
            self.warnings.push(format!("{} {problem}. The target keeps its own", title(array)));
        } else {
            let remedy = match array.noted_rounding().filter(|_| counterparts.choice.rounding.is_none()) {
                Some(options) => format!("The target was written with {options}: repeat that"),
                None => {
                    "An array without the appended dimension stays as it is: if that is meant, give --mismatch first"
                        .to_owned()
                }
            };
            self.refuse(array, format!("{problem}. {remedy}"));
        }
        Ok(())
    }

    /// Those of the target, after those of `other_parts`, and those of the source.
    async fn labels(&self, counterparts: &Counterparts<'_>, other_parts: &[Store]) -> Result<Option<[Labels; 2]>> {
        let (Counterparts { choice, index, .. }, memory) = (counterparts, self.room.working() / 3);
        let stores: Vec<Store> = other_parts.iter().chain([self.spec.target.0]).cloned().collect();
        let reading = async {
            let new = self.source.labels(choice.array, &choice.picks[0], memory).await?;
            Ok(self.target.labels_in(*index, &stores, memory).await?.zip(new).map(<[_; 2]>::from))
        };
        // A piece of them is read in half of that third.
        reading.await.map_err(|error| self.room.restate_share(error, 6))
    }

    async fn is_shuffled(&self, counterparts: &Counterparts<'_>) -> Result<bool> {
        Ok(self.labels(counterparts, &[]).await?.is_some_and(|[old, new]| new.is_shuffled(&old)))
    }

    fn compare_keepbits(&mut self, array: &Array, given: Option<u8>) {
        let problem = match (array.noted_keepbits(), given) {
            (Some(noted), _) if given.is_none_or(|given| given > noted) => format!(
                "was rounded with --keepbits {noted}, as its attributes say, and the new steps keep more: repeat that \
                 option to round them alike"
            ),
            (noted, Some(given)) if noted != Some(given) => {
                format!(
                    "has more bits in the target than the {given} that the new steps keep. Its attributes will say {given}"
                )
            }
            _ => return,
        };
        self.warnings.push(format!("{} {problem}", title(array)));
    }

    fn check_writable(&mut self, array: &Array) {
        if let Some(codec) = array.lossy_codec().filter(|_| !self.spec.only_finds) {
            self.refuse_target(
                array,
                format!("is stored with {codec}, which rechunk only reads. Append with the program that wrote it"),
            );
        }
    }

    async fn join(
        &mut self,
        index: usize,
        axis: usize,
        counterparts: Option<Counterparts<'_>>,
    ) -> Result<Option<Joined>> {
        let array = self.target.array(index);
        self.target.form(index)?;
        self.check_writable(array);
        let Some(counterparts) = counterparts else {
            self.refuse(array, "is in the target, and the new steps lack it. Add the parts that have it to the source");
            return Ok(None);
        };
        let fitted = match counterparts.other_grid(Some(axis))? {
            Some(problem) => Err(problem),
            None if counterparts.choice.rewrite.is_some() => {
                Err("would be relabelled by --sel: select it with --isel".to_owned())
            }
            None if counterparts.choice.rounding.is_some() && is_dimension_coordinate(array) => {
                Err("has the labels of the steps, which cannot be rounded: leave it out of --dtype and --keepbits"
                    .to_owned())
            }
            None => counterparts.converted(&mut self.room).await?,
        };
        let placement = self.place(array, axis, counterparts.choice).await?;
        match (fitted, placement) {
            (Ok(members), Some(placement)) => {
                let mut held = array.shape.clone();
                held[axis] = self.spec.length(array, axis);
                Ok(Some(placement.line_up(&members, &counterparts.picks(), axis, held)))
            }
            (Err(problem), _) => {
                self.refuse(array, problem);
                Ok(None)
            }
            (Ok(_), None) => Ok(None),
        }
    }

    /// `None` if that has been refused.
    async fn place(&mut self, array: &Array, axis: usize, choice: &Choice) -> Result<Option<Placement>> {
        let AppendSpec { earlier_start, only_finds, .. } = *self.spec;
        let (length, count) = (self.spec.length(array, axis), choice.shape()[axis]);
        let own = (array.dims == [None]).then(|| self.target.names.at(self.spec.dim)).flatten();
        let coordinate = self.target.names.coordinate(array, axis).or(own);
        let coordinate = coordinate.filter(|_| self.opening.joining.overlap != Some(Overlap::All));
        if let Some(coordinate) = coordinate {
            let path = &self.target.array(coordinate).path;
            let in_source = self.spec.choices.iter().find(|choice| self.source.array(choice.array).path == *path);
            let Some(in_source) = in_source.filter(|own| own.picks.len() == 1) else { return Ok(None) };
            if in_source.shape() != [count] {
                self.refuse(
                    array,
                    format!("has {count} steps here, and '{path}' has {}. Mend the source", in_source.shape()[0]),
                );
                return Ok(None);
            }
            if let Some(known) = self.placements.get(&coordinate) {
                return Ok(known.clone());
            }
            let counterparts =
                Counterparts { source: self.source, choice: in_source, target: self.target, index: coordinate };
            let other_parts = self.spec.other_parts.unwrap_or_default().0;
            if let Some([old, new]) = self.labels(&counterparts, other_parts).await? {
                let is_stepped = in_source.picks[0].has_gaps();
                self.warnings.extend(restart(&old, &new).filter(|_| is_stepped).map(|step| {
                    format!(
                        "'{path}' goes {step}, less than the selection's step, which starts afresh in each source. To \
                         keep the rhythm, give it a start, as in --isel {}=3::6",
                        self.spec.dim
                    )
                }));
                let placement = self.place_by_labels(self.target.array(coordinate), &old, &new);
                self.placements.insert(coordinate, placement.clone());
                return Ok(placement);
            }
        }
        let may_repeat = earlier_start.is_some() || only_finds || self.opening.joining.overlap == Some(Overlap::All);
        if let Some(part) = self.spec.earlier_part.filter(|_| !may_repeat) {
            let problem = format!(
                "it was appended before, and '{}' has no labels to tell its steps by. Give only the new parts, or \
                 add its steps again with --overlap all",
                self.spec.dim
            );
            return Err(Error::Part { part: part.to_owned(), problem });
        }
        Ok(Some(match earlier_start {
            Some(start) if only_finds => Placement::at(start, count),
            Some(_) => Placement::default(),
            None if only_finds => Placement::at(length.saturating_sub(count), count),
            None => Placement::at(length, count),
        }))
    }

    fn place_by_labels(&mut self, coordinate: &Array, old: &Labels, new: &Labels) -> Option<Placement> {
        let (AppendSpec { earlier_start, only_finds, .. }, given) = (*self.spec, self.opening.joining.overlap);
        let overlap = match (only_finds, self.spec.is_repeated) {
            (true, _) => Some(Overlap::Last),
            (_, true) => Some(Overlap::First),
            _ => given,
        };
        match Placement::by_labels(old, new, overlap) {
            Ok(placement) => {
                self.warnings.extend(placement.gap.iter().map(|gap| format!("{} {gap}", title(coordinate))));
                // Steps that were skipped need not be the same.
                let skipped = earlier_start.filter(|_| only_finds && given == Some(Overlap::First));
                Some(placement.starting_at(skipped.unwrap_or(0)))
            }
            Err(problem) => {
                self.refuse(coordinate, problem);
                None
            }
        }
    }
}
