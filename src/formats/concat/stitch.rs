//! Makes one array of what the parts hold under one path.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::compare::{COMPARED, Pair, differences};
use super::cover::Cover;
use super::dimension::Dimension;
use super::draft::Draft;
use super::families::Families;
use super::holder::{Disagreement, Holder};
use super::labels::Labels;
use super::lanes::{Lane, Lanes};
use super::timeline::{Run, Timeline};
use super::{agree, times, unpack};
use crate::error::Result;
use crate::formats::archive::STRETCH_BYTES;
use crate::formats::part::Part;
use crate::formats::problems::Problems;
use crate::formats::room::Room;
use crate::grid::{Region, product};
use crate::request::{Joining, Overlap};
use crate::zarr::NumberType;
use crate::zarr::members::{Member, Members, Places, read_values};

pub struct Stitcher<'a, 'b> {
    pub parts: &'a [Part],
    pub joining: &'a Joining,
    /// Whether every part could be read. If not, what seems to be lacking may be in the others.
    pub is_whole: bool,
    pub room: &'a mut Room<'b>,
    pub problems: &'a mut Problems,
}

/// The joined dimension, and where the parts lie along it.
pub struct Course<'a> {
    pub dimension: &'a Dimension,
    pub lanes: &'a Lanes,
    pub families: Families<'a>,
}

