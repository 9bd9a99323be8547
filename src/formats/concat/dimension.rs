//! The dimension along which parts are joined.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;

use super::labels::Labels;
use crate::error::{Error, Result};
use crate::formats::part::{Part, Variable};
use crate::key;
use crate::text::join;

/// A new name that is this like an existing one is taken for a slip.
const LIKENESS: f64 = 0.9;

pub struct Dimension {
    pub name: String,
    kind: Kind,
}

enum Kind {
    Named,
    /// An axis that has no name.
    Numbered(usize),
    /// A new first axis of these arrays, with the path of the scalar that labels it.
    Stacked {
        paths: BTreeSet<String>,
        label: Option<String>,
    },
}

fn variables(parts: &[Part]) -> impl Iterator<Item = &Variable> + Clone {
    parts.iter().flat_map(|part| &part.variables)
}

fn dimension_names(parts: &[Part]) -> IndexSet<&str> {
    variables(parts).flat_map(|variable| variable.form.dims.iter().flatten()).map(String::as_str).collect()
}

impl Dimension {
    /// `None` if the parts are only merged.
    pub fn choose(parts: &[Part], given: Option<&str>) -> Result<Option<Self>> {
        match given {
            Some(name) => Self::named(parts, name).map(Some),
            None if parts.len() < 2 => Ok(None),
            None => Ok(usual(parts)?.map(|name| Self { name, kind: Kind::Named })),
        }
    }

    fn named(parts: &[Part], name: &str) -> Result<Self> {
        let (names, number) = (dimension_names(parts), name.strip_prefix("dim_").unwrap_or(name).parse::<usize>());
        let label =
            variables(parts).find(|variable| variable.shape().is_empty() && key::base_name(variable.path()) == name);
        let is_like = |known: &&str| {
            let (known, name) = (known.to_lowercase(), name.to_lowercase());
            strsim::jaro_winkler(&known, &name) > LIKENESS
        };
        let kind = match number {
            _ if names.contains(name) => Kind::Named,
            Ok(axis) => {
                let with_axis = variables(parts).filter(|variable| variable.shape().len() > axis);
                let named = with_axis
                    .clone()
                    .filter(|variable| !variable.is_dimension_coordinate())
                    .find_map(|variable| variable.form.real_name(axis));
                match named {
                    Some(real) => {
                        return Err(Error::invalid("--concat", name, format!("that axis has a name: write '{real}'")));
                    }
                    None if with_axis.count() == 0 => {
                        return Err(Error::invalid("--concat", name, "no array has so many axes"));
                    }
                    None => Kind::Numbered(axis),
                }
            }
            _ if !key::is_contained(name) || label.is_none() && names.iter().any(is_like) => {
                return Err(Error::unknown("dimension", name, names));
            }
            _ => {
                let label = label.map(|variable| variable.path().to_owned());
                Kind::Stacked { paths: to_stack(parts, label.as_deref()), label }
            }
        };
        Ok(Self { name: name.to_owned(), kind })
    }

    pub fn is_stacked(&self) -> bool {
        matches!(self.kind, Kind::Stacked { .. })
    }

    /// The axis of the joined array that it is.
    pub fn axis(&self, variable: &Variable) -> Option<usize> {
        match &self.kind {
            Kind::Named => variable.form.dims.iter().position(|dim| dim.as_ref() == Some(&self.name)),
            Kind::Numbered(axis) => {
                (variable.shape().len() > *axis && !variable.is_dimension_coordinate()).then_some(*axis)
            }
            Kind::Stacked { paths, .. } => paths.contains(variable.path()).then_some(0),
        }
    }

    /// The same axis in a part, where it is not new.
    pub fn own_axis(&self, variable: &Variable) -> Option<usize> {
        self.axis(variable).filter(|_| !self.is_stacked())
    }

    pub fn length(&self, variable: &Variable) -> Option<u64> {
        self.axis(variable).map(|axis| if self.is_stacked() { 1 } else { variable.shape()[axis] })
    }

    /// The path of the array that labels it for `variable`.
    pub fn coordinate<'a>(&'a self, variable: &'a Variable) -> Option<&'a str> {
        let axis = self.axis(variable)?;
        if let Kind::Stacked { label, .. } = &self.kind { label } else { &variable.form.coordinates[axis] }.as_deref()
    }
}

