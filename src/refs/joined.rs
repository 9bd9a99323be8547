//! The joined dataset as references describe it: its documents, and where each array's chunks come from.

use std::collections::HashMap;
use std::ops::ControlFlow;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::lining_up::{self, Share};
use crate::error::{Error, Result};
use crate::formats::{self, Part};
use crate::grid::{ChunkSet, Region, product};
use crate::key;
use crate::store::{Entry, SMALL_REQUESTS};
use crate::units::{KIB, MIB};
use crate::zarr::codec::Chain;
use crate::zarr::members::{Member, Members, Places, Stretch, read_values};
use crate::zarr::{Array, Attributes, Dataset, Number, NumberType, ZarrFormat};

/// References need a folder for each array, so a part that is one bare array goes under this name.
const BARE_ARRAY: &str = "data";
const MAX_INLINE_DIMENSION: u64 = 512 * MIB;
/// Other coordinates may be as large as data, and are then referred to like data.
const MAX_INLINE: u64 = 32 * MIB;
/// A reference takes more room than a record that is smaller than this.
const TINY_RECORD: u64 = KIB;

pub struct Joined {
    pub arrays: Vec<JoinedArray>,
    /// By key.
    pub documents: Vec<(String, Attributes)>,
    /// Which objects exist, by the number of a store and the path of an array. A set takes about a bit for each.
    pub objects: HashMap<usize, HashMap<String, ChunkSet>>,
}

pub struct JoinedArray {
    /// In the references.
    pub name: String,
    /// How many chunks lie along each axis.
    pub grid: Vec<u64>,
    pub content: Content,
}

pub enum Content {
    /// The only chunk, encoded.
    Inline(Bytes),
    Stored(Stored),
}

pub struct Stored {
    /// Without an axis, there is one piece.
    pub axis: Option<usize>,
    pub pieces: Vec<Piece>,
    /// Whether a reader that finds no reference takes the chunk for what the parts do.
    pub absence_means_fill: bool,
}

/// The chunks that one member supplies.
pub struct Piece {
    pub member: Member,
    /// Where they start along the joined axis: in the joined grid, and in the member's.
    pub start: u64,
    pub own_start: u64,
}

impl Joined {
    /// Coordinates are read within `memory`.
    pub async fn new(source: &formats::Joined, memory: u64) -> Result<Self> {
        let by_number: HashMap<usize, &Part> = source.parts.iter().map(|part| (part.number, part)).collect();
        let (mut arrays, mut documents, mut problems) = (Vec::new(), group_documents(&source.dataset), Vec::new());
        for array in &source.dataset.arrays {
            let axis = source.axes.get(&array.path).copied();
            let (mut zarray, zattrs, content) = match describe(array, axis, &by_number, &source.dataset, memory).await {
                Err(error @ Error::Part { .. }) => {
                    problems.push(error);
                    continue;
                }
                described => described?,
            };
            let chunks: Vec<u64> = zarray.field("chunks").unwrap_or_default();
            zarray.set("shape", json!(array.shape));
            // Readers split the keys of references at dots, whatever the parts use.
            zarray.set("dimension_separator", json!("."));
            let name = if array.path.is_empty() { BARE_ARRAY.to_owned() } else { array.path.clone() };
            documents.extend([(key::join(&name, ".zarray"), zarray), (key::join(&name, ".zattrs"), zattrs)]);
            let grid = array.shape.iter().zip(&chunks).map(|(length, &chunk)| length.div_ceil(chunk)).collect();
            arrays.push(JoinedArray { name, grid, content });
        }
        Error::all(problems, 0)?;
        let list = |at: usize| list_objects(&source.parts[at]);
        let objects = stream::iter(0..source.parts.len()).map(list).buffered(SMALL_REQUESTS).try_collect().await?;
        Ok(Self { arrays, documents, objects })
    }
}

/// The `.zarray` without its shape, the `.zattrs`, and the content.
async fn describe(
    array: &Array,
    axis: Option<usize>,
    parts: &HashMap<usize, &Part>,
    dataset: &Dataset,
    memory: u64,
) -> Result<(Attributes, Attributes, Content)> {
    let stretches = array.members.iter().flat_map(|members| &members.stretches);
    let share = |stretch: &Stretch| {
        let part = parts[&stretch.member.part];
        Some(Share { part, variable: part.variable(&array.path)?.clone(), range: stretch.range.clone() })
    };
    let mut shares: Vec<Share> = stretches.filter_map(share).collect();
    let own_axis = array.members.as_ref().and_then(|members| members.joint().0.filter(|_| !members.joint().1));
    if lining_up::is_in_rows(&shares) {
        lining_up::cut_rows(&mut shares, own_axis);
    }
    let first = &shares[0].variable;
    let as_v2 = || {
        array.describe_as_v2(dataset).map_err(|problem| {
            let remedy = "Write the parts with --zarr-format 2";
            shares[0].part.place.refuse(format!(
                "references are Zarr v2, which cannot describe {} ({problem}). {remedy}",
                first.title()
            ))
        })
    };
    if let Some(members) = array.members.as_ref().filter(|members| goes_inline(members, axis.is_some(), &shares)) {
        let (mut zarray, zattrs) = as_v2()?;
        zarray.set("chunks", json!(array.shape.iter().map(|&length| length.max(1)).collect::<Vec<_>>()));
        zarray.set("order", json!("C"));
        let values = read_values(members, &Region::whole(&array.shape), memory).await?;
        let content = Content::Inline(encode_inline(array, &values, &mut zarray)?);
        return Ok((zarray, zattrs, content));
    }
    // A joined coordinate is in one piece by now.
    if axis.is_some() && array.members.as_ref().is_some_and(|members| members.joint().0.is_none()) {
        return Err(shares[0]
            .part
            .place
            .refuse(format!("{} is too large to hold inline: rechunk the parts instead", first.title())));
    }
    let mut zarray = lining_up::check(&shares, own_axis)?;
    if axis != own_axis {
        zarray.set("chunks", json!([&[1], &first.member.encoding.chunks[..]].concat()));
    }
    let absence_means_fill = array.format == ZarrFormat::V2 || declares_its_fill(&zarray, &shares[0]);
    let (chunk, mut start) = (own_axis.map_or(1, |axis| first.member.encoding.chunks[axis]), 0);
    let piece = |share: &Share| {
        let piece = Piece { member: share.variable.member.clone(), start, own_start: share.range.start / chunk };
        start += (share.range.end - share.range.start) / chunk;
        piece
    };
    Ok((
        zarray,
        as_v2()?.1,
        Content::Stored(Stored { axis, pieces: shares.iter().map(piece).collect(), absence_means_fill }),
    ))
}

