//! A zip's central directory, read a window at a time into a table that is small enough to count against the cap.

use bytes::{Buf, Bytes};

use crate::error::{Error, Result};
use crate::key;
use crate::store::handle::Store;
use crate::store::span::Part;
use crate::units::{KIB, Size};

const WINDOW: u64 = 512 * KIB;
const END_LEN: usize = 22;
const ZIP64_END_LEN: usize = 56;
const LOCATOR_LEN: usize = 20;
const ENTRY_LEN: usize = 46;
pub const LOCAL_HEADER_LEN: u64 = 30;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    name_start: u32,
    name_len: u16,
    pub deflated: bool,
    /// Whether the local header is known to hold the name alone, so that it need not be read.
    pub bare_name_len: Option<u16>,
    pub crc: u32,
    pub header: u64,
    pub stored_size: u64,
    pub size: u64,
}

/// The members, sorted by name.
#[derive(Default)]
pub struct Directory {
    names: String,
    records: Vec<Record>,
}

/// Where the central directory is.
#[derive(Debug, PartialEq)]
struct Extent {
    start: u64,
    len: u64,
    entries: u64,
    /// The bytes before the archive proper, which its offsets do not count.
    shift: u64,
}

impl Directory {
    /// Reads the directory of the zip that is `store`'s root.
    pub async fn read(store: &Store, size: u64, memory: u64) -> Result<Self> {
        let faulty = |problem: String| Error::metadata(store.url(""), problem);
        let read = async |start: u64, end: u64| {
            store.get_part("", Part::Range(start..end)).await?.ok_or_else(|| faulty("it has disappeared".into()))
        };
        let tail_start = size.saturating_sub((u16::MAX as usize + END_LEN + LOCATOR_LEN + ZIP64_END_LEN) as u64);
        let extent = find_extent(&read(tail_start, size).await?, tail_start).map_err(faulty)?;
        let entries = extent.entries.min(extent.len / ENTRY_LEN as u64);
        let mut directory = Self::default();
        let too_large = || {
            let problem = format!("the index of its {} members needs over {}", extent.entries, Size(memory));
            faulty(format!("{problem}; raise --max-mem, or unpack it"))
        };
        if entries.saturating_mul(size_of::<Record>() as u64) > memory {
            return Err(too_large());
        }
        directory.records.reserve_exact(entries as usize);
        let (mut at, end) = (extent.start, extent.start + extent.len);
        while at < end {
            let used = directory.add_entries(read(at, end.min(at + WINDOW)).await?, &extent).map_err(faulty)?;
            if directory.resident_bytes() > memory.min(u32::MAX.into()) / 8 * 7 {
                return Err(too_large());
            }
            at += used;
        }
        directory.finish(extent.start);
        Ok(directory)
    }

    /// Takes the entries that lie wholly in `window`, and gives their length.
    fn add_entries(&mut self, mut window: Bytes, extent: &Extent) -> Result<u64, String> {
        let len = window.len();
        while let Some(entry_len) = entry_len(&window).filter(|&entry_len| entry_len <= window.len()) {
            self.add(&window.split_to(entry_len), extent)?;
        }
        if window.len() == len { Err(DAMAGED.into()) } else { Ok((len - window.len()) as u64) }
    }

    fn add(&mut self, entry: &[u8], extent: &Extent) -> Result<(), String> {
        let (u16_at, u32_at) = (|at| (&entry[at..]).get_u16_le(), |at| (&entry[at..]).get_u32_le());
        let (raw_name, rest) = entry[ENTRY_LEN..].split_at(u16_at(28).into());
        // Windows tools have written backslashes, and `zip -r x.zip .` a leading dot.
        let name = String::from_utf8_lossy(raw_name).replace('\\', "/");
        let name = name.trim_start_matches("./");
        if name.is_empty() || name.ends_with('/') || name.starts_with("__MACOSX/") {
            return Ok(());
        }
        let refused = |problem: &str| Err(format!("its member {name:?} {problem}"));
        if !key::stays_inside(name) {
            return refused("has a name that leads outside the archive");
        }
        if u16_at(8) & 1 != 0 {
            return refused("is encrypted; unpack the archive first");
        }
        let deflated = match u16_at(10) {
            0 => false,
            8 => true,
            method => return refused(&format!("is packed by method {method}, not deflate; unpack the archive first")),
        };
        let mut wide = extra_field(&rest[..u16_at(30).into()], 1);
        let mut widened = |at| match u32_at(at) {
            u32::MAX => wide.try_get_u64_le().map_err(|_| DAMAGED),
            narrow => Ok(u64::from(narrow)),
        };
        let (size, stored_size, header) = (widened(24)?, widened(20)?, widened(42)?.saturating_add(extent.shift));
        if header.saturating_add(LOCAL_HEADER_LEN).saturating_add(stored_size) > extent.start
            || (!deflated && size != stored_size)
        {
            return refused("is damaged");
        }
        self.records.push(Record {
            name_start: self.names.len() as u32,
            name_len: name.len().try_into().map_err(|_| DAMAGED)?,
            deflated,
            bare_name_len: Some(u16_at(28)),
            crc: u32_at(16),
            header,
            stored_size,
            size,
        });
        if self.names.capacity() - self.names.len() < name.len() {
            self.names.reserve_exact(name.len() + self.names.len() / 8 + 4096);
        }
        self.names.push_str(name);
        Ok(())
    }

