//! The nodes of a target, while they are being mended.

use indexmap::IndexMap;

use super::selected::Selected;
use crate::key;
use crate::zarr::format::ZarrFormat;
use crate::zarr::node::Node;

pub struct Draft<'a> {
    pub selected: &'a Selected<'a>,
    pub format: ZarrFormat,
    /// The groups and the arrays, each with the source's attributes until a convention changes them.
    pub nodes: &'a mut [Node],
    pub notes: &'a mut Notes,
}

/// What the user may not expect, with the nodes that it concerns.
#[derive(Default)]
pub struct Notes(IndexMap<(bool, String), (String, usize)>);

impl Notes {
    pub fn add(&mut self, node: &Node, note: impl Into<String>) {
        let first = || (key::shown(&node.path).to_owned(), 0);
        self.0.entry((node.is_array(), note.into())).or_insert_with(first).1 += 1;
    }

    /// One for each note, however many nodes it concerns.
    pub fn into_warnings(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|((is_array, note), (first, count))| {
            let kind = if is_array { "array" } else { "group" };
            match count {
                1 => format!("{kind} '{first}': {note}"),
                _ => format!("{kind} '{first}' and {} more: {note}", count - 1),
            }
        })
    }
}

/// The note on attributes that a selection has made untrue.
pub fn stale(names: &[&str]) -> String {
    let (names, are) = (names.join(", "), if names.len() == 1 { "is" } else { "are" });
    format!("{names} {are} copied from the whole source, and may be untrue of the part that the target has")
}
