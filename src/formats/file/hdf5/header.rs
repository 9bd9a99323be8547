//! The header of a group or a dataset: its messages, unparsed.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;
use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::continuation;
use hdf5_reader::messages::shared::{self, SharedMessage};

use super::file::File;
use super::heaps::Fractal;
use crate::formats::file::fault::{Result, damaged};

/// The kinds of message.
pub mod kind {
    pub const DATASPACE: u16 = 0x01;
    pub const LINK_INFO: u16 = 0x02;
    pub const DATATYPE: u16 = 0x03;
    pub const OLD_FILL: u16 = 0x04;
    pub const FILL: u16 = 0x05;
    pub const LINK: u16 = 0x06;
    pub const EXTERNAL_FILES: u16 = 0x07;
    pub const LAYOUT: u16 = 0x08;
    pub const FILTERS: u16 = 0x0b;
    pub const ATTRIBUTE: u16 = 0x0c;
    pub const SHARED_TABLE: u16 = 0x0f;
    pub const CONTINUATION: u16 = 0x10;
    pub const SYMBOL_TABLE: u16 = 0x11;
    pub const ATTRIBUTE_INFO: u16 = 0x15;
}

/// The flag of a message that only says where the real one is.
pub const SHARED: u8 = 0x02;

pub struct Message {
    kind: u16,
    flags: u8,
    /// Its place among the attributes, where the file keeps track of that.
    pub order: u16,
    bytes: Bytes,
}

pub struct Header<'a> {
    pub file: File<'a>,
    messages: Vec<Message>,
}

/// How a header's messages are framed.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    V1,
    V2 { has_order: bool },
}

impl<'a> Header<'a> {
    pub fn read(file: File<'a>, address: u64) -> Result<Self> {
        let (framing, first) = first_block(file, address)?;
        let (mut blocks, mut seen, mut messages) = (VecDeque::from([first]), HashSet::new(), Vec::new());
        while let Some(block) = blocks.pop_front() {
            for message in split(&block, framing)? {
                if message.kind != kind::CONTINUATION {
                    messages.push(message);
                    continue;
                }
                let next =
                    continuation::parse(&mut Cursor::new(&message.bytes), file.offset_size, file.length_size, 0)?;
                if !seen.insert(next.offset) {
                    return Err(damaged("a header leads round in a circle"));
                }
                let block = file.read(next.offset, next.length)?;
                blocks.push_back(if framing == Framing::V1 { block } else { checked(block, b"OCHK".len())? });
            }
        }
        Ok(Self { file, messages })
    }

    pub fn has(&self, kind: u16) -> bool {
        self.all(kind).next().is_some()
    }

    pub fn all(&self, kind: u16) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    /// The bytes of the first message of a kind.
    pub fn get(&self, kind: u16) -> Result<Option<Bytes>> {
        self.all(kind).next().map(|message| message.bytes(self.file)).transpose()
    }

    /// The first message of a kind, by the crate's parser for it.
    pub fn parse<T>(&self, kind: u16, parser: Parser<T>) -> Result<Option<T>> {
        self.get(kind)?.map(|bytes| parse(self.file, &bytes, parser)).transpose()
    }
}

