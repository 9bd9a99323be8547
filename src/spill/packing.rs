//! Bit packing: items that lie close together are stored in the few bits in which they differ.
//!
//! It is several times as fast as LZ4, and on measured fields and images about as tight. Items are taken as
//! little-endian words, in groups of 512. A group is its base word, the number of low bits that all its words share, the
//! number of bits that are kept, and then those bits. Bytes after the last whole group stay as they are.

const GROUP: usize = 512;
/// Words are packed down the columns of rows of this many bytes, so that the compiler can use vectors.
const ROW: usize = 64;

/// Returns the packed length, unless that is more than `packed` holds.
pub fn pack(items: &[u8], item: usize, packed: &mut [u8]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(items: &[u8], item: usize, packed: &mut [u8]) -> Option<usize> {
            pack_plainly(items, item, packed)
        }
        // SAFETY: the processor has AVX2, as checked just above.
        return unsafe { with_avx2(items, item, packed) };
    }
    pack_plainly(items, item, packed)
}

/// Fills `items`, unless `packed` is not what [`pack`] makes of so many.
pub fn unpack(packed: &[u8], item: usize, items: &mut [u8]) -> Option<()> {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(packed: &[u8], item: usize, items: &mut [u8]) -> Option<()> {
            unpack_plainly(packed, item, items)
        }
        // SAFETY: the processor has AVX2, as checked just above.
        return unsafe { with_avx2(packed, item, items) };
    }
    unpack_plainly(packed, item, items)
}

#[inline(always)]
fn pack_plainly(items: &[u8], item: usize, packed: &mut [u8]) -> Option<usize> {
    match item.trailing_zeros() {
        0 => words8::pack(items, packed),
        1 => words16::pack(items, packed),
        2 => words32::pack(items, packed),
        _ => words64::pack(items, packed),
    }
}

#[inline(always)]
fn unpack_plainly(packed: &[u8], item: usize, items: &mut [u8]) -> Option<()> {
    match item.trailing_zeros() {
        0 => words8::unpack(packed, items),
        1 => words16::unpack(packed, items),
        2 => words32::unpack(packed, items),
        _ => words64::unpack(packed, items),
    }
}

