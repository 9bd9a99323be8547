//! A dataset that stays as it is stored, and only gets longer.

use std::sync::Arc;

use serde_json::json;

use super::array::Array;
use super::choice::Choice;
use super::codec::Codec;
use super::conventions::{Draft, Notes, Selected, mend_longer};
use super::convert::Target;
use super::dataset::Dataset;
use super::documents::{documents_as_found, groups};
use super::node::Node;
use super::rounded::note_keepbits;
use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::key;

/// Like [`convert`](super::convert), but each chosen array keeps its document with another shape, and the others stay
/// whole. The chosen arrays are made of members.
pub fn extend(dataset: &Dataset, choices: &[Choice]) -> Result<Target> {
    let node = |array: &Array| Node {
        path: array.path.clone(),
        fields: array.fields.clone(),
        attributes: array.attributes.clone(),
    };
    let (mut nodes, mut transfers): (Vec<Node>, _) = (dataset.arrays.iter().map(node).collect(), Vec::new());
    for choice in choices {
        let (array, shape) = (&dataset.arrays[choice.array], choice.shape());
        nodes[choice.array].fields.set("shape", json!(shape));
        if let Some(keepbits) = choice.rounding.as_ref().and_then(|rounding| rounding.keepbits) {
            note_keepbits(&mut nodes[choice.array].attributes, keepbits);
        }
        let longer = array.reshaped(&shape).map_err(|problem| Error::metadata(key::shown(&array.path), problem))?;
        let (target, members) = (longer.values()?, array.members.clone());
        let mut source = members.as_ref().map_or_else(|| target.clone(), |members| members.grid(target.clone()));
        let (path, items, Choice { picks, rounding, .. }) =
            (array.path.clone(), array.data_type()?.clone(), choice.clone());
        if let Some(first) = members.as_ref().filter(|_| rounding.is_some()).map(|members| &members.stretches[0].member)
        {
            (source.item, source.fill) = (first.item(), first.fill());
        }
        let transfer = Transfer { path, source, target, items, picks, rewrite: None, rounding, members, base: None };
        transfers.push(Arc::new(transfer));
    }
    nodes.extend(groups(dataset, &nodes, dataset.format)?);
    let (selected, mut notes) = (&Selected::new(dataset, choices), Notes::default());
    mend_longer(&mut Draft { selected, format: dataset.format, nodes: &mut nodes, notes: &mut notes });
    Ok(Target { transfers, documents: documents_as_found(dataset, nodes)?, warnings: notes.into_warnings().collect() })
}

impl Array {
    /// A codec of its own that could not store new values exactly.
    pub fn lossy_codec(&self) -> Option<String> {
        let encoding = self.values().ok()?;
        encoding.codecs.codecs().iter().find(|codec| matches!(codec, Codec::ReadOnly(_))).map(Codec::to_string)
    }
}
