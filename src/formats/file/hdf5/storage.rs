//! How a dataset is stored: its type, its filters, its fill value and its layout.

use hdf5_reader::messages::dataspace::DataspaceMessage;
use hdf5_reader::messages::layout::{self, DataLayout};
use hdf5_reader::messages::{fill_value, filter_pipeline};

use super::chunks::Index;
use super::file::File;
use super::header::{Header, kind, parse};
use super::heaps::Global;
use super::{filters, types};
use crate::formats::file::fault::{Fault, Result, damaged};
use crate::formats::file::outline::{Node, Storage, mask};
use crate::formats::file::rows;
use crate::grid::{Region, product};
use crate::zarr::codec::Codec;
use crate::zarr::members::Places;
use crate::zarr::{Class, DataType, Encoding, Number, NumberType, framing};

const CHUNKED: u8 = 2;
const VIRTUAL: u8 = 3;

pub struct Stored<'a> {
    file: File<'a>,
    data_type: DataType,
    enumeration: Option<String>,
    /// The bytes of a stored item. That of a string is a pointer.
    item: usize,
    codecs: Vec<Codec>,
    fill: Option<Vec<u8>>,
    layout: DataLayout,
    has_plain_edges: bool,
    extent: Vec<u64>,
    largest_extent: Vec<u64>,
}

impl<'a> Stored<'a> {
    pub fn read(header: &Header<'a>, space: &DataspaceMessage) -> Result<Self> {
        let (file, lacks) = (header.file, || damaged("its header lacks a message"));
        let mut layout = header.get(kind::LAYOUT)?.ok_or_else(lacks)?.to_vec();
        let elsewhere = |how: &str| {
            Fault::Unsupported(format!(
                "{how}, whose values are in other files. Copy it into one file with h5repack -l CONTI"
            ))
        };
        let has_plain_edges = match layout[..] {
            [4..=255, VIRTUAL, ..] => return Err(elsewhere("it is a virtual dataset")),
            _ if header.has(kind::EXTERNAL_FILES) => return Err(elsewhere("it has external storage")),
            [4..=255, CHUNKED, flags, ..] => flags & 1 != 0,
            _ => false,
        };
        // The two are laid out alike, and the crate has only the first right.
        layout.first_mut().filter(|version| **version == 2).into_iter().for_each(|version| *version = 1);
        let datatype = types::parse(&header.get(kind::DATATYPE)?.ok_or_else(lacks)?)?.datatype;
        let data_type = types::data_type(&datatype)?;
        let item = data_type.item().unwrap_or(Global::pointer_len(file));
        let pipeline = header.parse(kind::FILTERS, filter_pipeline::parse)?;
        let codecs = pipeline.iter().flat_map(|pipeline| &pipeline.filters).map(|filter| filters::codec(filter, item));
        let fill = match header.parse(kind::FILL, fill_value::parse_new)? {
            None => header.parse(kind::OLD_FILL, fill_value::parse_old)?,
            newer => newer,
        };
        let stored = Self {
            file,
            data_type,
            enumeration: types::enumeration(&datatype),
            item,
            codecs: codecs.collect::<Result<_>>()?,
            fill: fill.and_then(|fill| fill.value),
            layout: parse(file, &layout, layout::parse)?.layout,
            has_plain_edges,
            extent: space.dims.clone(),
            largest_extent: space.max_dims.clone().unwrap_or_else(|| space.dims.clone()),
        };
        stored.check().map(|()| stored)
    }

    fn check(&self) -> Result<()> {
        let bytes = product(&self.extent).saturating_mul(self.item as u64);
        let is_sound = match &self.layout {
            DataLayout::Compact { data } => data.len() as u64 == bytes && self.codecs.is_empty(),
            DataLayout::Contiguous { address, size } => {
                (!self.file.has(*address) || *size >= bytes) && self.codecs.is_empty()
            }
            // The newer messages give the size of an item as one more length.
            DataLayout::Chunked { dims, element_size, chunk_indexing, .. } => {
                let lens = [&dims[..], chunk_indexing.as_ref().map_or(&[*element_size], |_| &[][..])].concat();
                lens.len() == self.extent.len() + 1 && !lens.contains(&0) && lens.last() == Some(&(self.item as u32))
            }
        };
        let fits = self.extent.iter().zip(&self.largest_extent).all(|(len, largest)| len <= largest);
        if !is_sound || !fits || self.fill.as_ref().is_some_and(|fill| fill.len() != self.item) {
            return Err(damaged("its layout does not suit its shape and type"));
        }
        self.file.input.keep(4 * self.enumeration.as_ref().map_or(0, String::len) as u64)?;
        self.file
            .input
            .keep(4 * self.item as u64 + if let DataLayout::Compact { .. } = self.layout { 2 * bytes } else { 0 })
    }

    pub fn can_grow(&self) -> bool {
        matches!(self.layout, DataLayout::Chunked { .. })
    }

