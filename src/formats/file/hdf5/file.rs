//! An open HDF5 file: its addresses, and the v1 B-trees that both groups and chunks are indexed by.

use std::collections::HashSet;

use bytes::Bytes;
use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node};
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::io::Cursor;
use hdf5_reader::superblock::Superblock;
use hdf5_reader::{Storage, StorageBuffer};

use crate::formats::file::fault::{Fault, Result, damaged};
use crate::formats::file::input::Input;

pub const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// The flags of a version 3 superblock that say that a writer has the file open.
const BEING_WRITTEN: u32 = 0b101;

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub input: &'a Input,
    /// Addresses count from the superblock, which a user block may come before.
    base: u64,
    pub offset_size: u8,
    pub length_size: u8,
    pub root: u64,
    /// The header that holds settings of the whole file.
    pub extension: Option<u64>,
}

impl From<ParseError> for Fault {
    fn from(error: ParseError) -> Self {
        damaged(error)
    }
}

impl Storage for File<'_> {
    fn len(&self) -> u64 {
        self.input.size - self.base
    }

    fn read_range(&self, address: u64, len: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        match self.read(address, len as u64) {
            Ok(bytes) => Ok(StorageBuffer::from_vec(bytes.into())),
            Err(Fault::Damaged(problem)) => Err(ParseError::Other(problem)),
            // The input remembers it.
            Err(fatal) => Err(ParseError::Other(fatal.to_string())),
        }
    }
}

impl<'a> File<'a> {
    /// `None`: it is not HDF5.
    pub fn open(input: &'a Input) -> Result<Option<Self>> {
        let whole = Self { input, base: 0, offset_size: 8, length_size: 8, root: 0, extension: None };
        let superblock = match Superblock::parse_from_storage(&whole) {
            Err(ParseError::InvalidMagic) => return Ok(None),
            Err(ParseError::UnexpectedEof { offset, needed, .. }) => {
                return Err(Fault::Truncated { size: input.size, promised: offset + needed });
            }
            other => other?,
        };
        if superblock.eof_address > input.size {
            return Err(Fault::Truncated { size: input.size, promised: superblock.eof_address });
        }
        if superblock.version >= 3 && superblock.consistency_flags & BEING_WRITTEN != 0 {
            let problem = "it is still being written. If its writer has died, `h5clear -s` marks it as closed";
            return Err(Fault::Unsupported(problem.to_owned()));
        }
        let Superblock { base_address: base, offset_size, length_size, extension_address: extension, .. } = superblock;
        Ok(Some(Self {
            input,
            base,
            offset_size,
            length_size,
            root: superblock.root_object_header_address()?,
            extension,
        }))
    }

    pub fn read(&self, address: u64, len: u64) -> Result<Bytes> {
        self.input.read(address.saturating_add(self.base), len)
    }

    /// Whether `address` is one, and not the mark for none.
    pub fn has(&self, address: u64) -> bool {
        !Cursor::is_undefined_offset(address, self.offset_size)
    }

    /// Where in the file the `len` bytes at `address` start.
    pub fn place(&self, address: u64, len: u64) -> Result<u64> {
        let start = address.saturating_add(self.base);
        let is_inside = start.checked_add(len).is_some_and(|end| end <= self.input.size);
        is_inside.then_some(start).ok_or_else(|| damaged(format!("it has {len} bytes from {start} on, past its end")))
    }

    /// Visits the leaves of a v1 B-tree, a node at a time. `rank` is that of the dataset, if it indexes chunks.
    pub fn visit_tree(
        &self,
        root: u64,
        rank: Option<u32>,
        mut visit: impl FnMut(&BTreeV1Key, u64) -> Result<()>,
    ) -> Result<()> {
        let (mut waiting, mut seen) = (vec![root], HashSet::new());
        while let Some(address) = waiting.pop() {
            if !seen.insert(address) {
                return Err(damaged("an index leads round in a circle"));
            }
            let below = self.input.step(|| {
                let node = self.tree_node(address, rank)?;
                if node.level > 0 {
                    return Ok(node.children);
                }
                node.keys.iter().zip(node.children).try_for_each(|(key, child)| visit(key, child))?;
                Ok(Vec::new())
            })?;
            self.input.borrow(48 * below.len() as u64)?;
            waiting.extend(below.into_iter().rev());
        }
        Ok(())
    }

    fn tree_node(&self, address: u64, rank: Option<u32>) -> Result<BTreeV1Node> {
        let start = self.read(address, 8)?;
        let (offset, entries) = (u64::from(self.offset_size), u64::from(u16::from_le_bytes([start[6], start[7]])));
        let key = rank.map_or(self.length_size.into(), |rank| 16 + 8 * u64::from(rank));
        let bytes = self.read(address, 8 + 2 * offset + entries * (key + offset) + key)?;
        let node = BTreeV1Node::parse(&mut Cursor::new(&bytes), self.offset_size, self.length_size, rank)?;
        if node.node_type == u8::from(rank.is_some()) {
            Ok(node)
        } else {
            Err(damaged("an index is of the wrong kind"))
        }
    }
}
