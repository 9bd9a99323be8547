//! Checks that one description is true of every part. Whatever slips past here is a silently wrong cell.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::find::PARTS_AT_ONCE;
use super::part::Part;
use crate::error::Result;
use crate::grid::{Region, product};
use crate::key;
use crate::request::names::{axis_name, title};
use crate::text::tuple;
use crate::units::MIB;
use crate::zarr::{Attributes, Encoding};

/// The attributes that change what a stored number means, apart from those of [`TIME`].
const PACKING: [&str; 8] = [
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "_Unsigned",
    "flag_values",
    "flag_masks",
    "flag_meanings",
];
const TIME: [&str; 2] = ["units", "calendar"];
/// How much of an array is compared at once, unless one chunk is more.
const COMPARED: u64 = 4 * MIB;
const MAX_STRING_CHUNK: u64 = 1024 * MIB;

/// The same arrays, with the same dimensions, and the same lengths on all but the joined one.
pub fn structure(first: &Part, part: &Part) -> Result<()> {
    for (one, other, verb) in [(first, part, "lacks"), (part, first, "has")] {
        if let Some(path) = one.members.keys().find(|path| !other.members.contains_key(*path)) {
            return Err(part.place.refuse(format!("it {verb} the array '{path}', unlike {}", first.place.location)));
        }
    }
    for (path, member) in &first.members {
        let (ours, theirs) = (part.array(path), first.array(path));
        if ours.dims != theirs.dims || part.members[path].axis != member.axis {
            let [ours, theirs] =
                [ours, theirs].map(|array| tuple((0..array.dims.len()).map(|axis| axis_name(array, axis))));
            return Err(part.differs(first, path, "the dimensions", &ours, &theirs));
        }
        let mut axes = 0..ours.shape.len();
        if let Some(axis) = axes.find(|&axis| Some(axis) != member.axis && ours.shape[axis] != theirs.shape[axis]) {
            let field = format!("another length along '{}': the shape", axis_name(ours, axis));
            return Err(part.differs(first, path, &field, &tuple(&ours.shape), &tuple(&theirs.shape)));
        }
    }
    Ok(())
}

/// The same packing and missing values.
pub fn packing(first: &Part, part: &Part, path: &str) -> Result<()> {
    let (ours, theirs) = (&part.members[path], &first.members[path]);
    fields(first, part, path, &PACKING, (&ours.zattrs, &theirs.zattrs))?;
    fields(first, part, path, &["fill_value"], (&ours.zarray, &theirs.zarray))
}

/// The same type and units: equal bytes mean equal values.
pub fn units(first: &Part, part: &Part, path: &str) -> Result<()> {
    let (ours, theirs) = (&part.members[path], &first.members[path]);
    fields(first, part, path, &["dtype"], (&ours.zarray, &theirs.zarray))?;
    fields(first, part, path, &TIME, (&ours.zattrs, &theirs.zattrs))
}

/// The same chunks, coded alike.
pub fn storage(first: &Part, part: &Part, path: &str) -> Result<()> {
    let (ours, theirs) = (&part.members[path], &first.members[path]);
    fields(first, part, path, &["chunks", "order", "filters"], (&ours.zarray, &theirs.zarray))?;
    let (stored, other) = (&ours.encoding, &theirs.encoding);
    if stored.codecs != other.codecs {
        let (ours, theirs) = (stored.codecs.to_string(), other.codecs.to_string());
        return Err(part.differs(first, path, "the compressor and codecs", &ours, &theirs));
    }
    if stored.fill != other.fill {
        let [ours, theirs] = [stored, other].map(|encoding| format!("{:02x?}", encoding.fill));
        return Err(part.differs(first, path, "a fill_value with the bytes", &ours, &theirs));
    }
    Ok(())
}

/// A part that another follows must end where a chunk does.
pub fn alignment(part: &Part, path: &str, axis: usize) -> Result<()> {
    let array = part.array(path);
    let (length, chunk) = (array.shape[axis], array.chunks[axis]);
    if length.is_multiple_of(chunk) {
        return Ok(());
    }
    Err(part.place.refuse(format!(
        "the length of {} along '{}', {length}, is no multiple of its chunks' length, {chunk}, and only the last part \
         may end inside a chunk. Write the parts with chunks that divide their length",
        title(array),
        axis_name(array, axis)
    )))
}

fn fields(first: &Part, part: &Part, path: &str, names: &[&str], documents: (&Attributes, &Attributes)) -> Result<()> {
    for name in names {
        let [ours, theirs] = [documents.0, documents.1].map(|document| document.get(name).unwrap_or_default());
        if !alike(&ours, &theirs) {
            return Err(part.differs(first, path, name, &ours.to_string(), &theirs.to_string()));
        }
    }
    Ok(())
}

fn alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_f64() || y.is_f64() => x.as_f64() == y.as_f64(),
        (Value::Null, Value::Array(list)) | (Value::Array(list), Value::Null) => list.is_empty(),
        _ => a == b,
    }
}

/// The same values in every part, for an array that is kept once.
pub async fn values(first: &Part, others: &[Part], path: &str) -> Result<()> {
    let encoding = &first.members[path].encoding;
    if encoding.item.is_none() {
        others.iter().try_for_each(|part| storage(first, part, path))?;
    }
    for region in Region::whole(&encoding.shape).split(&step(encoding)).take_while(|_| !others.is_empty()) {
        let (region, expected) = (&region, &contents(first, path, &region).await?);
        let compare = |index: usize| async move {
            let part = &others[index];
            if contents(part, path, region).await? == *expected {
                return Ok(());
            }
            Err(part.place.refuse(format!(
                "{} has other values here than in {}. An array without the joined dimension is kept once, \
                 so it must be the same in all parts",
                title(part.array(path)),
                first.place.location
            )))
        };
        stream::iter(0..others.len()).map(compare).buffered(PARTS_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(())
}

fn step(encoding: &Encoding) -> Vec<u64> {
    let Some(item) = encoding.item else { return encoding.object().to_vec() };
    let mut step = encoding.chunks.clone();
    for axis in (0..step.len()).rev() {
        let room = COMPARED / product(&step).saturating_mul(item as u64).max(1);
        step[axis] *= room.min(encoding.shape[axis].div_ceil(step[axis])).max(1);
    }
    step
}

/// The items of a region; for strings, the object that holds it.
async fn contents(part: &Part, path: &str, region: &Region) -> Result<Vec<u8>> {
    let encoding = &part.members[path].encoding;
    if encoding.item.is_some() {
        return part.read(path, region).await;
    }
    let key = key::join(path, &encoding.key(&region.cells_touched(encoding.object()).start()));
    Ok(part.place.store.get(&key, MAX_STRING_CHUNK).await?.map(Vec::from).unwrap_or_default())
}