    fn finish(&mut self, data_end: u64) {
        self.records.sort_unstable_by_key(|record| std::cmp::Reverse(record.header));
        let mut next = data_end;
        for record in &mut self.records {
            let room = next.checked_sub(record.header + LOCAL_HEADER_LEN + record.stored_size);
            record.bare_name_len = record.bare_name_len.filter(|&len| room == Some(len.into()));
            next = record.header;
        }
        // zarr-python writes a document again each time that it changes. The last one counts.
        let name = |record: &Record| name(&self.names, record);
        self.records.sort_unstable_by(|a, b| name(a).cmp(name(b)).then(b.name_start.cmp(&a.name_start)));
        self.records.dedup_by(|a, b| name(a) == name(b));
    }

    pub fn find(&self, wanted: &str) -> Option<Record> {
        self.starting_with(wanted).next().filter(|(name, _)| *name == wanted).map(|(_, record)| record)
    }

    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, Record)> {
        let first = self.records.partition_point(|record| name(&self.names, record) < prefix);
        let members = self.records[first..].iter().map(|record| (name(&self.names, record), *record));
        members.take_while(move |(name, _)| name.starts_with(prefix))
    }

    pub fn resident_bytes(&self) -> u64 {
        (self.names.capacity() + self.records.capacity() * size_of::<Record>()) as u64
    }
}

const DAMAGED: &str = "its zip directory is damaged";

fn name<'a>(names: &'a str, record: &Record) -> &'a str {
    &names[record.name_start as usize..][..record.name_len.into()]
}

fn entry_len(bytes: &[u8]) -> Option<usize> {
    let mut lens = bytes.get(..ENTRY_LEN).filter(|entry| entry.starts_with(b"PK\x01\x02"))?.get(28..)?;
    Some(ENTRY_LEN + (0..3).map(|_| usize::from(lens.get_u16_le())).sum::<usize>())
}

fn extra_field(mut fields: &[u8], wanted: u16) -> &[u8] {
    while let (Ok(id), Ok(len)) = (fields.try_get_u16_le(), fields.try_get_u16_le()) {
        let Some((field, rest)) = fields.split_at_checked(len.into()) else { break };
        if id == wanted {
            return field;
        }
        fields = rest;
    }
    &[]
}

/// Reads the end records in the `tail` of a zip, which starts at offset `tail_start`.
fn find_extent(tail: &[u8], tail_start: u64) -> Result<Extent, String> {
    let found = tail.windows(END_LEN).rposition(|record| record.starts_with(b"PK\x05\x06"));
    let mut at = found.ok_or("it is not a zip, or it is cut short; a ZipStore is complete only once it is closed")?;
    let mut end = &tail[at + 4..];
    let (disk, _, _, entries) = (end.get_u16_le(), end.get_u16_le(), end.get_u16_le(), end.get_u16_le());
    let (mut entries, mut len, mut offset) = (entries.into(), end.get_u32_le().into(), u64::from(end.get_u32_le()));
    if tail[at.saturating_sub(LOCATOR_LEN)..].starts_with(b"PK\x06\x07") {
        at = at
            .checked_sub(LOCATOR_LEN + ZIP64_END_LEN)
            .filter(|&at| tail[at..].starts_with(b"PK\x06\x06"))
            .ok_or(DAMAGED)?;
        let mut end = &tail[at + 32..];
        (entries, len, offset) = (end.get_u64_le(), end.get_u64_le(), end.get_u64_le());
    } else if disk != 0 {
        return Err("it is one volume of a split zip; join or unpack it first".into());
    }
    let start = (tail_start + at as u64).checked_sub(len).ok_or(DAMAGED)?;
    Ok(Extent { start, len, entries, shift: start.checked_sub(offset).ok_or(DAMAGED)? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::zip::tests::archive;

    fn parse(zip: &[u8]) -> Result<Directory, String> {
        let extent = find_extent(zip, 0)?;
        let mut directory = Directory::default();
        directory.add_entries(Bytes::copy_from_slice(&zip[extent.start as usize..][..extent.len as usize]), &extent)?;
        directory.finish(extent.start);
        Ok(directory)
    }

    #[test]
    fn damage_is_an_error_and_never_a_panic() {
        let members: [(&str, &[u8]); 2] = [(".zarray", b"{}"), ("é/0", b"abc")];
        let zips = [archive(&members, false, false), archive(&members, true, true)];
        crate::testing::fuzz(&[&zips[0], &zips[1]], |zip| parse(zip).is_ok_and(|found| found.find("é/0").is_some()));
    }
}
