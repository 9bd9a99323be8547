//! Transposition of single items, a square of one vector's width at a time.

use super::items::items;
use super::rows::Axis;

/// The width of the vectors that every x86-64 and AArch64 processor has.
const VECTOR: usize = 16;
/// Source rows in a band: a band's cache lines stay in L1 until each has been used whole.
const BAND: usize = 64;

/// Transposes items of `N` bytes: `along_target` is contiguous in the target, `along_source` in the source.
pub fn transpose<const N: usize>(source: &[u8], target: &mut [u8], along_target: Axis, along_source: Axis, _: usize) {
    let side = VECTOR / N;
    let (source_stride, target_stride) = (along_target.from, along_source.to);
    let (height, width) = (along_target.count / side * side, along_source.count / side * side);
    for band in (0..height).step_by(BAND) {
        for column in (0..width).step_by(side) {
            for row in (band..height.min(band + BAND)).step_by(side) {
                let from = &source[row * source_stride + column * N..];
                square::<N>(from, source_stride, &mut target[column * target_stride + row * N..], target_stride);
            }
        }
    }
    if height < along_target.count {
        let rest = Axis { count: along_target.count - height, ..along_target };
        items::<N>(&source[height * source_stride..], &mut target[height * N..], rest, along_source, N);
    }
    if width < along_source.count {
        let (done, rest) =
            (Axis { count: height, ..along_target }, Axis { count: along_source.count - width, ..along_source });
        items::<N>(&source[width * N..], &mut target[width * target_stride..], done, rest, N);
    }
}

/// Interleaving the first half of the rows with the second, log₂(side) times, transposes a square.
#[inline(always)]
fn square<const N: usize>(source: &[u8], source_stride: usize, target: &mut [u8], target_stride: usize) {
    let side = VECTOR / N;
    let mut lines = [[0u8; VECTOR]; VECTOR];
    for (row, line) in lines[..side].iter_mut().enumerate() {
        line.copy_from_slice(&source[row * source_stride..][..VECTOR]);
    }
    for _ in 0..side.ilog2() {
        let before = lines;
        for row in 0..side / 2 {
            (lines[2 * row], lines[2 * row + 1]) = interleave::<N>(before[row], before[row + side / 2]);
        }
    }
    for (row, line) in lines[..side].iter().enumerate() {
        target[row * target_stride..][..VECTOR].copy_from_slice(line);
    }
}

type Line = [u8; VECTOR];

/// The items of `a` and `b` in turn, as two vectors.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn interleave<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: SSE2 is part of x86-64, and both types are 16 bytes in which every pattern is valid.
    unsafe {
        let (a, b) = (transmute::<Line, __m128i>(a), transmute::<Line, __m128i>(b));
        let (low, high) = match N {
            1 => (_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)),
            2 => (_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)),
            4 => (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)),
            _ => (_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)),
        };
        (transmute::<__m128i, Line>(low), transmute::<__m128i, Line>(high))
    }
}

#[cfg(not(target_arch = "x86_64"))]
use interleave_portably as interleave;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn interleave_portably<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    let half = |start: usize| std::array::from_fn(|i| [a, b][i / N % 2][start + i / (2 * N) * N + i % N]);
    (half(0), half(VECTOR / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_interleave_equals_the_portable_one() {
        let (a, b) = (std::array::from_fn(|i| i as u8), std::array::from_fn(|i| 100 + i as u8));
        assert_eq!(interleave::<1>(a, b), interleave_portably::<1>(a, b));
        assert_eq!(interleave::<2>(a, b), interleave_portably::<2>(a, b));
        assert_eq!(interleave::<4>(a, b), interleave_portably::<4>(a, b));
        assert_eq!(interleave::<8>(a, b), interleave_portably::<8>(a, b));
    }
}
