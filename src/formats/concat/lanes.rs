//! Puts the parts in order, and notices overlaps and gaps. A *lane* is one coordinate of the joined dimension with its
//! timeline. There are several where groups each have their own.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::cover::{Cover, Shared};
use super::dimension::Dimension;
use super::families::Families;
use super::holder::differs;
use super::labels::{GAP, Labels, Span, distance};
use super::timeline::{Run, Timeline};
use crate::error::Result;
use crate::formats::part::{Part, UNITS};
use crate::formats::pattern::numbered_pieces;
use crate::formats::problems::Problems;
use crate::formats::room::Room;
use crate::formats::spec::{SourceSpec, Usage};
use crate::request::Overlap;

pub struct Lane {
    /// By part.
    pub labels: BTreeMap<usize, Labels>,
    /// By part, if all are sorted.
    spans: Option<BTreeMap<usize, Span>>,
    pub timeline: Timeline,
}

#[derive(Default)]
pub struct Lanes {
    /// By the path of the coordinate. Arrays that have none of these follow the order of the parts.
    pub by_path: BTreeMap<String, Lane>,
    /// The numbers of the parts before which the coordinate shows that nothing is missing.
    pub runs_on: BTreeSet<usize>,
}

impl Lane {
    /// Without its timeline. `None` if the coordinate has values that are no labels.
    fn read(parts: &[Part], path: &str) -> Option<Self> {
        let holders = parts.iter().enumerate().filter_map(|(at, part)| Some((at, part.variable(path)?)));
        let labels: BTreeMap<_, _> =
            holders.map(|(at, variable)| Some((at, Labels::of(variable)?))).collect::<Option<_>>()?;
        let filled = labels.iter().filter(|(_, labels)| labels.len() > 0);
        let spans = filled.map(|(&at, labels)| Some((at, labels.span()?))).collect();
        (!labels.is_empty()).then(|| Self { labels, spans, timeline: Timeline::default() })
    }

    fn direction(&self) -> Ordering {
        self.spans.iter().flatten().find_map(|(_, span)| span.direction).unwrap_or(Ordering::Less)
    }

    /// Each part whose labels cannot be compared with the first part's, with why and the remedy.
    fn misfits(&self, parts: &[Part], path: &str) -> Vec<(usize, String)> {
        let Some((&first, model)) = self.labels.first_key_value() else { return Vec::new() };
        let misfit = |(&at, labels): (&usize, &Labels)| {
            let units = [at, first].map(|at| parts[at].variable(path).map(|own| own.form.meaning.get(UNITS[0])));
            let are_durations = matches!([model, labels], [Labels::Durations(..), Labels::Durations(..)]);
            let attribute = match (model.time(), labels.time()) {
                (Some(a), Some(b)) if !a.shares_calendar(&b) => UNITS[1],
                (Some(_), None) | (None, Some(_)) => UNITS[0],
                (None, None) if units[0] != units[1] && !are_durations => UNITS[0],
                _ if self.spans.as_ref()?.get(&at)?.direction == Some(self.direction().reverse()) => {
                    let range = labels.show_range(0, labels.len() - 1);
                    return Some((
                        at,
                        format!(
                            "'{path}' runs from {range}, against the other parts. Reverse it with `ncpdq -a -{path}`"
                        ),
                    ));
                }
                _ => return None,
            };
            let values = [at, first]
                .map(|at| parts[at].variable(path).and_then(|own| own.form.meaning.get(attribute)).unwrap_or_default());
            let problem = differs(parts[at].variable(path)?, &parts[first], attribute, values);
            Some((at, format!("{problem}. Mend the part or leave it out, or join by name with --drop {path}")))
        };
        self.labels.iter().filter_map(misfit).collect()
    }

    pub fn show(&self, first: u64, last: u64) -> String {
        let show = |position| {
            self.timeline.step_at(position).map(|(part, index)| self.labels[&part].show(index)).unwrap_or_default()
        };
        if first == last { show(first) } else { format!("{} to {}", show(first), show(last)) }
    }
}

