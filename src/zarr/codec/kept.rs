//! What a thread keeps from one chunk to the next, to spare allocations and page faults.
//!
//! Large things are let go at once: the work that needs them dwarfs making them again, and they would weigh on the
//! arrays that come later.

use std::cell::Cell;

use zstd_safe::{CCtx, DCtx};

use super::output::{Failure, Written};

const LARGEST_BUFFER: usize = 2 << 20;
const LARGEST_ENCODER: usize = 8 << 20;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static ZSTD_ENCODER: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
    static ZSTD_DECODER: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

/// Room for a buffer to start on a cache line.
pub const BUFFER_SLACK: usize = 64;

/// Lends `len` bytes that hold anything.
pub fn with_buffer<T>(len: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    let mut buffer = BUFFER.take();
    if buffer.len() < len + BUFFER_SLACK {
        drop(buffer);
        buffer = vec![0; len + BUFFER_SLACK];
    }
    let start = buffer.as_ptr().addr().wrapping_neg() % BUFFER_SLACK;
    let result = work(&mut buffer[start..][..len]);
    if len <= LARGEST_BUFFER {
        BUFFER.set(buffer);
    }
    result
}

pub fn with_zstd_encoder(work: impl FnOnce(&mut CCtx<'static>) -> Written) -> Written {
    let mut encoder = ZSTD_ENCODER.take().or_else(CCtx::try_create).ok_or_else(out_of_memory)?;
    let result = work(&mut encoder);
    if encoder.sizeof() <= LARGEST_ENCODER {
        ZSTD_ENCODER.set(Some(encoder));
    }
    result
}

pub fn with_zstd_decoder(work: impl FnOnce(&mut DCtx<'static>) -> Written) -> Written {
    let mut decoder = ZSTD_DECODER.take().or_else(DCtx::try_create).ok_or_else(out_of_memory)?;
    let result = work(&mut decoder);
    ZSTD_DECODER.set(Some(decoder));
    result
}

/// Makes way for a codec that takes megabytes of its own, so that one array's workspace never adds to another's.
pub fn release() {
    drop((BUFFER.take(), ZSTD_ENCODER.take()));
}

fn out_of_memory() -> Failure {
    Failure::invalid("the system refused memory for zstd")
}
