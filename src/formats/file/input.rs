//! The bytes of a file that is being scanned, with a cache of small blocks and a limit on what a scan may take.
//!
//! A file is not trusted. Whatever a parser reads is charged to the scan's memory, so a count or a length that is
//! absurd ends the scan before it is allocated, and all reads together are limited, so a loop ends too.

use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use indexmap::IndexMap;

use super::fault::{Fault, Result, damaged};
use crate::budget::lock;
use crate::units::{KIB, MIB};

/// Small, because a file that was written a step at a time has its metadata all over it.
const BLOCK: u64 = 64 * KIB;
const BLOCKS: usize = 16;
pub const CACHE_BYTES: u64 = BLOCK * (BLOCKS as u64 + 1);
/// Parsed structures take up to this many times the bytes that they are stored in.
const PARSED_COPIES: u64 = 16;
/// A sound file is scanned in reads of far less than this many times its size, plus [`LEAST_READING`].
const MAX_PASSES: u64 = 64;
const LEAST_READING: u64 = 64 * MIB;

pub type Fetch = Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

pub struct Input {
    pub size: u64,
    fetch: Fetch,
    memory: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The one that was used last comes last.
    blocks: IndexMap<u64, Bytes>,
    /// Memory that is held to the end of the scan, and to the end of the current step.
    kept: u64,
    passing: u64,
    read: u64,
    /// What ended the scan, however a parser passes it on.
    fatal: Option<Fault>,
}

impl Input {
    pub fn new(fetch: Fetch, size: u64, memory: u64) -> Self {
        Self { size, fetch, memory, state: Mutex::default() }
    }

    /// Bytes that are about to be parsed.
    pub fn read(&self, start: u64, len: u64) -> Result<Bytes> {
        self.read_as(start, len, PARSED_COPIES)
    }

    /// Bytes that take `copies` times their length until the end of the step.
    pub fn read_as(&self, start: u64, len: u64, copies: u64) -> Result<Bytes> {
        let end = start.checked_add(len).filter(|&end| end <= self.size);
        let end = end.ok_or_else(|| damaged(format!("it points at {len} bytes from {start} on, past its end")))?;
        self.borrow(len.saturating_mul(copies))?;
        let mut state = lock(&self.state);
        state.read += len;
        let bytes = match state.read > self.size.saturating_mul(MAX_PASSES).saturating_add(LEAST_READING) {
            true => Err(damaged("its structures lead round in a circle")),
            false if len > BLOCK => (self.fetch)(start..end),
            false => self.through_blocks(&mut state.blocks, start..end),
        };
        bytes.inspect_err(|fault| state.fatal = Some(fault.clone()))
    }

    fn through_blocks(&self, blocks: &mut IndexMap<u64, Bytes>, range: Range<u64>) -> Result<Bytes> {
        // A copy, since a slice would keep its whole block alive.
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for start in (range.start - range.start % BLOCK..range.end).step_by(BLOCK as usize) {
            let fetch = || (self.fetch)(start..self.size.min(start + BLOCK));
            let block = blocks.shift_remove(&start).map_or_else(fetch, Ok)?;
            let (from, to) = (range.start.saturating_sub(start), (range.end - start).min(BLOCK));
            bytes.extend_from_slice(&block[from as usize..to as usize]);
            blocks.insert(start, block);
            if blocks.len() > BLOCKS {
                blocks.shift_remove_index(0);
            }
        }
        Ok(bytes.into())
    }

    /// Charges memory that stays until the end of the scan.
    pub fn keep(&self, bytes: u64) -> Result<()> {
        self.charge(|state| state.kept = state.kept.saturating_add(bytes))
    }

    /// Charges memory that stays until the end of the step.
    pub fn borrow(&self, bytes: u64) -> Result<()> {
        self.charge(|state| state.passing = state.passing.saturating_add(bytes))
    }

    fn charge(&self, add: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = lock(&self.state);
        add(&mut state);
        if state.kept.saturating_add(state.passing) > self.memory {
            state.fatal.get_or_insert(Fault::Memory(self.memory));
        }
        state.fatal.clone().map_or(Ok(()), Err)
    }

    /// Runs `work`, after which nothing that it read is held, unless it was [kept](Self::keep).
    pub fn step<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = lock(&self.state).passing;
        let outcome = work();
        let mut state = lock(&self.state);
        state.passing = before;
        state.fatal.clone().map_or(outcome, Err)
    }

    /// A [step](Self::step) whose own fault need not end the scan.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.step(|| Ok(work()))
    }
}
