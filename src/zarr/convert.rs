//! From a dataset and the choices made for its arrays to the target: what to move, and what to publish.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::array::Array;
use super::choice::Choice;
use super::codec::{Chain, Codec};
use super::conventions::{Draft, Notes, Selected, mend, xarray};
use super::data_type::{DataType, Kind};
use super::dataset::Dataset;
use super::documents::{Document, documents, groups};
use super::encoding::Encoding;
use super::fill;
use super::filters::SwapFields;
use super::format::ZarrFormat;
use super::node::Node;
use super::recode::Recoder;
use super::steps::{Role, Step};
use super::storage::{Storage, sharding_codec};
use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::json::{Object, raw};
use crate::key;

#[derive(Debug, Clone)]
pub struct Target {
    /// One for each choice, in order.
    pub transfers: Vec<Arc<Transfer>>,
    /// By ascending level.
    pub documents: Vec<Document>,
    pub warnings: Vec<String>,
}

/// The target that these choices make. The same arguments give the same bytes.
pub fn convert(dataset: &Dataset, choices: &[Choice], format: Option<ZarrFormat>) -> Result<Target> {
    let sharded = choices.iter().any(|choice| choice.shards.is_some());
    let format = format.unwrap_or(if sharded { ZarrFormat::V3 } else { dataset.format });
    if sharded && format == ZarrFormat::V2 {
        return Err(Error::invalid(
            "--zarr-format",
            format,
            "only Zarr v3 has shards; leave out this option or --shards",
        ));
    }
    let converter = Converter { format, has_names: dataset.has_names() };
    let (mut transfers, mut nodes, mut notes) = (Vec::new(), Vec::new(), Notes::default());
    for choice in choices {
        let converted = converter.array(&dataset.arrays[choice.array], choice)?;
        converted.notes.into_iter().for_each(|note| notes.add(&converted.node, note));
        transfers.push(Arc::new(converted.transfer));
        nodes.push(converted.node);
    }
    nodes.extend(groups(dataset, &nodes, format)?);
    let selected = &Selected::new(dataset, choices);
    mend(&mut Draft { selected, format, nodes: &mut nodes, notes: &mut notes });
    let warnings =
        dataset.all_warnings().into_iter().chain(notes.into_warnings()).chain(selected.uncut_files()).collect();
    Ok(Target { transfers, documents: documents(dataset, nodes, format)?, warnings })
}

/// What [`convert`] makes of one of its choices, without the documents.
pub fn transfer(dataset: &Dataset, choice: &Choice, format: ZarrFormat) -> Result<Transfer> {
    Ok(Converter { format, has_names: dataset.has_names() }.array(&dataset.arrays[choice.array], choice)?.transfer)
}

struct Converter {
    format: ZarrFormat,
    has_names: bool,
}

struct Converted {
    transfer: Transfer,
    node: Node,
    notes: Vec<String>,
}

impl Converter {
    fn array(&self, array: &Array, choice: &Choice) -> Result<Converted> {
        let Some(rounding) = &choice.rounding else { return self.unrounded(array, choice) };
        let (rounded, notes) = array.rounded(rounding)?;
        let mut converted = self.unrounded(&rounded, choice)?;
        converted.notes.extend(notes);
        converted.transfer.source = array.grid()?;
        Ok(converted)
    }

    fn unrounded(&self, array: &Array, choice: &Choice) -> Result<Converted> {
        let storage = array.storage()?;
        let refuse = |option, value: &dyn fmt::Display, problem: String| {
            Error::invalid(option, value, format!("array '{}': {problem}", key::shown(&array.path)))
        };
        let unconvertible = |problem| refuse("--zarr-format", &self.format, problem);
        let translating = self.format != array.format;

        let translates = |step: &Step| !matches!(step.role, Role::Packing(..)) || step.translate(self.format).is_some();
        let is_changed = choice.rewrite.is_some() || choice.rounding.is_some() || array.members.is_some();
        let may_stay_packed = !is_changed && (!translating || storage.steps.iter().all(translates));
        let packed = storage.packed(array.complete).filter(|_| may_stay_packed);
        let is_packed = packed.is_some();
        let (mut source, moved) = packed.unwrap_or_else(|| (storage.values(), storage.data_type.clone()));

        let mut recoder = Recoder::new(storage, &moved, array.format);
        if choice.compressor.is_some() {
            recoder.remove_compressors();
        } else if !translating {
            recoder.drop_respelt_checksums();
        }
        recoder.keep_exact(is_packed, &choice.chunks);
        if translating {
            recoder.translate(self.format, true).map_err(unconvertible)?;
        }
        if let Some(compressor) = &choice.compressor {
            recoder.compress(compressor).map_err(|problem| refuse("--compressor", compressor, problem))?;
        }
        if self.format == ZarrFormat::V3 && (translating || choice.compressor.is_some()) {
            recoder.note_unportable(translating);
        }

        let mut attributes = array.attributes.clone();
        let mut fields = match self.format {
            _ if !translating => Ok(array.fields.clone()),
            ZarrFormat::V2 => self.v2_fields(array, storage, &mut attributes, &mut recoder.notes),
            ZarrFormat::V3 => v3_fields(array, storage, &mut attributes, &mut source),
        }
        .map_err(unconvertible)?;
        let shape = choice.shape();
        let shards = choice.shards.as_ref().filter(|_| !shape.is_empty());
        let object = shards.unwrap_or(&choice.chunks);
        fields.set("shape", json!(shape));
        if self.format == ZarrFormat::V2 {
            fields.set("chunks", json!(object));
            recoder.write_v2(&mut fields);
        } else {
            let codecs = recoder.v3_codecs();
            fields.set("chunk_grid", json!({"name": "regular", "configuration": {"chunk_shape": object}}));
            fields.set_raw(
                "codecs",
                if shards.is_some() { raw(&[sharding_codec(&choice.chunks, codecs)]) } else { codecs },
            );
        }

        // The target is encoded by what its own document says, so that the two cannot disagree.
        let option = if shards.is_some() { "--shards" } else { "--chunks" };
        let unfit = |problem: String| refuse(option, &crate::text::tuple(object), problem);
        if object.len() != shape.len() || object.contains(&0) {
            return Err(unfit(format!("it needs {} lengths above zero", shape.len())));
        }
        let written = Storage::parse(&fields, self.format, &shape, object).map_err(unfit)?;
        let target = written.packed(true).map_or_else(|| written.values(), |packed| packed.0);
        debug_assert_eq!(source.item, target.item);

        let (path, Choice { picks, rewrite, rounding, .. }) = (array.path.clone(), choice.clone());
        let node = Node { path: path.clone(), fields, attributes };
        let members = array.members.clone();
        if let Some(members) = &members {
            if translating
                && matches!(storage.data_type.kind, Kind::Structured(_))
                && !storage.data_type.big_endian_parts().is_empty()
            {
                return Err(unconvertible("the big-endian fields of joined parts stay in Zarr v2".to_owned()));
            }
            source = members.grid(source);
        }
        let notes = recoder.notes;
        let transfer = Transfer { path, source, target, items: moved, picks, rewrite, rounding, members, base: None };
        Ok(Converted { transfer, node, notes })
    }

