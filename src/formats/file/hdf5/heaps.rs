//! The heaps: fractal ones, which hold many links or attributes, and global ones, which hold values of varying length.

use std::collections::HashMap;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::global_heap::GlobalHeapCollection;
use hdf5_reader::io::Cursor;

use super::file::File;
use crate::formats::file::fault::{Fault, Result, damaged};

/// How many collections of the global heap are held. Values mostly lie in the order in which they are read.
const COLLECTIONS: usize = 16;

pub struct Fractal<'a> {
    file: File<'a>,
    heap: FractalHeap,
    blocks: FractalHeapDirectBlockCache,
}

impl<'a> Fractal<'a> {
    pub fn open(file: File<'a>, address: u64) -> Result<Self> {
        let heap = FractalHeap::parse_at_storage(&file, address, file.offset_size, file.length_size)?;
        if heap.io_filters_len > 0 {
            return Err(Fault::Unsupported("its metadata is compressed: rewrite the file with h5repack".to_owned()));
        }
        file.input.borrow(heap.managed_alloc_amount)?;
        Ok(Self { file, heap, blocks: FractalHeapDirectBlockCache::default() })
    }

    pub fn get(&mut self, id: &[u8]) -> Result<Vec<u8>> {
        let Self { file, heap, blocks } = self;
        let (offset_size, length_size) = (file.offset_size, file.length_size);
        let object =
            file.input.step(|| Ok(heap.get_object_storage_cached(id, file, offset_size, length_size, blocks)?))?;
        file.input.borrow(2 * object.len() as u64)?;
        Ok(object)
    }
}

/// The records of the v2 B-tree that indexes a fractal heap.
pub fn records(file: File, address: u64) -> Result<Vec<BTreeV2Record>> {
    let header = BTreeV2Header::parse_at_storage(&file, address, file.offset_size, file.length_size)?;
    Ok(collect_btree_v2_records_storage(&file, &header, file.offset_size, file.length_size, None, &[], None)?)
}

pub struct Global<'a> {
    file: File<'a>,
    collections: HashMap<u64, GlobalHeapCollection>,
    /// The bytes of those collections, and the most that was charged for them.
    held: u64,
    charged: u64,
}

impl<'a> Global<'a> {
    pub fn new(file: File<'a>) -> Self {
        Self { file, collections: HashMap::new(), held: 0, charged: 0 }
    }

    /// The bytes of a pointer to a value.
    pub fn pointer_len(file: File) -> usize {
        8 + usize::from(file.offset_size)
    }

    /// The value, of items of `item` bytes, that `pointer` leads to.
    pub fn get(&mut self, pointer: &[u8], item: usize) -> Result<&[u8]> {
        let mut cursor = Cursor::new(pointer);
        let (count, address) = (cursor.read_u32_le()?, cursor.read_offset(self.file.offset_size)?);
        let index = cursor.read_u32_le()?;
        if count == 0 || address == 0 {
            return Ok(&[]);
        }
        if !self.collections.contains_key(&address) {
            self.load(address)?;
        }
        let object = u16::try_from(index).ok().and_then(|index| self.collections[&address].get_object(index));
        let value = object.and_then(|object| object.data.get(..count as usize * item));
        value.ok_or_else(|| damaged("it points at a value that its heap lacks"))
    }

    fn load(&mut self, address: u64) -> Result<()> {
        let file = self.file;
        if self.collections.len() == COLLECTIONS {
            (self.collections, self.held) = Default::default();
        }
        let parse = || Ok(GlobalHeapCollection::parse_at_storage(&file, address, file.offset_size, file.length_size)?);
        let collection = file.input.step(parse)?;
        self.held += collection.objects.iter().map(|object| 96 + object.data.len() as u64).sum::<u64>();
        file.input.keep(self.held.saturating_sub(self.charged))?;
        self.charged = self.charged.max(self.held);
        self.collections.insert(address, collection);
        Ok(())
    }
}
