//! One array in one part, on its way to agreeing with the same array in the others.

use std::fmt::Display;
use std::sync::Arc;

use crate::formats::part::{Form, Part, Variable};
use crate::zarr::conversion::Conversion;

#[derive(Clone)]
pub struct Holder<'a> {
    /// The part's place in the order of joining.
    pub at: usize,
    pub part: &'a Part,
    /// Its form describes the converted items.
    pub variable: Variable,
}

/// How an array in one part does not fit the others.
pub struct Disagreement {
    pub at: usize,
    /// Parts that disagree on the same are named together.
    pub aspect: String,
    pub problem: String,
    pub remedy: String,
}

impl Holder<'_> {
    pub fn form(&self) -> &Form {
        &self.variable.form
    }

    pub fn convert(&mut self, conversion: Option<Conversion>, change: impl FnOnce(&mut Form)) {
        self.variable.member.conversion = conversion.map(Arc::new);
        change(Arc::make_mut(&mut self.variable.form));
    }

    /// It has `ours` for `aspect`, where `first` has `theirs`.
    pub fn disagrees(
        &self,
        first: &Self,
        aspect: &str,
        [ours, theirs]: [impl Display; 2],
        remedy: &str,
    ) -> Disagreement {
        let problem = differs(&self.variable, first.part, aspect, [ours, theirs]);
        let remedy = format!("{remedy}, or leave it out with --drop {}", self.variable.path());
        Disagreement { at: self.at, aspect: aspect.to_owned(), problem, remedy }
    }
}

pub fn differs(variable: &Variable, first: &Part, aspect: &str, [ours, theirs]: [impl Display; 2]) -> String {
    format!("{} has {aspect} {ours} here, but {theirs} in {}", variable.title(), first.place.location)
}
