//! Frames against c-blosc's own, and reading them in part.

use fastrand::Rng;

use super::config::Blosc;
use super::method::Method;
use super::sharing::SHARED_FROM;
use super::shuffle::Shuffle;
use crate::zarr::codec::chain::Chain;
use crate::zarr::codec::kinds::Codec;
use crate::zarr::codec::tests::{decode, encode};

fn chain(blosc: Blosc) -> Chain {
    Chain::new(vec![Codec::Blosc(blosc)])
}

/// Little-endian numbers whose low byte is noise and whose others change slowly.
fn field(len: usize, random: &mut Rng) -> Vec<u8> {
    (0u32..).flat_map(|i| ((i / 50) << 8 | random.u32(..256)).to_le_bytes()).take(len).collect()
}

fn any_case(random: &mut Rng) -> (Blosc, Vec<u8>) {
    let blosc = Blosc {
        method: random.choice(Method::ALL).unwrap(),
        level: random.u8(..=9),
        shuffle: random.choice([Shuffle::None, Shuffle::Bytes, Shuffle::Bits]).unwrap(),
        item_size: random.choice([1, 2, 3, 4, 4, 8, 16, 17, 200]).unwrap(),
        block_size: random.choice([0, 0, 1, 300, 5000]).unwrap(),
    };
    let longest = random.choice([300, 10_000, if blosc.level < 7 { 400_000 } else { 50_000 }]).unwrap();
    let len = random.usize(..longest) & if random.bool() { !127 } else { !0 };
    (blosc, field(len, random))
}

/// The linked c-blosc has BloscLZ alone, but cuts, shuffles and frames the same for every method.
fn c_encode(blosc: Blosc, chunk: &[u8], threads: i32) -> Vec<u8> {
    let mut frame = vec![0u8; chunk.len() + 16];
    // SAFETY: the lengths are those of the buffers, and the name ends in a zero.
    let len = unsafe {
        blosc_src::blosc_compress_ctx(
            blosc.level.into(),
            blosc.shuffle as i32,
            blosc.item_size,
            chunk.len(),
            chunk.as_ptr().cast(),
            frame.as_mut_ptr().cast(),
            frame.len(),
            c"blosclz".as_ptr(),
            blosc.block_size,
            threads,
        )
    };
    frame.truncate(len.try_into().unwrap());
    frame
}

#[test]
fn frames_pass_both_ways_between_us_and_c_blosc() {
    let mut random = Rng::with_seed(1);
    for _ in 0..400 {
        let (blosc, chunk) = any_case(&mut random);
        let blosc = Blosc { method: Method::BloscLz, ..blosc };
        let (ours, theirs) = (encode(&chain(blosc), &chunk), c_encode(blosc, &chunk, 1));
        assert!(decode(&chain(blosc), &theirs, chunk.len()).as_ref() == Ok(&chunk), "{blosc:?}");
        assert_eq!(ours[3..12], theirs[3..12], "{blosc:?}");
        assert!(ours.len() <= theirs.len(), "{blosc:?}");

        let mut back = vec![0u8; chunk.len()];
        // SAFETY: the frame is as long as its header says, and the length is that of the buffer.
        let len =
            unsafe { blosc_src::blosc_decompress_ctx(ours.as_ptr().cast(), back.as_mut_ptr().cast(), back.len(), 1) };
        assert!(len as usize == chunk.len() && back == chunk, "{blosc:?}");
    }
}

#[test]
fn any_range_decodes_from_the_frame_and_from_its_blocks_alone() {
    let mut random = Rng::with_seed(2);
    for case in 0..400 {
        let (blosc, chunk) = any_case(&mut random);
        let (chain, len) = (chain(blosc), chunk.len() as u64);
        let frame = if case % 4 == 0 { c_encode(blosc, &chunk, 3) } else { encode(&chain, &chunk) };
        assert!(decode(&chain, &frame, chunk.len()).as_ref() == Ok(&chunk), "{blosc:?}");

        let start = random.u64(..=len);
        let range = start..random.u64(start..=len);
        let expected = &chunk[range.start as usize..range.end as usize];
        let mut part = vec![7; expected.len()];
        chain.decode_range(&frame, len, range.clone(), &mut part, &mut []).unwrap();
        assert!(part == expected, "{blosc:?} {range:?}");

        part.fill(7);
        let head = &frame[..frame.len().min(blosc.head_len(len) as usize)];
        let table = blosc.block_table(head, len).unwrap().unwrap();
        let stored = table.stored_range(range.clone());
        table.decode(&frame[stored.start as usize..stored.end as usize], range.clone(), &mut part).unwrap();
        assert!(part == expected, "{blosc:?} {range:?}");
    }
}

#[test]
fn a_pool_writes_the_same_frame_as_one_thread() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let chunk = field(SHARED_FROM + 12_345, &mut Rng::with_seed(3));
    for method in [Method::Lz4, Method::Zstd] {
        let chain = chain(Blosc::new(method, 1, Shuffle::Bytes).with_item_size(4));
        let frame = pool.install(|| encode(&chain, &chunk));
        assert!(frame == encode(&chain, &chunk) && frame.len() < chunk.len() / 2);
        assert!(pool.install(|| decode(&chain, &frame, chunk.len())).unwrap() == chunk);
    }
}

#[test]
fn blocks_beyond_the_workspace_are_refused() {
    let usual = Blosc::new(Method::Zstd, 1, Shuffle::Bytes).with_item_size(4);
    let (large, chunk) = (Blosc { block_size: 8 << 20, ..usual }, vec![1; 8 << 20]);
    let frame = encode(&chain(large), &chunk);
    assert!(decode(&chain(large), &frame, chunk.len()).unwrap() == chunk);
    assert!(decode(&chain(usual), &frame, chunk.len()).unwrap_err().contains("'blocksize'"));
}

#[test]
fn no_frame_panics_when_read_in_part() {
    let chunk: Vec<u8> = (0..1024u32).flat_map(|i| (i / 100).to_le_bytes()).collect();
    for (method, shuffle) in Method::ALL.into_iter().zip([Shuffle::Bytes, Shuffle::Bits].into_iter().cycle()) {
        let blosc = Blosc { block_size: 480, ..Blosc::new(method, 5, shuffle).with_item_size(4) };
        let (chain, mut part) = (chain(blosc), [0; 2000]);
        crate::testing::fuzz(&[&encode(&chain, &chunk)], |frame| {
            if let Ok(Some(table)) = blosc.block_table(frame, 4096) {
                let stored = table.stored_range(500..2500);
                let stored = frame.get(stored.start as usize..stored.end as usize).unwrap_or_default();
                table.decode(stored, 500..2500, &mut part).ok();
            }
            chain.decode_range(frame, 4096, 500..2500, &mut part, &mut []).is_ok()
        });
    }
}
