//! The attributes of a group or a dataset, in its header or in a heap.

use bytes::Bytes;
use hdf5_reader::btree_v2::BTreeV2Record;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::attribute_info;
use hdf5_reader::messages::dataspace::{self, DataspaceType};
use hdf5_reader::{Datatype, StringPadding};

use super::file::File;
use super::header::{Header, SHARED, follow, from_shared_table, kind, parse};
use super::heaps::{Fractal, Global, records};
use super::types;
use crate::formats::file::attributes::Value;
use crate::formats::file::fault::{Fault, Result, damaged};
use crate::formats::file::outline::Node;
use crate::grid::product;
use crate::zarr::{Kind, NumberType};

/// An attribute whose value has not been looked at.
struct Unparsed {
    name: String,
    datatype: Bytes,
    dataspace: Bytes,
    data: Bytes,
}

/// The node at `path`, and for each of its axes the address of the scale that is attached to it.
pub fn node(header: &Header, path: String, heap: &mut Global) -> Result<(Node, Vec<Option<u64>>)> {
    let (file, mut node, mut scales) = (header.file, Node { path, ..Node::default() }, Vec::new());
    for message in messages(header)? {
        let attribute = Unparsed::new(file, &message)?;
        match attribute.name.as_str() {
            "REFERENCE_LIST" => {}
            "DIMENSION_LIST" => scales = attribute.scales(file, heap)?,
            name => match attribute.value(file, heap) {
                Ok(value) => {
                    file.input.keep(value.footprint(name))?;
                    node.attributes.0.push((attribute.name, value));
                }
                Err(Fault::Unsupported(_)) => {
                    file.input.keep(256 + name.len() as u64)?;
                    node.notes.push(format!("the attribute '{name}' is neither numbers nor text, and is left out"));
                }
                Err(fault) => return Err(fault),
            },
        }
    }
    Ok((node, scales))
}

/// In the order of their creation, where that is known.
fn messages(header: &Header) -> Result<Vec<Bytes>> {
    let (file, mut messages) = (header.file, Vec::new());
    for message in header.all(kind::ATTRIBUTE) {
        messages.push((u32::from(message.order), message.bytes(file)?));
    }
    let info = header.parse(kind::ATTRIBUTE_INFO, attribute_info::parse)?;
    if let Some(info) = info.filter(|info| file.has(info.fractal_heap_address)) {
        let mut heap = Fractal::open(file, info.fractal_heap_address)?;
        for record in records(file, info.btree_name_index_address)? {
            let BTreeV2Record::AttributeNameHash { flags, creation_order, heap_id, .. } = record else {
                return Err(damaged("an index of attributes holds something else"));
            };
            let is_shared = flags & SHARED != 0;
            let bytes = if is_shared {
                from_shared_table(file, kind::ATTRIBUTE, &heap_id)?
            } else {
                heap.get(&heap_id)?.into()
            };
            messages.push((creation_order, bytes));
        }
    }
    messages.sort_by_key(|(order, _)| *order);
    Ok(messages.into_iter().map(|(_, bytes)| bytes).collect())
}

impl Unparsed {
    /// The crate's parser refuses an attribute whose type is a named one, as that of an enumeration's fill value is.
    fn new(file: File, message: &Bytes) -> Result<Self> {
        let mut cursor = Cursor::new(message);
        let (version, flags) = (cursor.read_u8()?, cursor.read_u8()?);
        let lens = [cursor.read_u16_le()?, cursor.read_u16_le()?, cursor.read_u16_le()?];
        cursor.skip(usize::from(version == 3))?;
        let mut field = |len: u16, shared: Option<(u8, u16)>| {
            let bytes = message.slice_ref(cursor.read_bytes(len.into())?);
            cursor.align(if version == 1 { 8 } else { 1 })?;
            match shared.filter(|(flag, _)| version > 1 && flags & flag != 0) {
                Some((_, kind)) => follow(file, kind, &bytes),
                None => Ok(bytes),
            }
        };
        let name = Cursor::new(&field(lens[0], None)?).read_fixed_string(lens[0].into())?;
        let (datatype, dataspace) =
            (field(lens[1], Some((1, kind::DATATYPE)))?, field(lens[2], Some((2, kind::DATASPACE)))?);
        Ok(Self { name, datatype, dataspace, data: message.slice_ref(cursor.slice_from(cursor.position())?) })
    }

    /// Its items, of `size` bytes each.
    fn items(&self, file: File, size: usize) -> Result<&[u8]> {
        let space = parse(file, &self.dataspace, dataspace::parse)?;
        let count = if space.dataspace_type == DataspaceType::Null { 0 } else { product(&space.dims) };
        let items = self.data.get(..count.saturating_mul(size as u64) as usize);
        items.ok_or_else(|| damaged(format!("the attribute '{}' is cut short", self.name)))
    }

    fn value(&self, file: File, heap: &mut Global) -> Result<Value> {
        let datatype = types::parse(&self.datatype)?.datatype;
        let data_type = types::data_type(&datatype)?;
        let size = data_type.item().unwrap_or(Global::pointer_len(file));
        let items = self.items(file, size)?;
        let mut text = |item: &[u8]| {
            let text = match datatype {
                Datatype::String { padding: StringPadding::SpacePad, .. } => item.trim_ascii_end(),
                Datatype::String { .. } => item,
                _ => heap.get(item, 1)?,
            };
            file.input.borrow(64 + text.len() as u64).map(|()| text.to_vec())
        };
        match (NumberType::of(&data_type), data_type.kind) {
            (Some(number), _) => Ok(Value::Numbers(number, items.to_vec())),
            // NetCDF writes an empty text as no item at all.
            (_, Kind::FixedBytes) if items.is_empty() => Ok(Value::Texts(vec![Vec::new()])),
            (_, Kind::FixedBytes | Kind::Text) => {
                items.chunks_exact(size).map(&mut text).collect::<Result<_>>().map(Value::Texts)
            }
            _ => Err(Fault::Unsupported(String::new())),
        }
    }

    /// Of several scales on one axis, NetCDF takes the last.
    fn scales(&self, file: File, heap: &mut Global) -> Result<Vec<Option<u64>>> {
        let (pointer, reference) = (Global::pointer_len(file), usize::from(file.offset_size));
        let last = |item: &[u8]| {
            let address = heap.get(item, reference)?.rchunks_exact(reference).next();
            Ok(address.map(|bytes| Cursor::new(bytes).read_offset(file.offset_size)).transpose()?)
        };
        self.items(file, pointer)?.chunks_exact(pointer).map(last).collect()
    }
}
