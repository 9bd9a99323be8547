//! Helpers for unit tests.

use fastrand::Rng;

/// Feeds `parse` seeded mutations of valid inputs, and noise. It must accept the valid inputs, reject
/// some of the others, and never panic.
pub fn fuzz(valid: &[&[u8]], mut parse: impl FnMut(&[u8]) -> bool) {
    const SPLICES: [&str; 12] =
        ["-1", "0", "18446744073709551615", "99999999999999999999", "1e999", "é", "..", "null", "[", "{}", "\"", ":"];
    let mut random = Rng::with_seed(7);
    let mut rejected = 0;
    for input in valid {
        assert!(parse(input), "rejected {}", String::from_utf8_lossy(input));
    }
    for _ in 0..4000 {
        let mut bytes = valid[random.usize(..valid.len())].to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=bytes.len());
            let end = bytes.len().min(at + random.usize(..4));
            match random.u8(..12) {
                0 => bytes.truncate(at),
                1 => bytes = (0..random.usize(..64)).map(|_| random.u8(..)).collect(),
                2..=5 => drop(bytes.splice(at..end, SPLICES[random.usize(..SPLICES.len())].bytes())),
                6 | 7 => drop(bytes.drain(at..end)),
                _ => bytes[at..end].fill_with(|| random.u8(..)),
            }
        }
        rejected += usize::from(!parse(&bytes));
    }
    assert!(rejected > 0, "nothing was rejected");
}

/// [`fuzz`] for parsers of text.
pub fn fuzz_text(valid: &[&str], mut parse: impl FnMut(&str) -> bool) {
    let valid: Vec<&[u8]> = valid.iter().map(|text| text.as_bytes()).collect();
    fuzz(&valid, |bytes| parse(&String::from_utf8_lossy(bytes)));
}