/// Parts that have the dimension and nothing along it add nothing, unless all are like that.
pub fn drop_empty(parts: &mut Vec<Part>, dimension: &Dimension, problems: &mut Problems) {
    let longest = |part: &Part| part.variables.iter().filter_map(|variable| dimension.length(variable)).max();
    if parts.iter().any(|part| longest(part) > Some(0)) {
        let empty: Vec<Part> = parts.extract_if(.., |part| longest(part) == Some(0)).collect();
        if let Some((first, others)) = empty.split_first() {
            let more = if others.is_empty() { String::new() } else { format!(", like {} more", others.len()) };
            problems.warnings.push(format!(
                "{} has nothing along '{}', and is left out{more}",
                first.place.location, dimension.name
            ));
        }
    }
}

impl Lanes {
    /// Sorts `parts`, which come in the order given.
    pub fn new(
        parts: &mut Vec<Part>,
        dimension: &Dimension,
        spec: &SourceSpec,
        room: &mut Room,
        problems: &mut Problems,
    ) -> Result<Self> {
        let paths = comparable_coordinates(parts, dimension, problems);
        // References to stores have always been joined as they were given.
        let keeps_given = spec.usage.is_references() && !parts.iter().any(|part| part.place.is_file());
        let is_as_given = keeps_given || spec.joining.overlap == Some(Overlap::All);
        let is_sorted = sort(parts, &paths, is_as_given);
        if !is_sorted {
            problems.warnings.extend(unsorted_warning(parts, dimension, is_as_given, paths.is_empty()));
        }
        let (mut lanes, mut keeps_all) = (Self::default(), false);
        let families = Families::new(parts, dimension);
        for path in paths {
            let Some(mut lane) = Lane::read(parts, &path) else { continue };
            lane.timeline = match lane.spans {
                Some(_) => Timeline::by_order(&lane.labels, lane.direction() == Ordering::Greater, room)?,
                None => Timeline::by_appearance(&lane.labels, room)?,
            };
            let cover = Cover::new(&lane.timeline, |_| true, &families, false);
            match spec.joining.overlap {
                _ if cover.overlaps.is_empty() => {}
                Some(Overlap::All) => keeps_all = true,
                None if keeps_given && lane.spans.is_none() => keeps_all = true,
                None => report_overlaps(parts, &path, &lane, &cover, spec.usage, problems),
                Some(_) => {}
            }
            lanes.note_gaps(parts, &path, &lane, &cover, problems);
            lanes.by_path.insert(path, lane);
        }
        if keeps_all {
            lanes.by_path.clear();
            parts.sort_by_key(|part| part.number);
        }
        Ok(lanes)
    }

    fn note_gaps(&mut self, parts: &[Part], path: &str, lane: &Lane, cover: &Cover, problems: &mut Problems) {
        let Some(spans) = &lane.spans else { return };
        let mut seen = BTreeSet::new();
        if let Some(run) =
            cover.supplied.iter().find(|run| !seen.insert(run.part)).filter(|_| cover.overlaps.is_empty())
        {
            let part = &parts[run.part].place.location;
            problems
                .warnings
                .push(format!("the steps of {part} alternate with those of another part, in the order of '{path}'"));
            return;
        }
        let step = |pair: &[Run]| {
            let before = lane.labels[&pair[0].part].number(pair[0].start + pair[0].len - 1);
            before.zip(lane.labels[&pair[1].part].number(pair[1].start)).map_or(0.0, |(a, b)| distance(a, b))
        };
        let shortest = cover.supplied.windows(2).map(step).fold(f64::INFINITY, f64::min);
        let mut gaps = Vec::new();
        for pair in cover.supplied.windows(2) {
            let inside = spans[&pair[0].part].longest_step.max(spans[&pair[1].part].longest_step);
            if step(pair) > GAP * if inside > 0.0 { inside } else { shortest } {
                gaps.push(pair[1]);
            } else if inside > 0.0 || cover.supplied.len() > 2 {
                self.runs_on.insert(parts[pair[1].part].number);
            }
        }
        if let Some((first, others)) = gaps.split_first() {
            let (part, range) = (&parts[first.part].place.location, lane.show(first.position - 1, first.position));
            let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
            problems.warnings.push(format!("'{path}' has a gap before {part}, from {range}{more}"));
        }
    }
}

