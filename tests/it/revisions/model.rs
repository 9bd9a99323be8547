//! A dataset as plain values: written as uncompressed Zarr v2 without the library, and read back with zarrs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use rechunk::zarrs::array::Array;
use rechunk::zarrs::storage::store::MemoryStore;
use rechunk::zarrs::storage::{StoreKey, WritableStorageTraits};
use serde_json::{Value, json};

use crate::support::Files;

pub const WIDTH: usize = 6;
/// The source's chunks along `t`. Growing rewrites the last one unless it was full.
const SOURCE_STEPS: usize = 3;

/// An array of `<u4`, whose fill value is zero.
#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub shape: Vec<usize>,
    pub values: Vec<u32>,
    pub note: Value,
}

/// The labels `t` and `x`, and arrays of `(t, x)`.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Model(pub BTreeMap<String, Variable>);

/// Sometimes all fill, or half of it.
fn steps(random: &mut Rng, count: usize) -> Vec<u32> {
    let filled = [0, 0, WIDTH / 2, WIDTH][random.usize(..4)];
    (0..count * WIDTH).map(|at| if at % WIDTH < filled { 0 } else { random.u32(1..) }).collect()
}

fn labels(count: usize) -> Variable {
    Variable { shape: vec![count], values: (1..=count as u32).collect(), note: Value::Null }
}

impl Model {
    pub fn new(random: &mut Rng, length: usize) -> Self {
        let mut model = Self([("t".to_owned(), labels(length)), ("x".to_owned(), labels(WIDTH))].into());
        model.add_array(random);
        model
    }

    pub fn length(&self) -> usize {
        self.0["t"].shape[0]
    }

    fn data(&mut self) -> impl Iterator<Item = &mut Variable> {
        self.0.values_mut().filter(|variable| variable.shape.len() == 2)
    }

    pub fn grow(&mut self, random: &mut Rng, by: usize) {
        let length = self.length() + by;
        self.0.insert("t".to_owned(), Variable { note: self.0["t"].note.clone(), ..labels(length) });
        for variable in self.data() {
            variable.shape[0] = length;
            variable.values.extend(steps(random, by));
        }
    }

    /// Gives some steps of one array other values, and returns those steps.
    pub fn rewrite(&mut self, random: &mut Rng) -> Range<usize> {
        let start = random.usize(..self.length());
        let range = start..self.length().min(start + random.usize(1..4));
        let number = random.usize(..self.data().count());
        self.data().nth(number).unwrap().values[range.start * WIDTH..range.end * WIDTH]
            .copy_from_slice(&steps(random, range.len()));
        range
    }

    pub fn add_array(&mut self, random: &mut Rng) {
        let variable =
            Variable { shape: vec![self.length(), WIDTH], values: steps(random, self.length()), note: Value::Null };
        self.0.insert(format!("a{}", random.u16(..)), variable);
    }

    pub fn edit_attribute(&mut self, random: &mut Rng) {
        let number = random.usize(..self.0.len());
        self.0.values_mut().nth(number).unwrap().note = if random.bool() { json!(random.u16(..)) } else { Value::Null };
    }

    /// The same arrays without any fill.
    pub fn dense(&self) -> Self {
        let mut dense = self.clone();
        dense.data().for_each(|variable| variable.values.fill(1));
        dense
    }

    /// These steps of it.
    pub fn cut(&self, range: Range<usize>) -> Self {
        let mut part = self.clone();
        for (_, variable) in part.0.iter_mut().filter(|(name, _)| *name != "x") {
            let row = variable.shape.get(1).copied().unwrap_or(1);
            variable.values = variable.values[range.start * row..range.end * row].to_vec();
            variable.shape[0] = range.len();
        }
        part
    }

    /// As a store called `name`, without the chunks that are all fill.
    pub fn files(&self, name: &str) -> Files {
        let mut files = Files::from([(format!("{name}/.zgroup"), r#"{"zarr_format": 2}"#.into())]);
        for (path, Variable { shape, values, note }) in &self.0 {
            let (dims, chunks, ending) = match shape.len() {
                1 => (json!([path]), vec![SOURCE_STEPS], ""),
                _ => (json!(["t", "x"]), vec![SOURCE_STEPS, WIDTH], ".0"),
            };
            let array = json!({"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": "<u4", "order": "C",
                               "fill_value": 0, "compressor": null, "filters": null});
            let mut attributes = json!({"_ARRAY_DIMENSIONS": dims});
            if !note.is_null() {
                attributes["note"] = note.clone();
            }
            files.insert(format!("{name}/{path}/.zarray"), array.to_string().into());
            files.insert(format!("{name}/{path}/.zattrs"), attributes.to_string().into());
            let items: usize = chunks.iter().product();
            for (number, chunk) in
                values.chunks(items).enumerate().filter(|(_, chunk)| chunk.iter().any(|&value| value != 0))
            {
                let padded = chunk.iter().copied().chain(std::iter::repeat(0)).take(items);
                files.insert(format!("{name}/{path}/{number}{ending}"), padded.flat_map(u32::to_le_bytes).collect());
            }
        }
        files
    }

    /// What a reader of the consolidated metadata of the store `name` sees, unless it has none.
    pub fn consolidated(files: &Files, name: &str) -> Option<Self> {
        let parse = |key: &str| serde_json::from_slice::<Value>(files.get(&format!("{name}/{key}"))?).ok();
        let (members, ending) = match parse("zarr.json") {
            Some(root) => (root["consolidated_metadata"]["metadata"].clone(), "/zarr.json"),
            None => (parse(".zmetadata")?["metadata"].clone(), ""),
        };
        let mut seen: Files = files
            .iter()
            .filter(|(key, _)| !is_document(key))
            .map(|(key, bytes)| (key.clone(), bytes.clone()))
            .collect();
        seen.extend(
            members
                .as_object()?
                .iter()
                .map(|(key, document)| (format!("{name}/{key}{ending}"), document.to_string().into())),
        );
        Some(Self::arrays(&seen, name))
    }

    /// The arrays that open by their own documents.
    pub fn arrays(files: &Files, name: &str) -> Self {
        let store = Arc::new(MemoryStore::new());
        files.iter().for_each(|(key, bytes)| store.set(&StoreKey::new(key).unwrap(), Bytes::clone(bytes)).unwrap());
        let inside = files.keys().filter_map(|key| key.strip_prefix(name)?.strip_prefix('/')?.split_once('/'));
        let read = |(path, _): (&str, &str)| {
            let array = Array::open(store.clone(), &format!("/{name}/{path}")).unwrap();
            let values: Vec<u32> = array.retrieve_array_subset(&array.subset_all()).unwrap();
            let (shape, note) =
                (array.shape().iter().map(|&length| length as usize).collect(), array.attributes().get("note"));
            (path.to_owned(), Variable { shape, values, note: note.cloned().unwrap_or_default() })
        };
        Self(inside.filter(|(_, file)| [".zarray", "zarr.json"].contains(file)).map(read).collect())
    }
}

fn is_document(key: &str) -> bool {
    [".zarray", ".zattrs", "zarr.json"].iter().any(|name| key.ends_with(name))
}
