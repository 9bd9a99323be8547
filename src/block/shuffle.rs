//! The byte shuffle of Blosc and HDF5: all first bytes of the items, then all second bytes, and so on.
//!
//! x86-64 has a kernel for AVX2. Elsewhere the loops are shaped for the compiler to vectorise.

/// `target` must be as long as `source`. Bytes after the last whole item stay where they are.
pub fn shuffle(source: &[u8], target: &mut [u8], item: usize) {
    any_item::<true>(source, target, item);
}

/// The inverse of [`shuffle`].
pub fn unshuffle(source: &[u8], target: &mut [u8], item: usize) {
    any_item::<false>(source, target, item);
}

fn any_item<const FORWARD: bool>(source: &[u8], target: &mut [u8], item: usize) {
    let count = source.len() / item;
    let (source, rest) = source.split_at(count * item);
    let (target, target_rest) = target.split_at_mut(count * item);
    target_rest.copy_from_slice(rest);
    match item {
        _ if count == 0 => {}
        1 => target.copy_from_slice(source),
        2 => fixed::<2, FORWARD>(source, target),
        4 => fixed::<4, FORWARD>(source, target),
        8 => fixed::<8, FORWARD>(source, target),
        16 => fixed::<16, FORWARD>(source, target),
        _ if FORWARD => {
            for (byte, plane) in target.chunks_exact_mut(count).enumerate() {
                plane.iter_mut().zip(source.chunks_exact(item)).for_each(|(to, from)| *to = from[byte]);
            }
        }
        _ => {
            for (byte, plane) in source.chunks_exact(count).enumerate() {
                target.chunks_exact_mut(item).zip(plane).for_each(|(to, from)| to[byte] = *from);
            }
        }
    }
}

fn fixed<const N: usize, const FORWARD: bool>(source: &[u8], target: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if source.len() >= N * avx2::ITEMS && std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, as checked just above.
        return unsafe { avx2::run::<N, FORWARD>(source, target) };
    }
    if FORWARD { split::<N>(source, target) } else { merge::<N>(source, target) }
}

fn split<const N: usize>(source: &[u8], target: &mut [u8]) {
    let items = source.as_chunks::<N>().0;
    let mut planes = target.chunks_exact_mut(items.len());
    let planes: [&mut [u8]; N] = std::array::from_fn(|_| planes.next().unwrap_or_default());
    assert!(planes.iter().all(|plane| plane.len() == items.len()));
    for (i, item) in items.iter().enumerate() {
        for byte in 0..N {
            planes[byte][i] = item[byte];
        }
    }
}

fn merge<const N: usize>(source: &[u8], target: &mut [u8]) {
    let items = target.as_chunks_mut::<N>().0;
    let count = items.len();
    let planes: [&[u8]; N] = std::array::from_fn(|byte| &source[byte * count..][..count]);
    for (i, item) in items.iter_mut().enumerate() {
        *item = std::array::from_fn(|byte| planes[byte][i]);
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// Items in one step: sixteen in each half of the vectors.
    pub const ITEMS: usize = 32;

    /// Interleaving the first half of `N` 16-byte vectors with the second rotates the bits of every byte's position by
    /// one. So four rounds move the item's number from the high bits to the low, and log2 `N` rounds move it back.
    #[target_feature(enable = "avx2")]
    pub fn run<const N: usize, const FORWARD: bool>(source: &[u8], target: &mut [u8]) {
        let count = source.len() / N;
        assert!(count >= ITEMS && target.len() == source.len());
        let (from, to) = (source.as_ptr(), target.as_mut_ptr());
        for step in 0..count.div_ceil(ITEMS) {
            // The last step may overlap the one before it.
            let first = (step * ITEMS).min(count - ITEMS);
            let (packed, planar) = (|i| first * N + 16 * i, |i| i * count + first);
            let mut vectors = [_mm256_setzero_si256(); N];
            for (i, vector) in vectors.iter_mut().enumerate() {
                // SAFETY: `first + ITEMS <= count` and `i < N`, so the 32 bytes at `planar(i)`, and the 16 at each of
                // `packed(i)` and `packed(N + i)`, end within `N * count`. No load needs alignment.
                *vector = unsafe {
                    if FORWARD {
                        _mm256_loadu2_m128i(from.add(packed(N + i)).cast(), from.add(packed(i)).cast())
                    } else {
                        _mm256_loadu_si256(from.add(planar(i)).cast())
                    }
                };
            }
            for _ in 0..if FORWARD { 4 } else { N.ilog2() } {
                let before = vectors;
                for i in 0..N / 2 {
                    vectors[2 * i] = _mm256_unpacklo_epi8(before[i], before[N / 2 + i]);
                    vectors[2 * i + 1] = _mm256_unpackhi_epi8(before[i], before[N / 2 + i]);
                }
            }
            for (i, &vector) in vectors.iter().enumerate() {
                // SAFETY: as for the loads, and `target` is as long as `source`.
                unsafe {
                    if FORWARD {
                        _mm256_storeu_si256(to.add(planar(i)).cast(), vector);
                    } else {
                        _mm256_storeu2_m128i(to.add(packed(N + i)).cast(), to.add(packed(i)).cast(), vector);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_follows_the_definition() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let (item, len) = (random.usize(1..18), random.usize(..2000));
            let source: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
            let (mut expected, mut shuffled, mut back) = (source.clone(), vec![0; len], vec![0; len]);
            for at in 0..len - len % item {
                expected[at % item * (len / item) + at / item] = source[at];
            }
            shuffle(&source, &mut shuffled, item);
            unshuffle(&shuffled, &mut back, item);
            assert!(shuffled == expected && back == source, "{len} bytes in items of {item}");
        }
    }
}