pub type Parser<T> = fn(&mut Cursor<'_>, u8, u8, usize) -> hdf5_reader::error::Result<T>;

pub fn parse<T>(file: File, bytes: &[u8], parser: Parser<T>) -> Result<T> {
    Ok(parser(&mut Cursor::new(bytes), file.offset_size, file.length_size, bytes.len())?)
}

impl Message {
    pub fn bytes(&self, file: File) -> Result<Bytes> {
        if self.flags & SHARED == 0 { Ok(self.bytes.clone()) } else { follow(file, self.kind, &self.bytes) }
    }
}

fn first_block(file: File, address: u64) -> Result<(Framing, Bytes)> {
    let start = file.read(address, 6)?;
    if start[0] == 1 {
        let len = Cursor::new(&file.read(address + 8, 4)?).read_u32_le()?;
        return Ok((Framing::V1, file.read(address + 16, len.into())?));
    }
    let flags = start.strip_prefix(b"OHDR\x02").ok_or_else(|| damaged("a header lacks its signature"))?[0];
    let (times, limits) = (16 * u64::from(flags >> 5 & 1), 4 * u64::from(flags >> 4 & 1));
    let (at, width) = (6 + times + limits, 1u64 << (flags & 3));
    let len = Cursor::new(&file.read(address + at, width)?).read_uvar(width as usize)?;
    let block = file.read(address, len.saturating_add(at + width + 4))?;
    Ok((Framing::V2 { has_order: flags & 4 != 0 }, checked(block, (at + width) as usize)?))
}

/// What lies between the first `skipped` bytes of a block and its checksum.
fn checked(block: Bytes, skipped: usize) -> Result<Bytes> {
    match block.split_last_chunk() {
        Some((summed, sum)) if summed.len() >= skipped && jenkins_lookup3(summed) == u32::from_le_bytes(*sum) => {
            Ok(block.slice(skipped..summed.len()))
        }
        _ => Err(damaged("a header does not match its checksum")),
    }
}

fn split(block: &Bytes, framing: Framing) -> Result<Vec<Message>> {
    let (mut cursor, mut messages) = (Cursor::new(block), Vec::new());
    let frame = match framing {
        Framing::V1 => 8,
        Framing::V2 { has_order } => 4 + 2 * usize::from(has_order),
    };
    while cursor.remaining() >= frame as u64 {
        let mut frame = Cursor::new(cursor.read_bytes(frame)?);
        let kind = frame.read_uvar(if framing == Framing::V1 { 2 } else { 1 })? as u16;
        let (len, flags) = (frame.read_u16_le()?, frame.read_u8()?);
        let order = if framing == (Framing::V2 { has_order: true }) { frame.read_u16_le()? } else { 0 };
        let bytes = block.slice_ref(cursor.read_bytes(len.into())?);
        messages.extend((kind != 0).then_some(Message { kind, flags, order, bytes }));
    }
    Ok(messages)
}

/// The message that `pointer` stands for: a named type's, or one in the file's table of shared messages.
pub fn follow(file: File, kind: u16, pointer: &[u8]) -> Result<Bytes> {
    match shared::parse(&mut Cursor::new(pointer), kind, file.offset_size, file.length_size, pointer.len())? {
        SharedMessage::SharedInSohm { heap_id, .. } => from_shared_table(file, kind, &heap_id),
        SharedMessage::SharedInOhdr { address, .. } => unshared(&Header::read(file, address)?, kind),
    }
}

fn unshared(header: &Header, kind: u16) -> Result<Bytes> {
    let found = header.all(kind).find(|message| message.flags & SHARED == 0);
    found.map(|message| message.bytes.clone()).ok_or_else(|| damaged("a shared message is missing"))
}

pub fn from_shared_table(file: File, kind: u16, id: &[u8]) -> Result<Bytes> {
    let missing = || damaged("its table of shared messages is missing");
    let extension = Header::read(file, file.extension.ok_or_else(missing)?)?;
    // The crate's parser for this message expects padding that is not there.
    let table = unshared(&extension, kind::SHARED_TABLE)?;
    let mut table = Cursor::new(table.get(1..).unwrap_or_default());
    let (address, count) = (table.read_offset(file.offset_size)?, table.read_u8()?);
    // Each entry has the kinds that it serves at its start, and its heap at its end.
    let offset = usize::from(file.offset_size);
    let entry_len = 14 + 2 * offset;
    let entries = file.read(address.saturating_add(4), u64::from(count) * entry_len as u64)?;
    let serves = |entry: &&[u8]| u16::from_le_bytes([entry[2], entry[3]]) >> kind & 1 == 1;
    let entry = entries.chunks_exact(entry_len).find(serves).ok_or_else(missing)?;
    let heap = Cursor::new(&entry[entry_len - offset..]).read_offset(file.offset_size)?;
    Ok(Fractal::open(file, heap)?.get(id)?.into())
}
