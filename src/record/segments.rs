//! What `survey.json` holds: digests of the source in segments, so that a task can check its own part alone.
//!
//! The file also vouches that every marker was written after such a check. A process that would write one without
//! removes it first.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct SurveyFile {
    pub format: u32,
    /// By their numbers in the job. Small arrays have no entry.
    pub arrays: BTreeMap<usize, Segments>,
}

impl SurveyFile {
    pub const FORMAT: u32 = 1;
}

/// An array's objects, grouped by their *row*: their index along one axis, which in `survey.json` is the first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Segments {
    first_row: u64,
    rows_in_each: u64,
    /// The sum of the digests of each segment's objects.
    digests: Vec<u64>,
}

impl Segments {
    /// At most `count` empty ones that cover `rows`.
    pub fn new(rows: Range<u64>, count: u64) -> Self {
        let rows_in_each = (rows.end - rows.start).div_ceil(count).max(1);
        let digests = vec![0; (rows.end - rows.start).div_ceil(rows_in_each) as usize];
        Self { first_row: rows.start, rows_in_each, digests }
    }

    pub fn add(&mut self, row: u64, digest: u64) {
        if let Some(sum) = self.number(row).and_then(|number| self.digests.get_mut(number as usize)) {
            *sum = sum.wrapping_add(digest);
        }
    }

    fn number(&self, row: u64) -> Option<u64> {
        row.checked_sub(self.first_row)?.checked_div(self.rows_in_each)
    }

    fn row(&self, number: u64) -> u64 {
        number.saturating_mul(self.rows_in_each).saturating_add(self.first_row)
    }

    /// The same segments without any object.
    pub fn emptied(&self) -> Self {
        Self { digests: vec![0; self.digests.len()], ..*self }
    }

    /// The rows of the segments that have another digest in `other`.
    pub fn differing(&self, other: &Self) -> Vec<Range<u64>> {
        let pairs = (0..).zip(self.digests.iter().zip(&other.digests));
        pairs.filter(|(_, (a, b))| a != b).map(|(number, _)| self.row(number)..self.row(number + 1)).collect()
    }

    /// The rows and the digest of the segments that hold `rows`. None if they are not all here, as in a damaged file.
    pub fn around(&self, rows: &Range<u64>) -> Option<(Range<u64>, u64)> {
        let (first, end) = (self.number(rows.start)?, self.number(rows.end.checked_sub(1)?)? + 1);
        let digest =
            self.digests.get(first as usize..end as usize)?.iter().fold(0u64, |sum, &one| sum.wrapping_add(one));
        Some((self.row(first)..self.row(end), digest))
    }
}