fn unsorted_warning(parts: &[Part], dimension: &Dimension, is_as_given: bool, has_no_labels: bool) -> Option<String> {
    let chains = Families::new(parts, dimension).chains();
    let order = if is_as_given { "given" } else { "of their names" };
    let pairing = match &chains[..] {
        [one, other, ..] if has_no_labels => {
            let [one, other] = [one, other].map(|chain| &parts[chain[0]].place.location);
            format!(
                ". Different variables are paired by position alone, so check that {one} and {other} start together"
            )
        }
        _ => String::new(),
    };
    let warning =
        format!("'{}' has no sorted coordinate, so the parts are joined in the order {order}{pairing}", dimension.name);
    chains.iter().any(|chain| chain.len() > 1).then_some(warning)
}

/// The coordinates of the dimension whose labels can be put in one order.
fn comparable_coordinates(parts: &[Part], dimension: &Dimension, problems: &mut Problems) -> Vec<String> {
    let paths: IndexSet<&str> =
        parts.iter().flat_map(|part| &part.variables).filter_map(|variable| dimension.coordinate(variable)).collect();
    let is_comparable = |path: &&str| {
        let Some(lane) = Lane::read(parts, path) else { return false };
        let misfits = lane.misfits(parts, path);
        for (at, problem) in &misfits {
            let part = &parts[*at];
            if part.variable(path).is_some_and(|variable| variable.form.is_wanted) {
                let error = part.place.refuse(problem);
                problems.add_for(path, "order", &part.place.location, error);
            }
        }
        misfits.is_empty()
    };
    paths.into_iter().filter(is_comparable).map(str::to_owned).collect()
}

/// By the first coordinate that is sorted, and then says so; or else by name, unless it `keeps_given`.
fn sort(parts: &mut Vec<Part>, paths: &[String], keeps_given: bool) -> bool {
    let sorted =
        paths.iter().filter_map(|path| Lane::read(parts, path)).find_map(|lane| Some((lane.direction(), lane.spans?)));
    let Some((direction, spans)) = sorted else {
        if !keeps_given {
            parts.sort_by_cached_key(|part| numbered_pieces(part.place.location.path()));
        }
        return false;
    };
    let mut numbered: Vec<(usize, Part)> = parts.drain(..).enumerate().collect();
    numbered.sort_by(|(a, _), (b, _)| match (spans.get(a), spans.get(b)) {
        (Some(a), Some(b)) if direction == Ordering::Less => a.first.partial_cmp(&b.first).unwrap_or(Ordering::Equal),
        (Some(a), Some(b)) => b.first.partial_cmp(&a.first).unwrap_or(Ordering::Equal),
        (a, b) => b.is_some().cmp(&a.is_some()),
    });
    parts.extend(numbered.into_iter().map(|(_, part)| part));
    true
}

fn report_overlaps(parts: &[Part], path: &str, lane: &Lane, cover: &Cover, usage: Usage, problems: &mut Problems) {
    for (at, Shared { rival, first, last, count }) in &cover.overlaps {
        let (labels, rival) = (&lane.labels[at], &parts[*rival].place.location);
        let counted = if *count == 1 { "the label".to_owned() } else { format!("{count} labels, from") };
        let stack = if *count == labels.len() { ". To stack the parts, give --concat a new name" } else { "" };
        let error = parts[*at].place.refuse(format!(
            "the coordinate '{path}' overlaps: {rival} also has {counted} {}. Say which part wins with --overlap first or \
             --overlap last, or keep both with --overlap all{stack}",
            labels.show_range(*first, *last)
        ));
        if matches!(usage, Usage::Description) {
            return problems.warnings.push(error.to_string());
        }
        problems.add(error);
    }
}
