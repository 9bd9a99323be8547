//! The lists and numbers that chunk shapes and selections are made of.

use crate::text::unquote;

/// The items of a list with or without brackets. Without commas or names, spaces separate them.
pub fn items(text: &str) -> Vec<&str> {
    let text = text.trim();
    let bracketed = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    let text = [('(', ')'), ('[', ']')].into_iter().find_map(bracketed).unwrap_or(text).trim();
    if !text.contains([',', '=']) {
        return text.split_whitespace().collect();
    }
    text.strip_suffix(',').unwrap_or(text).split(',').map(str::trim).collect()
}

/// `NAME=VALUE` items, each name once.
pub fn pairs<'a>(text: &'a str, example: &str) -> Result<Vec<(&'a str, &'a str)>, String> {
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for item in items(text) {
        let pair = item.split_once('=').map(|(name, value)| (unquote(name), unquote(value)));
        let Some((name, value)) = pair.filter(|(name, _)| !name.is_empty()) else {
            return Err(format!("'{item}' names no dimension: write {example}"));
        };
        if value.contains('=') {
            return Err(format!("put commas between the dimensions: write {example}"));
        }
        if pairs.iter().any(|(earlier, _)| *earlier == name) {
            return Err(format!("it names '{name}' twice"));
        }
        pairs.push((name, value));
    }
    if pairs.is_empty() {
        return Err(format!("it is empty: write {example}"));
    }
    Ok(pairs)
}

/// A number without the digit separators of Python, or the minus sign of a word processor.
pub fn plain_number(text: &str) -> String {
    unquote(text).replace('_', "").replace(['−', '–'], "-")
}

pub fn integer(text: &str) -> Option<i128> {
    plain_number(text).parse().ok()
}
