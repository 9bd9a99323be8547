//! One request for bytes, and the memory that they land in.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::budget::{Buffer, lock};
use crate::error::Result;
use crate::units::{KIB, Size};

/// Reading this much that nobody wants is cheaper than another request.
pub const MAX_GAP: u64 = 64 * KIB;

/// Which bytes of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    /// All of them. More than `limit` is an error.
    Whole { limit: u64 },
    /// Exactly these.
    Range(Range<u64>),
    /// The first so many, or all of a shorter object.
    First(u64),
    /// The last so many, or all of a shorter object.
    Last(u64),
}

impl Part {
    /// The most bytes that it can come to.
    pub fn room(&self) -> u64 {
        match self {
            Self::Whole { limit: len } | Self::First(len) | Self::Last(len) => *len,
            Self::Range(range) => range.end.saturating_sub(range.start),
        }
    }

    /// Its place in an object of `size` bytes, or what is wrong with the object.
    pub(super) fn within(&self, size: u64) -> Result<Range<u64>, String> {
        match self {
            Self::Whole { limit } if size > *limit => {
                Err(format!("it holds {size} bytes, and at most {limit} ({}) were expected", Size(*limit)))
            }
            Self::Whole { .. } => Ok(0..size),
            Self::Range(Range { start, end }) if *end > size || start > end => {
                Err(format!("it is cut short: it holds {size} bytes, and bytes {start} to {end} are needed"))
            }
            Self::Range(range) => Ok(range.clone()),
            Self::First(len) => Ok(0..size.min(*len)),
            Self::Last(len) => Ok(size.saturating_sub(*len)..size),
        }
    }
}

/// One request, and the offset in the sink where its bytes go.
#[derive(Debug, Clone)]
pub struct Span {
    pub path: String,
    pub part: Part,
    pub at: u64,
}

/// The memory that the requests of one read share.
#[derive(Clone)]
pub struct Sink(Arc<Mutex<Memory>>);

enum Memory {
    Pooled(Buffer),
    Growing(Vec<u8>),
}

impl Sink {
    pub fn pooled(buffer: Buffer) -> Self {
        Self(Arc::new(Mutex::new(Memory::Pooled(buffer))))
    }

    /// On the heap.
    pub fn growing() -> Self {
        Self(Arc::new(Mutex::new(Memory::Growing(Vec::new()))))
    }

    /// Lends `len` bytes from offset `at`, which lie within the room of a span.
    pub fn fill<T>(&self, at: u64, len: u64, write: impl FnOnce(&mut [u8]) -> T) -> T {
        let range = at as usize..(at + len) as usize;
        match &mut *lock(&self.0) {
            Memory::Pooled(buffer) => write(&mut buffer[range]),
            Memory::Growing(bytes) => {
                if bytes.len() < range.end {
                    bytes.resize(range.end, 0);
                }
                write(&mut bytes[range])
            }
        }
    }

    pub fn write(&self, at: u64, bytes: &[u8]) {
        self.fill(at, bytes.len() as u64, |room| room.copy_from_slice(bytes));
    }

    pub(super) fn freeze(self) -> Bytes {
        match std::mem::replace(&mut *lock(&self.0), Memory::Growing(Vec::new())) {
            Memory::Pooled(buffer) => buffer.freeze(),
            Memory::Growing(mut bytes) => {
                bytes.shrink_to_fit();
                bytes.into()
            }
        }
    }
}
