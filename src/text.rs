//! Text that people typed or saved, and text for them to read.

use std::fmt::Display;

/// Decodes a saved file: UTF-8 or UTF-16, with or without a byte order mark, with any line ending.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units = pairs.iter().copied().map(unit);
        char::decode_utf16(units).collect::<Result<String, _>>().ok().filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        // Latin-1, as older Windows editors save accents.
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|&b| char::from(b)).collect(), str::to_owned),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Strips spaces and one pair of quotes.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')]
        .iter()
        .find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
        .unwrap_or(text)
}

/// "did you mean …?", followed by the names that exist.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    if known.is_empty() {
        return "the dataset names none".to_owned();
    }
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|n| likeness(n) > 0.75);
    let mut names = join(known.iter().take(20), ", ");
    if known.len() > 20 {
        names += &format!(" and {} more", known.len() - 20);
    }
    match nearest {
        Some(nearest) => format!("did you mean '{nearest}'? The dataset has: {names}"),
        None => format!("the dataset has: {names}"),
    }
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `(744, 24, 24)`.
pub fn tuple(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("({})", join(items, ", "))
}

/// Ascending ids as schedulers write them: `0-3,7`.
pub fn id_ranges(ids: &[u32]) -> String {
    let runs = ids.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    join(runs, ",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_saved_form_decodes_alike() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        for bytes in [
            "a=é\n".as_bytes().to_vec(),
            "\u{feff}a=é\r\n".as_bytes().to_vec(),
            b"a=\xe9\r".to_vec(),
            utf16("\u{feff}a=é\r\n", u16::to_le_bytes),
            utf16("\u{feff}a=é\r\n", u16::to_be_bytes),
            utf16("a=é\n", u16::to_le_bytes),
        ] {
            assert_eq!(decode(&bytes).as_deref(), Some("a=é\n"));
        }
    }

    #[test]
    fn suggestions_and_ranges() {
        assert!(suggest("lat", ["time", "latitude", "longitude"]).starts_with("did you mean 'latitude'?"));
        assert_eq!(suggest("q", ["time"]), "the dataset has: time");
        assert_eq!(id_ranges(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    }
}