macro_rules! for_words {
    ($name:ident, $word:ty, $signed:ty) => {
        mod $name {
            use crate::spill::packing::{GROUP, ROW};

            const BYTES: usize = size_of::<$word>();
            const BITS: u32 = <$word>::BITS;
            type Row = [$word; ROW / BYTES];

            #[inline(always)]
            fn load(bytes: &[u8; ROW]) -> Row {
                let mut row = [0; ROW / BYTES];
                row.iter_mut()
                    .zip(bytes.as_chunks().0)
                    .for_each(|(word, bytes)| *word = <$word>::from_le_bytes(*bytes));
                row
            }

            #[inline(always)]
            fn store(row: Row, bytes: &mut [u8; ROW]) {
                // Stored word by word, a row is not kept in vectors, and packing is five times as slow.
                let mut all = [0; ROW];
                all.as_chunks_mut().0.iter_mut().zip(row).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
                *bytes = all;
            }

            #[inline(always)]
            fn zip(mut row: Row, other: Row, join: impl Fn($word, $word) -> $word) -> Row {
                row.iter_mut().zip(other).for_each(|(word, other)| *word = join(*word, other));
                row
            }

            /// The base, the low bits to drop and the bits to keep. Distances are signed, so that zero is no edge.
            #[inline(always)]
            fn measure(words: &[[u8; BYTES]]) -> ($word, u32, u32) {
                let first = <$word>::from_le_bytes(words[0]);
                let (mut least, mut most, mut used): ($signed, $signed, $signed) = (0, 0, 0);
                for word in words {
                    let distance = <$word>::from_le_bytes(*word).wrapping_sub(first) as $signed;
                    (least, most, used) = (least.min(distance), most.max(distance), used | distance);
                }
                let shift = used.trailing_zeros() % BITS;
                let range = most.wrapping_sub(least) as $word >> shift;
                (first.wrapping_add(least as $word), shift, BITS - range.leading_zeros())
            }

            #[inline(always)]
            pub fn pack(items: &[u8], mut packed: &mut [u8]) -> Option<usize> {
                let (room, (groups, rest)) = (packed.len(), items.as_chunks::<{ GROUP * BYTES }>());
                for group in groups {
                    let (base, shift, width) = measure(group.as_chunks().0);
                    packed.split_off_mut(..BYTES)?.copy_from_slice(&base.to_le_bytes());
                    packed.split_off_mut(..2)?.copy_from_slice(&[shift as u8, width as u8]);
                    let mut rows = packed.split_off_mut(..width as usize * ROW)?.as_chunks_mut().0.iter_mut();
                    let (mut open, mut filled): (Row, u32) = ([0; ROW / BYTES], 0);
                    for row in group.as_chunks().0.iter().map(load) {
                        let row = zip(row, row, |word, _| word.wrapping_sub(base) >> shift);
                        open = zip(open, row, |open, word| open | word << filled);
                        if filled + width >= BITS {
                            store(open, rows.next()?);
                            // In two steps, because a shift by all of a word's bits is not defined.
                            open = zip(row, row, |word, _| word >> 1 >> (BITS - 1 - filled));
                        }
                        filled = (filled + width) % BITS;
                    }
                }
                packed.split_off_mut(..rest.len())?.copy_from_slice(rest);
                Some(room - packed.len())
            }

            #[inline(always)]
            pub fn unpack(mut packed: &[u8], items: &mut [u8]) -> Option<()> {
                let (groups, rest) = items.as_chunks_mut::<{ GROUP * BYTES }>();
                for group in groups {
                    let base = <$word>::from_le_bytes(packed.split_off(..BYTES)?.try_into().ok()?);
                    let (shift, width) = (u32::from(*packed.split_off_first()?), u32::from(*packed.split_off_first()?));
                    (shift < BITS && shift + width <= BITS).then_some(())?;
                    let rows: &[[u8; ROW]] = packed.split_off(..width as usize * ROW)?.as_chunks().0;
                    let mask = <$word>::MAX.unbounded_shr(BITS - width);
                    let row_at = |at: u32| rows.get(at as usize).unwrap_or(&[0; ROW]);
                    for (number, bytes) in (0..).zip(group.as_chunks_mut().0) {
                        let (at, skip) = (number * width / BITS, number * width % BITS);
                        let word = |low: $word, high: $word| (low >> skip | high << 1 << (BITS - 1 - skip)) & mask;
                        let restored = |low, high| (word(low, high) << shift).wrapping_add(base);
                        store(zip(load(row_at(at)), load(row_at(at + 1)), restored), bytes);
                    }
                }
                (packed.len() == rest.len()).then(|| rest.copy_from_slice(packed))
            }
        }
    };
}

for_words!(words8, u8, i8);
for_words!(words16, u16, i16);
for_words!(words32, u32, i32);
for_words!(words64, u64, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_come_back_from_the_bits_in_which_they_differ() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..600 {
            let item = 1 << random.u32(..4);
            let width = random.u32(..=8 * item as u32);
            let (base, shift) = (random.u64(..), random.u32(..=8 * item as u32 - width));
            let count = random.usize(..3 * GROUP);
            let word = |_| base.wrapping_add(random.u64(..).unbounded_shr(64 - width).unbounded_shl(shift));
            let items: Vec<u8> = (0..count).map(word).flat_map(|word| word.to_le_bytes()[..item].to_vec()).collect();

            let (mut packed, mut plain) = (vec![0; items.len() + 30], vec![0; items.len() + 30]);
            let len = pack(&items, item, &mut packed).unwrap();
            assert!(pack_plainly(&items, item, &mut plain) == Some(len) && plain == packed);
            assert!(len <= count / GROUP * (item + 2 + width as usize * ROW) + count % GROUP * item);
            for unpack in [unpack, unpack_plainly] {
                let mut back = vec![0xee; items.len()];
                assert!(unpack(&packed[..len], item, &mut back).is_some() && back == items, "{item} {width} {shift}");
                assert!(unpack(&packed[..len + 1], item, &mut back).is_none());
            }
            assert!(len == 0 || pack(&items, item, &mut packed[..len - 1]).is_none());
        }
    }

    #[test]
    fn noise_is_no_panic() {
        let items: Vec<u8> = (0..2100u32).map(|i| (i % 7) as u8).collect();
        let mut packed = vec![0; 3000];
        let len = pack(&items, 2, &mut packed).unwrap();
        crate::testing::fuzz(&[&packed[..len]], |bytes| unpack(bytes, 2, &mut [0; 2100]).is_some());
    }
}
