//! A decoded chunk of strings: their count, then the length and bytes of each, with `u32` little-endian.

pub const HEADER: usize = 4;

/// The string that starts at `bytes`, and what follows it.
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk::<HEADER>()?;
    rest.split_at_checked(u32::from_le_bytes(*len) as usize)
}

pub fn items(chunk: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::successors(chunk.get(HEADER..).and_then(split), |(_, rest)| split(rest)).map(|(item, _)| item)
}

/// Checks that `chunk` is exactly `count` strings.
pub fn check(chunk: &[u8], count: u64) -> Result<(), String> {
    let declared = chunk.first_chunk().map(|header| u64::from(u32::from_le_bytes(*header)));
    if declared == Some(count) && items(chunk).count() as u64 == count && len(items(chunk)) == chunk.len() as u64 {
        return Ok(());
    }
    Err(format!("it does not hold the {count} strings that its shape declares"))
}

/// The length of a chunk of these strings.
pub fn len<'a>(items: impl Iterator<Item = &'a [u8]>) -> u64 {
    items.fold(HEADER as u64, |len, item| len + (HEADER + item.len()) as u64)
}

/// Writes one string, and returns the bytes that it took.
pub fn put(item: &[u8], out: &mut [u8]) -> usize {
    out[..HEADER].copy_from_slice(&(item.len() as u32).to_le_bytes());
    out[HEADER..][..item.len()].copy_from_slice(item);
    HEADER + item.len()
}

pub fn write<'a>(items: impl Iterator<Item = &'a [u8]>, count: u64, chunk: &mut [u8]) {
    chunk[..HEADER].copy_from_slice(&(count as u32).to_le_bytes());
    items.fold(HEADER, |at, item| at + put(item, &mut chunk[at..]));
}

/// A chunk of these `count` strings.
pub fn chunk<'a>(items: impl Iterator<Item = &'a [u8]> + Clone, count: u64) -> Vec<u8> {
    let mut chunk = vec![0; len(items.clone()) as usize];
    write(items, count, &mut chunk);
    chunk
}

/// What to say of a chunk whose strings do not fit in `room`.
pub fn too_large(room: u64) -> String {
    let room = crate::units::Size(room);
    format!("it is too large for the memory cap: its strings need more than the {room} left for them. Raise --max-mem")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_come_back_and_noise_is_an_error() {
        let strings: [&[u8]; 3] = [b"one", b"", "tr\u{e8}s".as_bytes()];
        let mut chunk = vec![0; len(strings.into_iter()) as usize];
        write(strings.into_iter(), 3, &mut chunk);
        assert!(items(&chunk).eq(strings));
        crate::testing::fuzz(&[&chunk], |bytes| check(bytes, 3).is_ok());
    }
}
