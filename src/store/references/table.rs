//! References held compactly, under a cap on their memory.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexSet;

use crate::json::excerpt;
use crate::key;
use crate::store::entry::Children;
use crate::units::Size;

#[derive(Debug, PartialEq)]
pub enum Reference<'a> {
    Absent,
    Inline(&'a [u8]),
    /// Without a range, the whole object.
    Stored {
        url: Cow<'a, str>,
        range: Option<Range<u64>>,
    },
}

/// A stretch of [`Table::text`].
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
struct Text {
    at: u64,
    len: u32,
}

struct Slot {
    /// The folder of the URL, or [`ABSENT`] or [`INLINE`].
    folder: u32,
    /// The rest of the URL, or the inline bytes.
    text: Text,
    range: Range<u64>,
}

const ABSENT: u32 = u32::MAX;
const INLINE: u32 = u32::MAX - 1;
const WHOLE: Range<u64> = 0..u64::MAX;
const FOLDER_BYTES: usize = 80;

/// References by number.
pub struct Table {
    slots: Vec<Slot>,
    folders: IndexSet<Box<str>>,
    text: Vec<u8>,
    held: u64,
    cap: u64,
}

pub fn over_cap(cap: u64) -> String {
    format!("these references take more than the {} allowed for them; raise --max-mem", Size(cap))
}

impl Table {
    pub fn new(cap: u64) -> Self {
        Self { slots: Vec::new(), folders: IndexSet::new(), text: Vec::new(), held: 0, cap }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn resident_bytes(&self) -> u64 {
        self.held
    }

    /// Counts memory against the cap.
    pub fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.held += bytes as u64;
        if self.held > self.cap || self.slots.len() >= INLINE as usize { Err(over_cap(self.cap)) } else { Ok(()) }
    }

    fn store(&mut self, bytes: &[u8]) -> Result<Text, String> {
        self.charge(bytes.len())?;
        let len = u32::try_from(bytes.len()).map_err(|_| "a reference holds over 4 GiB")?;
        self.text.extend_from_slice(bytes);
        Ok(Text { at: (self.text.len() - bytes.len()) as u64, len })
    }

    fn text(&self, text: Text) -> &[u8] {
        &self.text[text.at as usize..][..text.len as usize]
    }

    /// Inline bytes that start with `base64:` are decoded.
    pub fn push(&mut self, reference: Reference<'_>) -> Result<(), String> {
        self.charge(size_of::<Slot>())?;
        let (folder, text, range) = match reference {
            Reference::Absent => (ABSENT, Text::default(), WHOLE),
            Reference::Inline(bytes) => match bytes.strip_prefix(b"base64:").map(|text| BASE64_STANDARD.decode(text)) {
                Some(decoded) => (INLINE, self.store(&decoded.map_err(|_| "its inline data is not base64")?)?, WHOLE),
                None => (INLINE, self.store(bytes)?, WHOLE),
            },
            Reference::Stored { url, range } => {
                let (folder, name) = url.split_at(url.rfind('/').map_or(0, |at| at + 1));
                let number = match self.folders.get_index_of(folder) {
                    Some(number) => number,
                    None => {
                        self.charge(folder.len() + FOLDER_BYTES).map(|()| self.folders.insert_full(folder.into()).0)?
                    }
                };
                let repeated =
                    self.slots.last().map(|last| last.text).filter(|&last| self.text(last) == name.as_bytes());
                (number as u32, repeated.map_or_else(|| self.store(name.as_bytes()), Ok)?, range.unwrap_or(WHOLE))
            }
        };
        self.slots.push(Slot { folder, text, range });
        Ok(())
    }

    pub fn get(&self, number: usize) -> Reference<'_> {
        match self.slots.get(number) {
            None | Some(Slot { folder: ABSENT, .. }) => Reference::Absent,
            Some(Slot { folder: INLINE, text, .. }) => Reference::Inline(self.text(*text)),
            Some(Slot { folder, text, range }) => Reference::Stored {
                url: [&*self.folders[*folder as usize], &String::from_utf8_lossy(self.text(*text))].concat().into(),
                range: Some(range.clone()).filter(|range| *range != WHOLE),
            },
        }
    }

    pub fn urls(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.len()).filter_map(|number| match self.get(number) {
            Reference::Stored { url, .. } => Some(url),
            _ => None,
        })
    }

    pub fn shrink(&mut self) {
        self.slots.shrink_to_fit();
        self.text.shrink_to_fit();
    }
}

/// The bytes that an offset and a length name.
pub fn byte_range(offset: i128, length: i128) -> Result<Range<u64>, String> {
    let number = |number: i128| u64::try_from(number).ok().filter(|&number| number < 1 << 62);
    let range = number(offset).zip(number(length)).map(|(offset, length)| offset..offset + length);
    range.ok_or_else(|| format!("{length} bytes at offset {offset} lie in no file"))
}

/// References by key. It answers once it has been [sorted](Self::sort).
pub struct Keyed {
    pub table: Table,
    keys: Vec<(Text, u32)>,
}

impl Keyed {
    pub fn new(cap: u64) -> Self {
        Self { table: Table::new(cap), keys: Vec::new() }
    }

    pub fn resident_bytes(&self) -> u64 {
        self.table.resident_bytes()
    }

    pub fn insert(&mut self, key: &str, reference: Reference<'_>) -> Result<(), String> {
        if !key::stays_inside(key) {
            return Err(format!("the key '{}' leads outside the dataset", excerpt(key)));
        }
        if reference != Reference::Absent {
            self.table.charge(size_of::<(Text, u32)>())?;
            self.keys.push((self.table.store(key.as_bytes())?, self.table.len() as u32));
            self.table.push(reference)?;
        }
        Ok(())
    }

    /// Of two references with one key, the later one counts.
    pub fn sort(&mut self) {
        let table = &mut self.table;
        self.keys.sort_unstable_by(|a, b| table.text(a.0).cmp(table.text(b.0)).then(b.1.cmp(&a.1)));
        self.keys.dedup_by(|a, b| table.text(a.0) == table.text(b.0));
        self.keys.shrink_to_fit();
        table.shrink();
    }

    /// The keys from `start` on.
    fn from(&self, start: &str) -> impl Iterator<Item = (&str, Reference<'_>)> + use<'_> {
        let first = self.keys.partition_point(|(key, _)| self.table.text(*key) < start.as_bytes());
        let entry =
            |&(key, slot)| (str::from_utf8(self.table.text(key)).unwrap_or_default(), self.table.get(slot as usize));
        self.keys[first..].iter().map(entry)
    }

    pub fn get(&self, key: &str) -> Option<Reference<'_>> {
        self.from(key).next().filter(|(found, _)| *found == key).map(|(_, reference)| reference)
    }

    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&str, Reference<'_>)> {
        let prefix = key::prefix(folder);
        self.from(&prefix).take_while(move |(key, _)| key.starts_with(&prefix))
    }

    /// Takes time in proportion to the names found, however many keys lie below them.
    pub fn children(&self, folder: &str) -> Children {
        let (prefix, mut children) = (key::prefix(folder), Children::default());
        let mut start = prefix.clone();
        while let Some(rest) = self.from(&start).next().and_then(|(key, _)| key.strip_prefix(&prefix)) {
            // '0' follows '/', and no key holds a NUL.
            let (names, name, successor) = match rest.split_once('/') {
                Some((name, _)) => (&mut children.folders, name, '0'),
                None => (&mut children.files, rest, '\0'),
            };
            names.push(name.to_owned());
            start = format!("{prefix}{name}{successor}");
        }
        children
    }
}
