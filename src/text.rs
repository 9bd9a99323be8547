//! Text that people typed or saved, and text for them to read.

use std::fmt::Display;

pub const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// Strips spaces and one pair of quotes.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close)).unwrap_or(text)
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

/// The items, with `separator` between them.
pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `'a', 'b' and 3 more`.
pub fn some_names(names: &[impl Display]) -> String {
    const SHOWN: usize = 5;
    let shown = join(names.iter().take(SHOWN).map(|name| format!("'{name}'")), ", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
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
    fn suggestions_and_ranges() {
        assert!(suggest("lat", ["time", "latitude", "longitude"]).starts_with("did you mean 'latitude'?"));
        assert_eq!(suggest("q", ["time"]), "the dataset has: time");
        assert_eq!(id_ranges(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    }
}
