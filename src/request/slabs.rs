//! Dividing a job along one dimension.

use super::names::{Names, is_dimension_coordinate, title};
use super::selection::Split;
use super::vars;
use crate::error::{Error, Result};
use crate::grid::Picks;
use crate::zarr::Choice;

/// More than any scheduler's array holds.
const MAX_SLABS: u64 = 1_000_000;

/// How `--split` cuts the selection.
#[derive(Debug, Clone)]
pub(crate) struct Slabs {
    pub dim: String,
    pub length: u64,
    pub count: u32,
    /// For each choice, the axis that is cut. `None` where every part gets the whole array or, in one store, where
    /// the first task writes it.
    pub axes: Vec<Option<usize>>,
}

impl Slabs {
    pub(super) fn new(names: &Names, split: &Split, choices: &[Choice], parts: bool) -> Result<Self> {
        names.check_dim_to_cut(&split.dim)?;
        let invalid = |problem: String| Error::invalid("--split", split, problem);
        let (mut axes, mut first) = (Vec::new(), None);
        for choice in choices {
            let array = names.array(choice.array);
            let axis = match names.axes(array, &split.dim)[..] {
                [] => None,
                [axis] => Some(axis),
                _ => return Err(invalid(format!("{} has this dimension twice: split another", title(array)))),
            };
            if let Some(own) = axis.map(|axis| choice.picks[axis].len()) {
                let (total, other) = *first.get_or_insert((own, array));
                if own != total {
                    let (array, other) = (title(array), title(other));
                    return Err(invalid(format!("it is {total} long in {other} but {own} in {array}: use --tasks")));
                }
            }
            axes.push(axis.filter(|_| parts || !is_dimension_coordinate(array)));
        }
        let (total, _) = first.ok_or_else(|| invalid("none of the selected arrays has this dimension".to_owned()))?;
        let count = total.div_ceil(split.length.get()).max(1);
        if count > MAX_SLABS {
            return Err(invalid(format!("that is {count} tasks, and the limit is {MAX_SLABS}: use longer slabs")));
        }
        Ok(Self { dim: split.dim.clone(), length: split.length.get(), count: count as u32, axes })
    }

    /// Checks the chosen chunks against the cuts, and returns a warning if there is one.
    pub(super) fn settle(&mut self, names: &Names, choices: &[Choice], parts: bool) -> Result<Option<String>> {
        let Self { dim, length, count, axes } = self;
        let coordinates = vars::coordinates(names);
        for (choice, cut) in choices.iter().zip(axes).filter(|_| *count > 1) {
            let Some(axis) = *cut else { continue };
            let object = choice.shards.as_ref().unwrap_or(&choice.chunks)[axis];
            if length.is_multiple_of(object) || parts && is_dimension_coordinate(names.array(choice.array)) {
                continue;
            }
            let (name, unit) =
                (title(names.array(choice.array)), if choice.shards.is_some() { "shard" } else { "chunk" });
            let cause = format!("the {unit} length of {name} along '{dim}', {object}, does not divide {length}");
            if parts {
                return Ok(Some(format!("{cause}, so `rechunk refs` cannot join the parts")));
            } else if coordinates.contains(&choice.array) {
                *cut = None;
            } else {
                let nearest = (*length / object).max(1) * object;
                let problem = format!(
                    "{cause}, so two tasks would write one {unit}: use --split {dim}={nearest}, or other {unit}s"
                );
                return Err(Error::invalid("--split", format!("{dim}={length}"), problem));
            }
        }
        Ok(None)
    }

    /// One slab of the picks of an axis.
    pub(super) fn cut(&self, picks: &Picks, task: u32) -> Picks {
        let start = self.length.saturating_mul(task.into());
        picks.slice(&(start..start.saturating_add(self.length)))
    }
}

impl Split {
    /// The length of the `{task}` parts that steps are appended to along `dim`.
    pub(crate) fn length_along(&self, dim: &str) -> Result<u64> {
        let problem =
            || format!("the target's parts are cut along '{}', and only that can grow: use --update", self.dim);
        (self.dim == dim).then_some(self.length.get()).ok_or_else(|| Error::invalid("--append", dim, problem()))
    }
}