/// The paths of the coordinates whose labels are not the same in all parts that have them.
fn differing(parts: &[Part], is_wanted: impl Fn(&Variable) -> bool) -> IndexSet<&str> {
    let (mut firsts, mut found) = (HashMap::<&str, (&Variable, Labels)>::new(), IndexSet::new());
    for variable in variables(parts).filter(|variable| is_wanted(variable)) {
        let is_same = |first: &Variable| {
            Arc::ptr_eq(&first.form, &variable.form)
                && first.values.as_ref().map(Arc::as_ptr) == variable.values.as_ref().map(Arc::as_ptr)
        };
        match firsts.get(variable.path()) {
            None => firsts.extend(Labels::of(variable).map(|labels| (variable.path(), (variable, labels)))),
            Some((first, _)) if found.contains(variable.path()) || is_same(first) => {}
            Some((_, labels)) => {
                found.extend(Labels::of(variable).filter(|own| !labels.is_near(own)).map(|_| variable.path()))
            }
        }
    }
    found
}

/// The data, the label with its bounds, and the scalars and times that differ. Other coordinates are kept once.
fn to_stack(parts: &[Part], label: Option<&str>) -> BTreeSet<String> {
    let varying = differing(parts, |variable| !variable.is_dimension_coordinate());
    let labelled = parts.iter().filter(|part| label.is_none_or(|label| part.variable(label).is_some()));
    let is_stacked = |variable: &&Variable| {
        let follows_label =
            label.is_some() && [Some(variable.path()), variable.form.bounds_of.as_deref()].contains(&label);
        !variable.form.is_coordinate || follows_label || varying.contains(variable.path())
    };
    labelled.flat_map(|part| &part.variables).filter(is_stacked).map(|variable| variable.path().to_owned()).collect()
}

/// The only dimension whose coordinate differs, or else the only unlimited one.
fn usual(parts: &[Part]) -> Result<Option<String>> {
    let varying: IndexSet<&str> =
        differing(parts, Variable::is_dimension_coordinate).into_iter().map(key::base_name).collect();
    let axes = variables(parts).flat_map(|variable| variable.form.dims.iter().zip(&variable.form.is_unlimited));
    let unlimited: IndexSet<&str> =
        axes.filter(|(_, is_unlimited)| **is_unlimited).filter_map(|(dim, _)| dim.as_deref()).collect();
    let both: IndexSet<&str> = varying.intersection(&unlimited).copied().collect();
    if let Some(only) = [&varying, &unlimited, &both].into_iter().find(|names| names.len() == 1) {
        return Ok(Some(only[0].to_owned()));
    }
    if varying.is_empty() && each_has_own_data(parts) {
        return Ok(None);
    }
    let scalars = differing(parts, |variable| variable.shape().is_empty()).into_iter().map(key::base_name);
    let likely: IndexSet<&str> =
        varying.into_iter().chain(unlimited).chain(unequal_lengths(parts)).chain(scalars).collect();
    let candidates = if likely.is_empty() { dimension_names(parts) } else { likely };
    let named = if candidates.is_empty() {
        "an axis by its number, from 0".to_owned()
    } else {
        join(candidates.iter().take(20), ", ")
    };
    let reason = format!(
        "it is not plain along which dimension the parts are to be joined. The candidates are: {named}. A new name stacks them along a new first axis"
    );
    Err(Error::Missing { option: "--concat", reason })
}

fn each_has_own_data(parts: &[Part]) -> bool {
    let mut holders: HashMap<&str, usize> = HashMap::new();
    variables(parts).for_each(|variable| *holders.entry(variable.path()).or_default() += 1);
    parts.iter().all(|part| part.variables.iter().any(|variable| holders[variable.path()] == 1))
}

fn unequal_lengths(parts: &[Part]) -> Vec<&str> {
    let (mut firsts, mut found) = (HashMap::new(), IndexSet::new());
    for variable in variables(parts) {
        let lengths = firsts.entry(variable.path()).or_insert(variable.shape()).iter().zip(variable.shape());
        found.extend(
            variable.form.dims.iter().zip(lengths).filter(|(_, (a, b))| a != b).filter_map(|(dim, _)| dim.as_deref()),
        );
    }
    found.into_iter().collect()
}
