//! AnnData, whose tables and sparse matrices are groups of arrays that only make sense together.

use serde_json::json;

use super::draft::Draft;
use super::selected::{Cause, Objection, Selected, title};
use crate::json::Object;
use crate::key;

const COLUMNS: &str = "column-order";

fn encoding(attributes: &Object) -> String {
    attributes.field("encoding-type").unwrap_or_default()
}

pub fn check(selected: &Selected) -> Result<(), Objection> {
    for group in selected.groups() {
        let kind = encoding(&group.attributes);
        // The members that it needs, and how many of the first have no axis of the data.
        let (members, inner): (&[&str], _) = match kind.as_str() {
            "csr_matrix" | "csc_matrix" => (&["data", "indices", "indptr"], 3),
            "categorical" => (&["categories", "codes"], 1),
            "nullable-integer" | "nullable-boolean" | "nullable-string-array" => (&["values", "mask"], 0),
            _ => continue,
        };
        let what = format!("{} is a {kind} of AnnData", title(group));
        for (number, path) in members.iter().map(|name| key::join(&group.path, name)).enumerate() {
            if selected.has_lost(&path) {
                return Cause::Arrays.object(format!("{what}, and needs '{path}'. Keep all of it, or none"));
            }
            if number < inner && selected.within(&path).any(|kept| kept.is_cut()) {
                return Cause::Ranges
                    .object(format!("{what}, and cutting '{path}' would garble it. Select in anndata"));
            }
        }
    }
    Ok(())
}

pub fn mend(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter_mut() {
        let is_lost = |name: &String| selected.has_lost(&key::join(&node.path, name));
        match encoding(&node.attributes).as_str() {
            "anndata" if selected.within(&node.path).any(|kept| kept.is_cut()) => {
                notes.add(node, "its tables and matrices are cut by axis number, and AnnData's may no longer match");
            }
            "anndata" if ["obs", "var"].map(String::from).iter().any(is_lost) => {
                notes.add(node, "anndata needs its tables 'obs' and 'var', and one is left out");
            }
            "dataframe" => {
                let columns: Vec<String> = node.attributes.field(COLUMNS).unwrap_or_default();
                if columns.iter().any(is_lost) {
                    let kept: Vec<&String> = columns.iter().filter(|name| !is_lost(name)).collect();
                    node.attributes.set(COLUMNS, json!(kept));
                }
                if node.attributes.field("_index").is_ok_and(|index| is_lost(&index)) {
                    notes.add(
                        node,
                        "the array that its _index names is left out, and anndata needs it: add it to --vars",
                    );
                }
            }
            _ => {}
        }
    }
}
