//! From joined members to a dataset. Attributes are read again from the few parts that supply them, since those of all
//! parts would not fit in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::dimension::Dimension;
use crate::error::Result;
use crate::formats::contents::{Contents, read_contents};
use crate::formats::part::{Form, PACKING, Part, UNITS};
use crate::formats::room::Room;
use crate::formats::spec::SourceSpec;
use crate::key;
use crate::units::MIB;
use crate::zarr::codec::Codec;
use crate::zarr::members::Members;
use crate::zarr::{Array, DataType, Dataset, Description, Group, LeftOut, Reason, ZarrFormat};

/// They are in the units of the stored numbers.
const RANGES: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

/// For what had no Zarr document. In blocks this large, zstd codes each byte of the items with tables of its own.
/// docs/performance.md has the measurements that chose it.
fn usual_codec(data_type: &DataType) -> Option<Codec> {
    let settings =
        json!({"cname": "zstd", "clevel": 2, "shuffle": "shuffle", "blocksize": MIB, "typesize": data_type.size});
    Codec::parse("blosc", settings.as_object()?, "|u1").ok()?
}

/// A joined array without its document.
pub struct Draft {
    /// The part whose attributes it takes, and its form there.
    pub model: usize,
    pub original: Arc<Form>,
    pub form: Arc<Form>,
    pub members: Members,
}

impl Draft {
    pub fn path(&self) -> &str {
        &self.members.stretches[0].member.path
    }

    pub fn dims(&self, dimension: Option<&Dimension>) -> Vec<Option<String>> {
        let is_stacked = self.members.shape.len() > self.form.dims.len();
        let new = dimension.filter(|_| is_stacked).map(|dimension| Some(dimension.name.clone()));
        new.into_iter().chain(self.form.dims.iter().cloned()).collect()
    }

    fn into_array(
        self,
        model: &Array,
        is_file: bool,
        dimension: Option<&Dimension>,
        notes: &mut Vec<String>,
    ) -> Result<Array, String> {
        let (Self { original, form, members, .. }, mut attributes) = (&self, model.attributes.clone());
        for name in PACKING.into_iter().chain(UNITS).filter(|name| form.meaning.get(name) != original.meaning.get(name))
        {
            match form.meaning.raw(name) {
                Some(value) => attributes.set_raw(name, value.to_owned()),
                None => drop(attributes.remove(name)),
            }
        }
        let is_scaled = |form: &Form| PACKING[..2].iter().any(|name| form.meaning.contains(name));
        let has_new_units = form.meaning.get(UNITS[0]) != original.meaning.get(UNITS[0]);
        let is_changed = has_new_units || is_scaled(original) && !is_scaled(form);
        let mut ranges = RANGES.into_iter().chain(has_new_units.then_some("actual_range"));
        if let Some(name) = ranges.find(|name| is_changed && attributes.contains(name)) {
            notes.push(format!(
                "its {name} stays as it is, though its values are {}",
                if has_new_units { "in new units" } else { "unpacked" }
            ));
        }
        let has_same_items = form.data_type == original.data_type && form.mask == original.mask;
        let mut array = if !is_file && has_same_items && members.shape.len() == model.shape.len() {
            model.reshaped(&members.shape)?
        } else {
            let is_portable =
                |codec: &&Codec| matches!(codec, Codec::Blosc(_) | Codec::Zstd { .. } | Codec::Gzip { .. });
            let own = model.values().ok().filter(|_| !is_file && has_same_items);
            let own = own.and_then(|encoding| encoding.codecs.codecs().iter().find(is_portable).cloned());
            // Without names, a fill value of Zarr v2 marks nothing.
            let is_marked = model.format == ZarrFormat::V3 || !model.dims.contains(&None);
            let description = Description {
                path: model.path.clone(),
                dims: self.dims(dimension),
                data_type: form.data_type.clone(),
                shape: members.shape.clone(),
                chunks: members.chunks.clone(),
                codecs: own.or_else(|| usual_codec(&form.data_type)).into_iter().collect(),
                fill: form
                    .mask
                    .clone()
                    .filter(|_| !has_same_items)
                    .unwrap_or_else(|| members.stretches[0].member.fill()),
                mask: form.mask.clone().filter(|_| is_marked),
                attributes: std::mem::take(&mut attributes),
            };
            return Ok(description.into_array()?.with_members(self.members));
        };
        array.attributes = attributes;
        Ok(array.with_members(self.members))
    }
}

/// The first of `parts` that supplies any array of a group also supplies the group's attributes.
pub async fn describe(
    drafts: Vec<Draft>,
    parts: &[Part],
    dimension: Option<&Dimension>,
    spec: &SourceSpec<'_>,
    room: &mut Room<'_>,
) -> Result<Dataset> {
    let needed: BTreeSet<String> =
        drafts.iter().flat_map(|draft| key::ancestors(draft.path())).map(str::to_owned).collect();
    let takes_all = spec.vars.is_empty() && spec.drop.is_empty();
    let mut by_model: BTreeMap<usize, Vec<Draft>> = (0..parts.len().min(1)).map(|first| (first, Vec::new())).collect();
    drafts.into_iter().for_each(|draft| by_model.entry(draft.model).or_default().push(draft));
    let (mut joined, mut groups, mut formats) = (Dataset::new(ZarrFormat::V3), BTreeMap::new(), Vec::new());
    for (model, drafts) in by_model {
        let place = &parts[model].place;
        let contents = read_contents(place, |_| Vec::new(), room.working(), spec.policy).await;
        let Contents { dataset, mut details, .. } = contents.map_err(|error| room.restate(error))?;
        for draft in drafts {
            let at = dataset.arrays.binary_search_by(|array| array.path.as_str().cmp(draft.path()));
            let at = at.map_err(|_| place.unusable("it changed while it was being read"))?;
            let (model, notes) = (&dataset.arrays[at], &mut details[at].notes);
            let array = draft.into_array(model, place.is_file(), dimension, notes);
            let array =
                array.map_err(|problem| place.refuse(format!("'{}' cannot be joined: {problem}", model.path)))?;
            joined.warnings.extend(notes.iter().map(|note| format!("array '{}': {note}", key::shown(&model.path))));
            room.hold(array.resident_bytes())?;
            joined.arrays.push(array);
        }
        for group in dataset.groups.into_iter().filter(|group| takes_all || needed.contains(&group.path)) {
            room.hold(if groups.contains_key(&group.path) { 0 } else { group.resident_bytes() })?;
            groups.entry(group.path.clone()).or_insert(group);
        }
        if formats.is_empty() {
            joined.files = dataset.files;
        }
        let attachments = dataset.attachments.into_iter().map(|file| LeftOut::new(file.key, Reason::InPart));
        for LeftOut { path, reason } in attachments.chain(dataset.left_out) {
            let left_out = LeftOut::new(key::join(&place.location.to_string(), &path), reason);
            room.hold(left_out.resident_bytes())?;
            joined.left_out.push(left_out);
        }
        joined.warnings.extend(dataset.warnings.into_iter().map(|warning| format!("in {}, {warning}", place.location)));
        formats.push(dataset.format);
    }
    if formats.iter().all(|&format| format == ZarrFormat::V2) && !parts.iter().any(|part| part.place.is_file()) {
        joined.format = ZarrFormat::V2;
    }
    let is_mixed = formats.iter().any(|&format| format != joined.format);
    let in_format =
        |group: Group| if is_mixed { Group::new(group.path, group.attributes, joined.format) } else { group };
    joined.groups = groups.into_values().map(in_format).collect();
    Ok(joined)
}
