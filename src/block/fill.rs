//! Runs of one item.

/// Fills `bytes` with copies of `item`.
pub fn fill(bytes: &mut [u8], item: &[u8]) {
    if item.iter().all(|&byte| byte == item[0]) {
        return bytes.fill(item.first().copied().unwrap_or(0));
    }
    let mut done = item.len().min(bytes.len());
    bytes[..done].copy_from_slice(&item[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}

/// Whether `bytes` is nothing but copies of `item`, bit for bit.
pub fn is_filled(bytes: &[u8], item: &[u8]) -> bool {
    bytes.starts_with(item) && bytes[item.len()..] == bytes[..bytes.len() - item.len()]
}
