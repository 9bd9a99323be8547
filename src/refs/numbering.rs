//! Stores that tasks wrote are numbered, so a number that is skipped is a store that is missing.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::formats::{Part, numbered_pieces};

/// Numbers in names that start below this are taken for task ids, which count in ones.
const SMALL_ID: u64 = 100;

/// Refuses a skipped number in the names of `parts`, unless the coordinate `runs_on` across it.
pub fn check(parts: &[Part], runs_on: &BTreeSet<usize>) -> Result<()> {
    let names: Vec<String> = parts.iter().map(|part| part.place.location.path().to_owned()).collect();
    match skipped(&names).into_iter().find(|&(at, _)| !runs_on.contains(&parts[at].number)) {
        None => Ok(()),
        Some((at, number)) => Err(parts[at].place.refuse(format!(
            "there is a gap in the parts' numbers between {} and this one: part {number:02} is missing",
            parts[at - 1].place.location
        ))),
    }
}

/// For names that differ in a number alone: each position before which the count skips, and the number skipped.
fn skipped(names: &[String]) -> Vec<(usize, u64)> {
    let pieces: Vec<_> = names.iter().map(|name| numbered_pieces(name)).collect();
    let number = |name: &Vec<Result<u64, String>>, at: usize| {
        let alike =
            name.len() == pieces[0].len() && name.iter().zip(&pieces[0]).all(|(a, b)| a == b || a.is_ok() && b.is_ok());
        name.get(at)?.clone().ok().filter(|_| alike)
    };
    let varying = (0..pieces[0].len()).find(|&at| pieces.iter().any(|name| name.get(at) != pieces[0].get(at)));
    let numbers: Option<Vec<u64>> = varying.and_then(|at| pieces.iter().map(|name| number(name, at)).collect());
    let Some(numbers) = numbers.filter(|numbers| numbers.is_sorted() || numbers.iter().rev().is_sorted()) else {
        return Vec::new();
    };
    let difference = |at: usize| numbers[at].abs_diff(numbers[at - 1]);
    let counts_tasks = numbers.iter().any(|&number| number < SMALL_ID);
    let step = if counts_tasks { 1 } else { (1..numbers.len()).map(difference).min().unwrap_or(1).max(1) };
    let gaps = (1..numbers.len()).filter(|&at| difference(at) > step);
    gaps.map(|at| (at, numbers[at].min(numbers[at - 1]) + step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_numbers() {
        let skips = |names: &[&str]| skipped(&names.iter().map(|name| format!("v2/{name}/a.zarr")).collect::<Vec<_>>());
        assert_eq!(skips(&["00", "01", "03"]), [(2, 2)]);
        assert_eq!(skips(&["p0", "p2"]), [(1, 1)]);
        assert_eq!(skips(&["1950", "1960", "1980"]), [(2, 1970)]);
        for names in [&["1950", "1960"][..], &["9", "10", "11"], &["a1", "b3"], &["0", "2", "1"], &["7"]] {
            assert_eq!(skips(names), [], "{names:?}");
        }
    }
}
