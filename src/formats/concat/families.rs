//! Which parts follow each other, as `tas_1990.nc` and `tas_1991.nc` do, and which lie side by side, as `pr_1990.nc`
//! does with those. Parts with the same arrays along the joined dimension are a *family*.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::dimension::Dimension;
use crate::formats::part::Part;

pub struct Families<'a> {
    /// The paths of each family's arrays, with whether they are data.
    arrays: IndexSet<BTreeMap<&'a str, bool>>,
    of_part: Vec<usize>,
}

impl<'a> Families<'a> {
    pub fn new(parts: &'a [Part], dimension: &Dimension) -> Self {
        let mut arrays = IndexSet::new();
        let mut family = |part: &'a Part| {
            let along = part.variables.iter().filter(|variable| dimension.axis(variable).is_some());
            arrays.insert_full(along.map(|variable| (variable.path(), !variable.form.is_coordinate)).collect()).0
        };
        Self { of_part: parts.iter().map(&mut family).collect(), arrays }
    }

    /// Whether the two parts are meant for different stretches: the data of one is all among the other's.
    pub fn are_rivals(&self, one: usize, other: usize) -> bool {
        let [one, other] = [one, other].map(|part| &self.arrays[self.of_part[part]]);
        let is_among = |few: &BTreeMap<&str, bool>, many: &BTreeMap<&str, bool>| {
            let mut data = few.iter().filter(|(_, is_data)| **is_data).peekable();
            data.peek().is_some() && data.all(|(path, _)| many.contains_key(path))
        };
        std::ptr::eq(one, other) || is_among(one, other) || is_among(other, one)
    }

    /// The parts that have the dimension, in rows of rivals.
    pub fn chains(&self) -> Vec<Vec<usize>> {
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for part in (0..self.of_part.len()).filter(|&part| !self.arrays[self.of_part[part]].is_empty()) {
            match chains.iter_mut().find(|chain| self.are_rivals(chain[0], part)) {
                Some(chain) => chain.push(part),
                None => chains.push(vec![part]),
            }
        }
        chains
    }
}
