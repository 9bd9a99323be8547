//! Comparing the nodes, shapes, types and attributes of two datasets.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use object_store::memory::InMemory;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::key;
use crate::store::{Location, Policy, Store};
use crate::text::tuple;
use crate::zarr::{Array, Attributes, Dataset, ZarrFormat, show_item};

const SHOWN_CHARACTERS: usize = 80;

pub fn different(path: &str, difference: impl Display) -> Error {
    Error::Different { node: key::shown(path).to_owned(), difference: difference.to_string() }
}

/// The dataset that these documents describe.
pub async fn parse_documents(documents: impl Iterator<Item = (String, Bytes)>, memory: u64) -> Result<Dataset> {
    let documents = documents.collect();
    let store = Store::open(&Location::in_store(Arc::new(InMemory::new()), ""), "metadata", &Policy::default()).await?;
    store.put_many(documents).await?;
    Dataset::open(&store, memory).await
}

/// What two sides are called in a message.
type Sides = (&'static str, &'static str);

/// `expected` is the source's, with the recorded attributes where those have drifted.
pub fn compare_nodes(expected: &Dataset, found: &Dataset, has_drifted: bool) -> Result<()> {
    compare(expected, found, (if has_drifted { "the source as recorded" } else { "the source" }, "the target"))?;
    match expected.files.iter().find(|file| !found.files.contains(file)) {
        Some((key, _)) => Err(different(key, "this file is missing from the target, or has other bytes there")),
        None => Ok(()),
    }
}

fn compare(expected: &Dataset, found: &Dataset, sides: Sides) -> Result<()> {
    fn nodes(dataset: &Dataset) -> BTreeSet<(&str, &'static str)> {
        let groups = dataset.groups.iter().map(|group| (group.path.as_str(), "group"));
        groups.chain(dataset.arrays.iter().map(|array| (array.path.as_str(), "array"))).collect()
    }
    let (wanted, there) = (nodes(expected), nodes(found));
    if let Some((path, kind)) = wanted.difference(&there).next() {
        return Err(different(path, format!("this {kind} is in {} and missing from {}", sides.0, sides.1)));
    }
    if let Some((path, kind)) = there.difference(&wanted).next() {
        return Err(different(path, format!("this {kind} is in {} and missing from {}", sides.1, sides.0)));
    }
    for (expected, found) in expected.groups.iter().zip(&found.groups) {
        compare_attributes(&expected.path, &expected.attributes, &found.attributes, sides)?;
    }
    for (expected, found) in expected.arrays.iter().zip(&found.arrays) {
        compare_aspects(&expected.path, contents(expected)?, contents(found)?, sides)?;
        compare_attributes(&expected.path, &expected.attributes, &found.attributes, sides)?;
    }
    Ok(())
}

/// What a reader sees of an array, whatever its layout.
fn contents(array: &Array) -> Result<[(&'static str, String); 5]> {
    let values = array.values()?;
    let fill = if values.has_fill { show_item(&values.fill, array.data_type()?) } else { "null".to_owned() };
    let dims = tuple(array.dims.iter().map(|name| name.as_deref().unwrap_or("unnamed")));
    // Long items are cut in a message.
    let fill_digest = format!("one with the digest {:016x}", xxh3_64(if values.has_fill { &values.fill } else { &[] }));
    let (shape, dtype) = (tuple(&array.shape), array.dtype.clone());
    Ok([
        ("shape", shape),
        ("data type", dtype),
        ("dimensions", dims),
        ("fill value", fill),
        ("fill value", fill_digest),
    ])
}

fn layout(array: &Array) -> Result<[(&'static str, String); 3]> {
    let values = array.values()?;
    Ok([("chunks", tuple(&values.chunks)), ("objects", tuple(values.object())), ("codecs", values.codecs.to_string())])
}

fn compare_aspects<const N: usize>(
    path: &str,
    expected: [(&str, String); N],
    found: [(&str, String); N],
    (one, other): Sides,
) -> Result<()> {
    match expected.iter().zip(&found).find(|(expected, found)| expected != found) {
        Some(((aspect, expected), (_, found))) => {
            Err(different(path, format!("{aspect}: {one} has {}, and {other} has {}", shown(expected), shown(found))))
        }
        None => Ok(()),
    }
}

fn compare_attributes(path: &str, expected: &Attributes, found: &Attributes, (one, other): Sides) -> Result<()> {
    let Some(name) = expected.first_difference(found) else { return Ok(()) };
    let [expected, found] =
        [expected, found].map(|side| side.raw(name).map_or("none".to_owned(), |raw| shown(raw.get())));
    Err(different(path, format!("attribute '{name}': {one} has {expected}, and {other} has {found}")))
}

fn shown(text: &str) -> String {
    text.char_indices().nth(SHOWN_CHARACTERS).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Readers take the consolidated metadata on trust, so it must say what the nodes' own documents do.
pub async fn compare_consolidated(target: &Store, found: &Dataset, required: bool, memory: u64) -> Result<()> {
    if found.groups.is_empty() {
        return Ok(());
    }
    let key = if found.format == ZarrFormat::V2 { ".zmetadata" } else { "zarr.json" };
    let missing = || if required { Err(different("", "its consolidated metadata is missing")) } else { Ok(()) };
    let too_large = || "it is too large to compare under this cap; raise --max-mem".to_owned();
    let Some(bytes) = target.get_document(key, memory / 3, too_large).await? else { return missing() };
    let documents = if found.format == ZarrFormat::V2 {
        vec![(key.to_owned(), bytes)]
    } else {
        let mut root = Attributes::parse(&bytes, memory).map_err(|problem| different(key, problem))?;
        let field = root.remove("consolidated_metadata").and_then(|field| Attributes::from_raw(&field));
        let Some(members) = field.and_then(|field| field.object("metadata")) else { return missing() };
        let nodes = members.into_members().filter_map(|(path, node)| Some((path, Attributes::from_raw(&node)?)));
        nodes
            .chain([(String::new(), root)])
            .map(|(path, node)| (key::join(&path, key), node.to_bytes().into()))
            .collect()
    };
    let consolidated = parse_documents(documents.into_iter(), memory).await.map_err(|error| match error {
        Error::BudgetTooSmall { .. } => error,
        _ => different("", format!("its consolidated metadata is damaged: {error}")),
    })?;
    let sides = ("the target's own document", "its consolidated metadata");
    compare(found, &consolidated, sides)?;
    let mut arrays = found.arrays.iter().zip(&consolidated.arrays);
    arrays.try_for_each(|(own, copy)| compare_aspects(&own.path, layout(own)?, layout(copy)?, sides))
}