impl<'a> Stitcher<'a, '_> {
    fn refuse(&mut self, path: &str, Disagreement { at, aspect, problem, remedy }: Disagreement) {
        let place = &self.parts[at].place;
        self.problems.add_for(path, &aspect, &place.location, place.refuse(format!("{problem}. {remedy}")));
    }

    /// Converts the items of each array to one type and meaning. Returns for each what stands in the way.
    async fn harmonise(
        &mut self,
        arrays: &mut [Vec<Holder<'a>>],
        dimension: Option<&Dimension>,
    ) -> Result<Vec<Vec<Disagreement>>> {
        let mut found: Vec<Vec<Disagreement>> =
            arrays.iter().map(|holders| agree::shapes(holders, dimension)).collect();
        for (holders, found) in arrays.iter_mut().zip(&mut found).filter(|_| self.joining.unpack) {
            found.extend(unpack::unpack(holders));
        }
        if let Some((at, disagreement)) = times::unify(arrays, self.room).await? {
            found[at].push(disagreement);
            return Ok(found);
        }
        for (holders, found) in arrays.iter_mut().zip(&mut found) {
            found.extend(agree::meanings(holders).into_iter().chain(agree::widen(holders)));
        }
        Ok(found)
    }

    /// An array that lacks the joined dimension is the first part's, and should be the same in the others.
    pub async fn keep_once(&mut self, mut holders: Vec<Holder<'a>>) -> Result<Option<Draft>> {
        let first = holders[0].clone();
        let (original, path) = (first.variable.form.clone(), first.variable.path());
        let is_first_again = |holder: &Holder| match (&holder.variable.member.places, &first.variable.member.places) {
            (Places::Held(a), Places::Held(b)) => Arc::ptr_eq(a, b) && Arc::ptr_eq(&holder.variable.form, &original),
            _ => false,
        };
        holders.retain(|holder| holder.at == first.at || !is_first_again(holder));
        self.refuse_shuffled(&mut holders);
        if holders.len() > 1 {
            let mut arrays = [holders];
            let mut found = self.harmonise(&mut arrays, None).await?.remove(0);
            if found.is_empty() {
                let whole = |holder: &Holder| (holder.variable.member.clone(), Region::whole(holder.variable.shape()));
                let (model, others) = (&arrays[0][0], &arrays[0][1..]);
                let (member, region) = whole(model);
                let kept = (self.hold_if_small(member).await?, region);
                let pairs: Vec<Pair> = others.iter().map(|other| [kept.clone(), whole(other)]).collect();
                found = self.compare(model, &pairs, |pair| [first.at, others[pair].at]).await?;
            }
            self.mismatch(&first, found, "An array without the joined dimension is kept once");
        }
        let mut arrays = [vec![first.clone()]];
        let found = self.harmonise(&mut arrays, None).await?.remove(0);
        let is_sound = found.is_empty();
        found.into_iter().for_each(|disagreement| self.refuse(path, disagreement));
        let variable = &arrays[0][0].variable;
        let members = Members::single(variable.member.clone());
        Ok(is_sound.then(|| Draft { model: first.at, original, form: variable.form.clone(), members }))
    }

    /// Takes out the parts that have the labels of an axis in another order. No rule for the coordinate helps there,
    /// since their data is in that order too.
    fn refuse_shuffled(&mut self, holders: &mut Vec<Holder<'a>>) {
        let (first, path) = (holders[0].part, holders[0].variable.member.path.clone());
        let labels =
            |part: &Part| part.variable(&path).filter(|own| own.is_dimension_coordinate()).and_then(Labels::of);
        let Some(model) = labels(first) else { return };
        for Holder { at, .. } in
            holders.extract_if(1.., |holder| labels(holder.part).is_some_and(|own| own.is_shuffled(&model)))
        {
            let problem = format!(
                "'{path}' has other values here than in {}: they are in another order, and so is the data",
                first.place.location
            );
            let remedy = format!("Put all parts in one order, as `ncpdq -a -{path}` does for one that is reversed");
            self.refuse(&path, Disagreement { at, aspect: "order".to_owned(), problem, remedy });
        }
    }

    /// What is compared with thousands of others is read once.
    async fn hold_if_small(&mut self, member: Member) -> Result<Member> {
        let bytes = product(&member.encoding.shape).saturating_mul(member.item().map_or(u64::MAX, |item| item as u64));
        if bytes > COMPARED { Ok(member) } else { self.hold(Members::single(member)).await }
    }

    async fn hold(&mut self, members: Members) -> Result<Member> {
        let (first, members) = (members.stretches[0].member.clone(), Arc::new(members));
        let values = read_values(&members, &Region::whole(&members.shape), self.room.working() / 2).await;
        let values = values.map_err(|error| self.room.restate(error))?;
        Ok(first.holding(&members.shape, values.into(), first.item(), first.fill()))
    }

    /// The pairs that differ, the worst first. `parts` gives those of a pair.
    async fn compare(
        &mut self,
        model: &Holder<'a>,
        pairs: &[Pair],
        parts: impl Fn(usize) -> [usize; 2],
    ) -> Result<Vec<Disagreement>> {
        let found = differences(pairs, NumberType::of(&model.form().data_type), self.room).await?;
        let mut found: Vec<(usize, f64)> =
            found.into_iter().enumerate().filter_map(|(pair, largest)| Some((pair, largest?))).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        let disagreement = |(pair, largest): (usize, f64)| {
            let [first, at] = parts(pair);
            let by = if largest.is_nan() {
                String::new()
            } else {
                format!(": the largest difference is {:?}", largest as f32)
            };
            let problem = format!(
                "{} has other values here than in {}{by}",
                model.variable.title(),
                self.parts[first].place.location
            );
            Disagreement { at, aspect: "values".to_owned(), problem, remedy: String::new() }
        };
        Ok(found.into_iter().map(disagreement).collect())
    }

    /// Refuses what should be the same in all parts and is not, or warns of it. `rule` says why it should.
    fn mismatch(&mut self, first: &Holder, found: Vec<Disagreement>, rule: &str) {
        let path = first.variable.path();
        match (found.first(), self.joining.mismatch) {
            (Some(Disagreement { at, problem, .. }), Some(_)) => {
                let more = if found.len() > 1 { format!(" and {} more", found.len() - 1) } else { String::new() };
                let part = &self.parts[*at].place.location;
                self.problems.warnings.push(format!("in {part}{more}, {problem}. It is taken from the first part"));
            }
            _ => {
                let remedy =
                    format!("{rule}: take the first part's with --mismatch first, or leave it out with --drop {path}");
                found.into_iter().for_each(|found| self.refuse(path, Disagreement { remedy: remedy.clone(), ..found }));
            }
        }
    }

    /// `arrays` have the joined dimension: a coordinate with its bounds, or any one array.
    pub async fn join(&mut self, mut arrays: Vec<Vec<Holder<'a>>>, course: &Course<'_>) -> Result<Vec<Draft>> {
        let originals: Vec<_> = arrays.iter().map(|holders| holders[0].variable.form.clone()).collect();
        let found = self.harmonise(&mut arrays, Some(course.dimension)).await?;
        let mut drafts = Vec::new();
        for ((holders, mut found), original) in arrays.iter().zip(found).zip(originals) {
            let (first, dimension) = (&holders[0], course.dimension);
            let coordinate = holders.iter().find_map(|holder| dimension.coordinate(&holder.variable));
            let lane = coordinate.and_then(|path| course.lanes.by_path.get(path));
            found.extend(unplaceable(holders, dimension, coordinate.filter(|_| lane.is_some())));
            if !found.is_empty() {
                found.into_iter().for_each(|disagreement| self.refuse(first.variable.path(), disagreement));
                continue;
            }
            let mut members = self.members(holders, lane, course).await?;
            if coordinate == Some(first.variable.path())
                && holders.iter().all(|holder| matches!(holder.variable.member.places, Places::Held(_)))
            {
                // In one piece it is quick to select from, and to read in the target.
                members = Members::single(self.hold(members).await?);
                self.room.hold(members.stretches[0].member.places.resident_bytes())?;
            }
            drafts.push(Draft { model: first.at, original, form: first.variable.form.clone(), members });
        }
        Ok(drafts)
    }

    async fn members(&mut self, holders: &[Holder<'a>], lane: Option<&Lane>, course: &Course<'_>) -> Result<Members> {
        let (first, dimension) = (&holders[0], course.dimension);
        let by_part: BTreeMap<usize, &Holder> = holders.iter().map(|holder| (holder.at, holder)).collect();
        let sequence;
        let timeline = match lane {
            Some(lane) => &lane.timeline,
            None => {
                // A part that lacks the array is given one step, so that it shows as lacking.
                let length = |at: usize| {
                    (at, by_part.get(&at).and_then(|holder| dimension.length(&holder.variable)).unwrap_or(1))
                };
                let chains = course
                    .families
                    .chains()
                    .into_iter()
                    .filter(|chain| chain.iter().any(|at| by_part.contains_key(at)));
                sequence =
                    Timeline::in_sequence(chains.map(|chain| chain.into_iter().map(length).collect()), self.room)?;
                &sequence
            }
        };
        let last_wins = self.joining.overlap == Some(Overlap::Last);
        let cover = Cover::new(timeline, |at| by_part.contains_key(&at), &course.families, last_wins);
        self.room.hold(cover.supplied.len() as u64 * STRETCH_BYTES)?;
        if self.is_whole {
            self.refuse_lacking(first, &cover.lacking, timeline, lane, &dimension.name);
        }
        let boxed = |run: &Run| {
            let variable = &by_part[&run.part].variable;
            let mut region = Region::whole(variable.shape());
            dimension.own_axis(variable).into_iter().for_each(|axis| region.0[axis] = run.start..run.start + run.len);
            (variable.member.clone(), region)
        };
        let pairs: Vec<Pair> = cover.repeated.iter().map(|pair| pair.each_ref().map(boxed)).collect();
        let found = self.compare(first, &pairs, |pair| cover.repeated[pair].map(|run| run.part)).await?;
        self.mismatch(first, found, "An array that parts with different variables share is kept once");
        let stretch = |run: &Run| (by_part[&run.part].variable.member.clone(), run.start..run.start + run.len);
        let mut stretches: Vec<_> = cover.supplied.iter().map(stretch).collect();
        if stretches.is_empty() {
            stretches.push((first.variable.member.clone(), 0..0));
        }
        Ok(Members::new(stretches, dimension.axis(&first.variable), dimension.is_stacked()))
    }

    fn refuse_lacking(
        &mut self,
        first: &Holder,
        lacking: &[Range<u64>],
        timeline: &Timeline,
        lane: Option<&Lane>,
        dim: &str,
    ) {
        let (path, other) = (first.variable.path(), &first.part.place.location);
        for stretch in lacking {
            let Some((at, _)) = timeline.step_at(stretch.start) else { continue };
            let labels = lane
                .map(|lane| format!(", and no part has it for '{dim}' {}", lane.show(stretch.start, stretch.end - 1)));
            let problem = format!("it lacks the array '{path}', unlike {other}{}", labels.unwrap_or_default());
            let remedy = format!("Add the parts that are missing, or leave it out with --drop {path}");
            self.refuse(path, Disagreement { at, aspect: "lacking".to_owned(), problem, remedy });
        }
    }
}

/// The holders that have the dimension twice, or lack the `coordinate` that places the others.
fn unplaceable(holders: &[Holder], dimension: &Dimension, coordinate: Option<&str>) -> Vec<Disagreement> {
    let disagreement = |Holder { at, part, variable }: &Holder| {
        let count = variable.form.dims.iter().flatten().filter(|dim| **dim == dimension.name).count();
        let is_labelled = |path: &str| dimension.coordinate(variable) == Some(path) && part.variable(path).is_some();
        let problem = match coordinate {
            _ if count > 1 => format!("{} has the dimension '{}' twice", variable.title(), dimension.name),
            Some(path) if dimension.axis(variable).is_some() && !is_labelled(path) => {
                format!("{} lacks the coordinate '{path}' here, which places it in the other parts", variable.title())
            }
            _ => return None,
        };
        let remedy = format!("Mend the part, or leave the array out with --drop {}", variable.path());
        Some(Disagreement { at: *at, aspect: "place".to_owned(), problem, remedy })
    };
    holders.iter().filter_map(disagreement).collect()
}
