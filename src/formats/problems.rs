//! Collects what is wrong with the parts, so that one run names all of it.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::store::Location;
use crate::text::join;

const MAX_LISTED: usize = 1000;
/// Of the parts that share a problem.
const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct Problems {
    /// By what they are about. Those about the same are told once.
    listed: IndexMap<Topic, Problem>,
    unlisted: u64,
    pub warnings: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Topic {
    Alone(usize),
    Array { path: String, aspect: String },
}

struct Problem {
    first: Error,
    /// The further parts that have it.
    named: Vec<String>,
    unnamed: u64,
}

impl Problems {
    pub fn add(&mut self, error: Error) {
        self.list(Topic::Alone(self.listed.len()), error);
    }

    /// A problem with one `aspect` of an array in `part`, which other parts may have too.
    pub fn add_for(&mut self, path: &str, aspect: &str, part: &Location, error: Error) {
        let topic = Topic::Array { path: path.to_owned(), aspect: aspect.to_owned() };
        match self.listed.get_mut(&topic) {
            Some(problem) if problem.named.len() < MAX_NAMED => problem.named.push(part.to_string()),
            Some(problem) => problem.unnamed += 1,
            None => self.list(topic, error),
        }
    }

    fn list(&mut self, topic: Topic, first: Error) {
        if self.listed.len() < MAX_LISTED {
            self.listed.insert(topic, Problem { first, named: Vec::new(), unnamed: 0 });
        } else {
            self.unlisted += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// Takes out the problems of single arrays, and returns the first of each, by its path.
    pub fn take_arrays(&mut self) -> BTreeMap<String, Error> {
        let mut by_path = BTreeMap::new();
        for (topic, problem) in std::mem::take(&mut self.listed) {
            match topic {
                Topic::Array { path, .. } => drop(by_path.entry(path).or_insert(problem.first)),
                alone => drop(self.listed.insert(alone, problem)),
            }
        }
        by_path
    }

    /// The warnings, if there is no problem.
    pub fn finish(self) -> Result<Vec<String>> {
        Error::all(self.listed.into_values().map(Problem::into_error).collect(), self.unlisted).map(|()| self.warnings)
    }
}

impl Problem {
    fn into_error(self) -> Error {
        let Self { mut first, named, unnamed } = self;
        if let (Error::Part { problem, .. } | Error::Metadata { problem, .. }, false) = (&mut first, named.is_empty()) {
            let rest = (unnamed > 0).then(|| format!("and {unnamed} more"));
            problem.push_str(&format!(". Likewise in {}", join(named.into_iter().chain(rest), ", ")));
        }
        first
    }
}