/// Whether an array is held by value, so that its chunks need not line up.
fn goes_inline(members: &Members, is_joined: bool, shares: &[Share]) -> bool {
    let (first, encoding) = (&shares[0].variable, &shares[0].variable.member.encoding);
    let bytes = |shape: &[u64]| product(shape).saturating_mul(encoding.item.unwrap_or(0) as u64);
    let is_held = |member: &Member| matches!(member.places, Places::Held(_));
    let is_coordinate = first.form.is_coordinate && encoding.item.is_some();
    let is_wanted = if is_joined {
        is_coordinate || members.stretches.iter().any(|stretch| is_held(&stretch.member))
    } else {
        is_held(&first.member) || is_coordinate && lining_up::check(shares, None).is_err()
    };
    let has_tiny_records = lining_up::is_in_rows(shares) && bytes(&encoding.chunks) < TINY_RECORD;
    let limit = if first.is_dimension_coordinate() { MAX_INLINE_DIMENSION } else { MAX_INLINE };
    (is_wanted || has_tiny_records) && bytes(&members.shape) <= limit
}

/// For xarray's sake, the translation to Zarr v2 declares the mark of missing data as the fill value.
fn declares_its_fill(zarray: &Attributes, Share { variable, .. }: &Share) -> bool {
    let stored = NumberType::of(&variable.form.data_type).map(|kind| kind.read(&variable.member.encoding.fill));
    let declared = zarray.get("fill_value").unwrap_or_default();
    stored.map(Number::as_f64).is_some_and(|stored| declared == stored || stored.is_nan() && declared == "NaN")
}

async fn list_objects(part: &Part) -> Result<(usize, HashMap<String, ChunkSet>)> {
    let mut objects: HashMap<String, ChunkSet> = HashMap::new();
    let mut visit = |entry: Entry| {
        if let Some(variable) = key::lineage(&entry.key).find_map(|path| part.variable(path))
            && let (path, encoding) = (variable.path(), &variable.member.encoding)
            && let Some(index) = encoding.index_of(entry.key[path.len()..].trim_start_matches('/'))
        {
            objects.entry(path.to_owned()).or_insert_with(|| ChunkSet::new(&encoding.objects())).insert(&index);
        }
        ControlFlow::Continue(())
    };
    if !part.place.is_file() && !part.store.is_indexed() && !part.store.try_list("", &mut visit).await? {
        return Err(part.place.refuse("its store cannot be listed, so there is no telling which chunks exist"));
    }
    Ok((part.number, objects))
}

fn group_documents(dataset: &Dataset) -> Vec<(String, Attributes)> {
    let mut zgroup = Attributes::default();
    zgroup.set("zarr_format", json!(2));
    let mut documents = Vec::from_iter(dataset.groups.is_empty().then(|| (".zgroup".to_owned(), zgroup.clone())));
    for group in &dataset.groups {
        documents.push((key::join(&group.path, ".zgroup"), zgroup.clone()));
        documents.push((key::join(&group.path, ".zattrs"), group.attributes.clone()));
    }
    documents
}

/// With the array's own codecs, unless one of them is lossy and must not be applied again.
fn encode_inline(array: &Array, values: &[u8], zarray: &mut Attributes) -> Result<Bytes> {
    Ok(encode(&array.values()?.codecs, values).unwrap_or_else(|_| {
        zarray.set("filters", Value::Null);
        zarray.set("compressor", Value::Null);
        Bytes::copy_from_slice(values)
    }))
}

pub fn encode(codecs: &Chain, chunk: &[u8]) -> Result<Bytes, String> {
    let length = chunk.len() as u64;
    let mut encoded = vec![0; codecs.max_encoded(length) as usize];
    let used = codecs.encode(chunk, &mut encoded, &mut vec![0; codecs.encode_scratch(length) as usize])?;
    Ok(Bytes::copy_from_slice(&encoded[..used]))
}