    /// As a variable of this `shape`, which on an unlimited dimension may be longer than what was written.
    pub fn into_storage(self, node: &Node, shape: &[u64]) -> Storage<'a> {
        let (data_type, enumeration) = (self.data_type.clone(), self.enumeration.clone());
        if data_type.item().is_none() {
            let chunks = shape.iter().map(|&len| len.max(1)).collect();
            let locate = Box::new(move |encoding: &Encoding| self.strings(&encoding.shape));
            return Storage { data_type, chunks, codecs: Vec::new(), fill: Vec::new(), enumeration, locate };
        }
        let unwritten = || mask(&node.attributes, &data_type).or_else(|| netcdf_fill(&data_type));
        let fill = self.fill.clone().or_else(|| unwritten().filter(|_| shape != self.extent));
        let (chunks, codecs, fill) = (self.chunks(), self.codecs.clone(), fill.unwrap_or_else(|| vec![0; self.item]));
        Storage {
            data_type,
            chunks,
            codecs,
            fill,
            enumeration,
            locate: Box::new(move |encoding| self.places(encoding)),
        }
    }

    fn chunks(&self) -> Vec<u64> {
        match &self.layout {
            DataLayout::Chunked { dims, .. } => dims[..self.extent.len()].iter().map(|&len| len.into()).collect(),
            DataLayout::Contiguous { .. } => {
                rows::chunks(&self.extent, self.item, rows::row_bytes(&self.extent, self.item))
            }
            DataLayout::Compact { .. } => self.extent.iter().map(|&len| len.max(1)).collect(),
        }
    }

    fn places(&self, encoding: &Encoding) -> Result<Places> {
        let Self { file, item, has_plain_edges, ref extent, .. } = *self;
        Ok(match self.layout {
            DataLayout::Compact { ref data } => Places::Held(data[..].into()),
            DataLayout::Contiguous { address, .. } if file.has(address) => Places::Rows {
                start: file.place(address, product(extent).saturating_mul(item as u64))?,
                stride: rows::row_bytes(extent, item),
            },
            DataLayout::Contiguous { .. } => Places::Table { slots: [].into(), extent: None },
            DataLayout::Chunked { address, ref chunk_indexing, .. } => {
                let (kind, largest_extent) = (chunk_indexing.clone(), self.largest_extent.clone());
                let index = Index { file, address, kind, extent: extent.clone(), largest_extent, has_plain_edges };
                let slots = index.slots(encoding)?.into();
                Places::Table { slots, extent: (*extent != encoding.shape).then(|| extent[..].into()) }
            }
        })
    }

    /// Strings are no range of bytes, so all of them are read now, into one chunk.
    fn strings(&self, shape: &[u64]) -> Result<Places> {
        let (input, whole) = (self.file.input, Region::whole(shape));
        let fill = self.fill.clone().unwrap_or_else(|| vec![0; self.item]);
        let pointers = Encoding::plain(shape.to_vec(), self.chunks(), Some(self.item), fill, self.codecs.clone());
        let chunk_len = product(&pointers.chunks).saturating_mul(self.item as u64);
        let scratch_len = pointers.codecs.decode_scratch(chunk_len);
        input.borrow(whole.len().saturating_mul(64).saturating_add(chunk_len).saturating_add(scratch_len))?;
        let (places, mut heap) = (self.places(&pointers)?, Global::new(self.file));
        let (mut decoded, mut scratch) = (vec![0; chunk_len as usize], vec![0; scratch_len as usize]);
        let mut strings = vec![String::new(); whole.len() as usize];
        for chunk in whole.cells_touched(&pointers.chunks).indices() {
            input.step(|| {
                let stored =
                    places.range(&pointers, &chunk).map(|range| input.read_as(range.start, range.end - range.start, 1));
                places
                    .decode(&pointers, &chunk, stored.transpose()?.as_deref(), &mut decoded, &mut scratch)
                    .map_err(damaged)
            })?;
            let cell = Region::cell(&chunk, &pointers.chunks);
            for index in cell.intersect(&whole).indices() {
                let text = heap.get(&decoded[cell.position_of(&index) as usize * self.item..], 1)?;
                input.borrow(2 * text.len() as u64)?;
                let not_text = |_| Fault::Unsupported("its strings are not UTF-8, as Zarr's must be".to_owned());
                strings[whole.position_of(&index) as usize] = String::from_utf8(text.to_vec()).map_err(not_text)?;
            }
        }
        let items = strings.iter().map(String::as_bytes);
        input.keep(framing::len(items.clone()))?;
        Ok(Places::Held(framing::chunk(items, whole.len()).into()))
    }
}

/// What NetCDF reads past the end of a variable that has no fill value of its own.
fn netcdf_fill(data_type: &DataType) -> Option<Vec<u8>> {
    let number = NumberType::of(data_type)?;
    let (bits, is_long) = (8 * number.size as u32, i128::from(number.size == 8));
    let fill = match number.class {
        Class::Float => Number::Float(9.969_209_968_386_869e36),
        Class::Signed => Number::Int(1 + is_long - (1 << (bits - 1))),
        Class::Unsigned => Number::Int((1 << bits) - 1 - is_long),
    };
    let mut item = vec![0; number.size];
    number.write(fill, &mut item);
    Some(item)
}
