//! The byte shuffle of Blosc and HDF5: all first bytes of the items, then all second bytes, and so on.
//!
//! The loops are shaped for the compiler to vectorise, and on x86-64 are built a second time for AVX2.

/// `target` must be as long as `source`. Bytes after the last whole item stay where they are.
pub fn shuffle(source: &[u8], target: &mut [u8], item: usize) {
    dispatch::<true>(source, target, item);
}

/// The inverse of [`shuffle`].
pub fn unshuffle(source: &[u8], target: &mut [u8], item: usize) {
    dispatch::<false>(source, target, item);
}

fn dispatch<const FORWARD: bool>(source: &[u8], target: &mut [u8], item: usize) {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<const FORWARD: bool>(source: &[u8], target: &mut [u8], item: usize) {
            any_item::<FORWARD>(source, target, item);
        }
        // SAFETY: the processor has AVX2, as checked just above.
        return unsafe { with_avx2::<FORWARD>(source, target, item) };
    }
    any_item::<FORWARD>(source, target, item);
}

#[inline(always)]
fn any_item<const FORWARD: bool>(source: &[u8], target: &mut [u8], item: usize) {
    let count = source.len() / item;
    let (source, rest) = source.split_at(count * item);
    let (target, target_rest) = target.split_at_mut(count * item);
    target_rest.copy_from_slice(rest);
    match item {
        _ if count == 0 => {}
        2 if FORWARD => split::<2>(source, target),
        4 if FORWARD => split::<4>(source, target),
        8 if FORWARD => split::<8>(source, target),
        2 => merge::<2>(source, target),
        4 => merge::<4>(source, target),
        8 => merge::<8>(source, target),
        _ => plainly::<FORWARD>(source, target, item),
    }
}

fn plainly<const FORWARD: bool>(source: &[u8], target: &mut [u8], item: usize) {
    let count = source.len() / item;
    for byte in 0..item {
        for i in 0..count {
            let (packed, planar) = (i * item + byte, byte * count + i);
            if FORWARD { target[planar] = source[packed] } else { target[packed] = source[planar] }
        }
    }
}

#[inline(always)]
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

#[inline(always)]
fn merge<const N: usize>(source: &[u8], target: &mut [u8]) {
    let items = target.as_chunks_mut::<N>().0;
    let count = items.len();
    let planes: [&[u8]; N] = std::array::from_fn(|byte| &source[byte * count..][..count]);
    for (i, item) in items.iter_mut().enumerate() {
        *item = std::array::from_fn(|byte| planes[byte][i]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vectorised_loops_equal_the_plain_one() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let (item, len) = (random.usize(1..10), random.usize(..2000));
            let source: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
            let (mut expected, mut shuffled, mut back) = (source.clone(), vec![0; len], vec![0; len]);
            plainly::<true>(&source, &mut expected, item);
            shuffle(&source, &mut shuffled, item);
            unshuffle(&shuffled, &mut back, item);
            assert!(shuffled == expected && back == source, "{len} bytes in items of {item}");
        }
    }
}
