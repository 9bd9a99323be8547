//! The stated workspaces against what the codecs really take from Rust's allocator. `zstd.rs` checks its C contexts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;

use super::chain::Chain;
use super::kinds::Codec;
use super::tests::fixtures;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HEAP: Cell<(i64, i64)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: i64) {
    let (held, peak) = HEAP.get();
    HEAP.set((held + change, peak.max(held + change)));
}

// SAFETY: every call goes on to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as i64 - layout.size() as i64);
        // SAFETY: the caller's promises are the same.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `work` on a new thread, which has kept nothing yet. Returns its result and its peak.
fn with_peak<T: Send>(work: impl FnOnce() -> T + Send) -> (T, u64) {
    let measured = || {
        HEAP.set((0, 0));
        (work(), HEAP.get().1 as u64)
    };
    std::thread::scope(|scope| scope.spawn(measured).join().unwrap())
}

#[test]
fn no_codec_takes_more_than_it_states() {
    let mut random = fastrand::Rng::with_seed(4);
    let chunk: Vec<u8> = (0..300_000u32).flat_map(|i| (i / 9 * 5 + random.u32(..40)).to_le_bytes()).collect();
    let mut cases: Vec<_> = fixtures().map(|fixture| (fixture.codec, fixture.config)).collect();
    for config in [
        json!({"id": "bz2", "level": 9}),
        json!({"id": "gzip", "level": 9}),
        json!({"id": "blosc", "cname": "snappy"}),
        json!({"id": "pcodec", "level": 12}),
        json!({"id": "pcodec", "delta_spec": "try_lookback"}),
    ] {
        let codec = Codec::parse(config["id"].as_str().unwrap(), config.as_object().unwrap(), "<i8");
        cases.push((codec.unwrap().unwrap(), config));
    }
    for (codec, config) in cases.into_iter().filter(|(codec, _)| codec.is_compressor() || codec.is_checksum()) {
        let longest = if matches!(codec, Codec::Lzma(_) | Codec::Bz2 { .. }) { 140_000 } else { chunk.len() };
        let chain = Chain::new(vec![codec]);
        for chunk in [&chunk[..if chain.codecs()[0].is_checksum() { 4001 } else { 4000 }], &chunk[..longest]] {
            let len = chunk.len() as u64;
            let (mut encoded, mut decoded) = (vec![0; chain.max_encoded(len) as usize], vec![0; chunk.len()]);
            let (stored, peak) = with_peak(|| chain.encode(chunk, &mut encoded, &mut []).unwrap());
            assert!(peak <= chain.encode_workspace(len), "{config} took {peak} bytes to encode {len}");
            let ((), peak) = with_peak(|| chain.decode(&encoded[..stored], &mut decoded, &mut []).unwrap());
            assert!(peak <= chain.decode_workspace(len), "{config} took {peak} bytes to decode {len}");
        }
    }
}
