//! The steps from scanned parts to one dataset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;

use super::dimension::Dimension;
use super::draft::{Draft, describe};
use super::families::Families;
use super::holder::Holder;
use super::lanes::{Lanes, drop_empty};
use super::stitch::{Course, Stitcher};
use crate::error::{Error, Result};
use crate::formats::file::PHONY_DIMENSION;
use crate::formats::part::Part;
use crate::formats::problems::Problems;
use crate::formats::room::Room;
use crate::formats::scan::Scan;
use crate::formats::spec::{SourceSpec, Usage};
use crate::key;
use crate::request::vars::nothing_left;
use crate::zarr::{Array, Dataset};

pub struct Joined {
    /// Each array is made of members.
    pub dataset: Dataset,
    /// In the order of joining.
    pub parts: Vec<Part>,
    /// The dimension that they are joined along, and the axis that it is in each array that has it, by path.
    pub dim: Option<String>,
    pub axes: BTreeMap<String, usize>,
    /// The numbers of the parts before which the coordinate shows that nothing is missing.
    pub runs_on: BTreeSet<usize>,
}

/// Refuses with all `problems`, those that it is given and those that it finds.
pub async fn join(scan: Scan, spec: &SourceSpec<'_>, room: &mut Room<'_>, mut problems: Problems) -> Result<Joined> {
    let (Scan { mut parts, unreadable, .. }, is_whole) = (scan, problems.is_empty());
    let dimension = match Dimension::choose(&parts, spec.joining.concat.as_deref()) {
        Ok(dimension) => dimension,
        Err(error) => return Err(problems.finish().err().unwrap_or(error)),
    };
    let (dimension, mut lanes) = (dimension.as_ref(), Lanes::default());
    if let Some(dimension) = dimension {
        drop_empty(&mut parts, dimension, &mut problems);
        lanes = Lanes::new(&mut parts, dimension, spec, room, &mut problems)?;
    }
    let course =
        dimension.map(|dimension| Course { dimension, lanes: &lanes, families: Families::new(&parts, dimension) });
    let stitcher = Stitcher { parts: &parts, joining: spec.joining, is_whole, room, problems: &mut problems };
    let (mut drafts, axes) = stitch_all(stitcher, course.as_ref()).await?;
    if problems.is_empty() {
        check_names(&drafts, &parts, dimension, &mut problems);
    }
    let flawed = if matches!(spec.usage, Usage::Description) { problems.take_arrays() } else { BTreeMap::new() };
    let warnings = problems.finish()?;
    drafts.retain(|draft| !flawed.contains_key(draft.path()));
    if drafts.is_empty() && flawed.is_empty() {
        let first = spec.locations[0].to_string();
        return Err(if spec.drop.is_empty() {
            Error::metadata(first, "it holds no array")
        } else {
            nothing_left(spec.drop)
        });
    }
    let mut dataset = describe(drafts, &parts, dimension, spec, room).await?;
    dataset
        .arrays
        .extend(flawed.into_iter().filter_map(|(path, error)| as_unreadable(&path, &error, &parts, &unreadable)));
    dataset.arrays.sort_by(|a, b| a.path.cmp(&b.path));
    dataset.warnings.extend(warnings);
    Ok(Joined { dataset, dim: dimension.map(|dimension| dimension.name.clone()), axes, runs_on: lanes.runs_on, parts })
}

async fn stitch_all(
    mut stitcher: Stitcher<'_, '_>,
    course: Option<&Course<'_>>,
) -> Result<(Vec<Draft>, BTreeMap<String, usize>)> {
    let parts = stitcher.parts;
    let mut holding: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, part) in parts.iter().enumerate() {
        let wanted = part.variables.iter().filter(|variable| variable.form.is_wanted);
        wanted.for_each(|variable| holding.entry(variable.path()).or_default().push(at));
    }
    let holders = |path: &str| {
        let holder = |&at: &usize| Some(Holder { at, part: &parts[at], variable: parts[at].variable(path)?.held() });
        holding[path].iter().filter_map(holder).collect::<Vec<_>>()
    };
    let (mut drafts, mut axes) = (Vec::new(), BTreeMap::new());
    // Bounds are joined together with their coordinate.
    let mut along: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (&path, places) in &holding {
        let mut variables = places.iter().filter_map(|&at| parts[at].variable(path));
        let Some((variable, axis)) = variables.find_map(|variable| Some((variable, course?.dimension.axis(variable)?)))
        else {
            drafts.extend(stitcher.keep_once(holders(path)).await?);
            continue;
        };
        axes.insert(path.to_owned(), axis);
        match &variable.form.bounds_of {
            Some(coordinate) => along.entry(coordinate).or_default().push(path),
            None => along.entry(path).or_default().insert(0, path),
        }
    }
    for (course, paths) in
        course.into_iter().flat_map(|course| along.values().map(move |paths| (course, paths))).collect::<Vec<_>>()
    {
        drafts.extend(stitcher.join(paths.iter().map(|path| holders(path)).collect(), course).await?);
    }
    Ok((drafts, axes))
}

/// Arrays from different parts must make one dataset: no name is an array and a group, or a dimension of two lengths.
fn check_names(drafts: &[Draft], parts: &[Part], dimension: Option<&Dimension>, problems: &mut Problems) {
    let by_path: HashMap<&str, &Draft> = drafts.iter().map(|draft| (draft.path(), draft)).collect();
    let own_shape = |draft: &Draft| parts[draft.model].variable(draft.path()).map(|variable| variable.shape().to_vec());
    let mut firsts: HashMap<(&str, String), (&Draft, u64, Option<u64>)> = HashMap::new();
    for draft in drafts {
        let (path, place) = (draft.path(), &parts[draft.model].place);
        let mut refuse = |other: &Draft, problem: String| {
            let problem =
                format!("{problem} in {}. Leave one of them out with --drop", parts[other.model].place.location);
            problems.add_for(path, "name", &place.location, place.refuse(problem));
        };
        if let Some(other) = key::ancestors(path).find_map(|group| by_path.get(group)) {
            refuse(other, format!("'{path}' lies in the group '{}', which is an array", key::shown(other.path())));
        }
        let own = own_shape(draft).unwrap_or_default();
        let own = std::iter::repeat_n(None, draft.members.shape.len() - own.len()).chain(own.into_iter().map(Some));
        for ((dim, &length), own) in draft.dims(dimension).into_iter().zip(&draft.members.shape).zip(own) {
            let Some(dim) = dim.filter(|dim| !dim.starts_with(PHONY_DIMENSION)) else { continue };
            let (first, theirs, their_own) =
                *firsts.entry((key::parent(path), dim.clone())).or_insert((draft, length, own));
            // The levels of a pyramid differ within one part.
            if theirs != length && (first.model != draft.model || own == their_own) {
                refuse(first, format!("'{path}' comes to {length} along '{dim}', and '{}' to {theirs}", first.path()));
            }
        }
    }
}

fn as_unreadable(path: &str, error: &Error, parts: &[Part], unreadable: &BTreeMap<String, Array>) -> Option<Array> {
    let Some(variable) = parts.iter().find_map(|part| part.variable(path)) else {
        return unreadable.get(path).cloned();
    };
    Some(Array::unreadable(path, variable.form.dims.clone(), variable.shape().to_vec(), error))
}
