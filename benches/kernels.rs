//! The copy kernels and the byte shuffle against `memcpy`: `cargo bench --bench kernels`.

// The kernels are private to the crate, so their sources are compiled in here.
#[allow(unused)]
#[path = "../src/block/mod.rs"]
mod block;
#[allow(unused)]
#[path = "../src/grid/mod.rs"]
mod grid;

use block::Layout;
use divan::counter::BytesCount;
use divan::{Bencher, black_box};
use grid::Region;

const ITEMS: [usize; 5] = [1, 2, 4, 8, 12];
/// A block of Blosc, which stays in the cache.
const IN_CACHE: usize = 256 << 10;
const IN_MEMORY: usize = 128 << 20;

fn main() {
    divan::main();
}

/// Times `kernel` between two buffers whose pages are already mapped.
fn between(bencher: Bencher, lens: [usize; 2], kernel: impl Fn(&[u8], &mut [u8])) {
    let (source, mut target) = (vec![1; lens[0]], vec![2; lens[1]]);
    let bytes = BytesCount::new(lens[0].min(lens[1]));
    bencher.counter(bytes).bench_local(|| kernel(black_box(&source), black_box(&mut target)));
}

/// Times the copy of a whole array from chunks of one shape to chunks of another.
fn rechunk(bencher: Bencher, shape: &[u64], chunks: [&[u64]; 2], item: usize) {
    let order: Vec<usize> = (0..shape.len()).collect();
    let [from, to] = chunks.map(|chunk| Layout::cells(&Region::whole(shape), chunk, &order, item));
    between(bencher, [from.len() as usize, to.len() as usize], |source, target| {
        block::copy(source, &from, target, &to)
    });
}

#[divan::bench(args = [IN_CACHE, IN_MEMORY], max_time = 1)]
fn memcpy(bencher: Bencher, len: usize) {
    between(bencher, [len; 2], |source, target| target.copy_from_slice(source));
}

#[divan::bench(args = ITEMS, max_time = 1)]
fn shuffle(bencher: Bencher, item: usize) {
    between(bencher, [IN_CACHE; 2], |source, target| block::shuffle::shuffle(source, target, item));
}

#[divan::bench(args = ITEMS, max_time = 1)]
fn unshuffle(bencher: Bencher, item: usize) {
    between(bencher, [IN_CACHE; 2], |source, target| block::shuffle::unshuffle(source, target, item));
}

/// The argument is the side of a target chunk, so rows are four times as many bytes.
#[divan::bench(args = [1, 10, 24, 120], max_time = 1)]
fn maps_to_series(bencher: Bencher, side: u64) {
    rechunk(bencher, &[31, 720, 1440], [&[1, 720, 1440], &[31, side, side]], 4);
}

#[divan::bench(max_time = 1)]
fn slabs_to_cubes(bencher: Bencher) {
    rechunk(bencher, &[128, 512, 1024], [&[32, 512, 1024], &[128, 128, 128]], 2);
}

#[divan::bench(args = [3, 4], max_time = 1)]
fn planar_to_interleaved(bencher: Bencher, colours: u64) {
    rechunk(bencher, &[4096, 4096, colours], [&[1024, 1024, 1], &[512, 512, colours]], 1);
}

#[divan::bench(args = ITEMS, max_time = 1)]
fn rows_to_columns(bencher: Bencher, item: usize) {
    let rows = (IN_MEMORY / 20_000 / item) as u64;
    rechunk(bencher, &[rows, 20_000], [&[1, 20_000], &[rows, 1]], item);
}