    fn v2_fields(
        &self,
        array: &Array,
        storage: &Storage,
        attributes: &mut Object,
        notes: &mut Vec<String>,
    ) -> Result<Object, String> {
        let fill = xarray::to_v2(array, storage, self.has_names, attributes);
        if array.dims.contains(&None) && array.dims.iter().any(Option::is_some) {
            notes.push(
                "its dimension names are lost: Zarr v2 cannot name only some. To keep them, keep Zarr v3".to_owned(),
            );
        }
        let fortran = storage.order.len() > 1 && storage.order.iter().rev().is_sorted();
        let mut fields = Object::default();
        fields.set("zarr_format", json!(2));
        fields.set("dtype", storage.data_type.to_v2()?);
        match fill {
            Some(item) => set_fill(&mut fields, &item, &storage.data_type, array),
            None => fields.set("fill_value", Value::Null),
        }
        fields.set("order", json!(if fortran { "F" } else { "C" }));
        fields.set("dimension_separator", json!(if array.in_pyramid { "/" } else { "." }));
        Ok(fields)
    }
}

fn v3_fields(
    array: &Array,
    storage: &Storage,
    attributes: &mut Object,
    source: &mut Encoding,
) -> Result<Object, String> {
    let data_type = &storage.data_type;
    let mut fields = Object::default();
    fields.set("zarr_format", json!(3));
    fields.set("node_type", json!("array"));
    fields.set("data_type", data_type.to_v3()?);
    fields.set("chunk_key_encoding", json!({"name": "default", "configuration": {"separator": "/"}}));

    let mut item = storage.fill.clone();
    if matches!(data_type.kind, Kind::Structured(_)) && !data_type.big_endian_parts().is_empty() {
        let swap = SwapFields { item: data_type.size, parts: data_type.big_endian_parts() };
        swap.swap(&mut item);
        source.fill.clone_from(&item);
        source.codecs = Chain::new([&[Codec::read_only(swap)], source.codecs.codecs()].concat());
    }
    set_fill(&mut fields, &item, data_type, array);
    if let Some(names) = xarray::to_v3(array, storage, attributes) {
        fields.set("dimension_names", names);
    }
    Ok(fields)
}

fn set_fill(fields: &mut Object, item: &[u8], data_type: &DataType, array: &Array) {
    // Extension types are spelt alike in both formats.
    let as_written = || array.fields.get("fill_value").filter(|value| !value.is_null()).unwrap_or(json!(0));
    fields.set("fill_value", fill::to_json(item, data_type).unwrap_or_else(as_written));
}

impl Array {
    /// The `.zarray` and `.zattrs` under which a reader of Zarr v2 can decode this array's objects as they are
    /// stored. The error says why there are none.
    pub fn describe_as_v2(&self, dataset: &Dataset) -> Result<(Object, Object), String> {
        let storage = self.storage().map_err(|error| error.to_string())?;
        if self.format == ZarrFormat::V2 {
            let mut fields = self.fields.clone();
            Recoder::new(storage, &storage.stored_type, self.format).write_v2(&mut fields);
            return Ok((fields, self.attributes.clone()));
        }
        if storage.is_sharded_whole() || !(storage.order.is_sorted() || storage.order.iter().rev().is_sorted()) {
            return Err("Zarr v2 has no nested shards, and no order of axes but C and F".to_owned());
        }
        let converter = Converter { format: ZarrFormat::V2, has_names: dataset.has_names() };
        let mut recoder = Recoder::new(storage, &storage.stored_type, self.format);
        recoder.translate(ZarrFormat::V2, false)?;
        if let Some(note) = recoder.notes.pop() {
            return Err(note);
        }
        let mut attributes = self.attributes.clone();
        let mut fields = converter.v2_fields(self, storage, &mut attributes, &mut Vec::new())?;
        fields.set("shape", json!(self.shape));
        fields.set("chunks", json!(self.chunks));
        recoder.write_v2(&mut fields);
        Ok((fields, attributes))
    }
}
