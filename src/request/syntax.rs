//! The lists and numbers that chunk shapes and selections are made of.

use crate::text::{QUOTES, unquote};

const BRACKETS: [(char, char); 2] = [('(', ')'), ('[', ']')];

/// The items of a list with or without brackets. Without commas or names, spaces separate them.
pub fn items(text: &str) -> Vec<&str> {
    let text = in_brackets(text).unwrap_or(text).trim();
    if !text.contains([',', '=']) {
        return text.split_whitespace().collect();
    }
    text.strip_suffix(',').unwrap_or(text).split(',').map(str::trim).collect()
}

/// The same where a value may be a list in brackets, or a label in quotes, that has commas.
pub fn nested_items(text: &str) -> Vec<&str> {
    let text = in_brackets(text).unwrap_or(text).trim();
    let (mut items, mut start, mut closers) = (Vec::new(), 0, Vec::new());
    for (at, character) in text.char_indices() {
        // Within a word, an apostrophe or a bracket is a part of it.
        let starts_value = || text[..at].trim_end().chars().next_back().is_none_or(|last| "=,[(.".contains(last));
        let is_quoted = closers.last().is_some_and(|closer| !")]".contains(*closer));
        let pair = BRACKETS
            .iter()
            .chain(&QUOTES)
            .find(|(open, close)| *open == character && text[at + open.len_utf8()..].contains(*close));
        if closers.last() == Some(&character) {
            closers.pop();
        } else if let Some(&(_, close)) = pair.filter(|_| !is_quoted && starts_value()) {
            closers.push(close);
        } else if character == ',' && closers.is_empty() {
            items.push(text[start..at].trim());
            start = at + 1;
        }
    }
    items.extend(Some(text[start..].trim()).filter(|last| !last.is_empty()));
    items
}

/// What stands between the brackets of a list.
pub fn in_brackets(text: &str) -> Option<&str> {
    BRACKETS.into_iter().find_map(|(open, close)| text.trim().strip_prefix(open)?.strip_suffix(close))
}

/// `NAME=VALUE` items, each name once. The values keep their quotes.
pub fn pairs<'a>(items: Vec<&'a str>, example: &str) -> Result<Vec<(&'a str, &'a str)>, String> {
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for item in items {
        let pair = item.split_once('=').map(|(name, value)| (unquote(name), value.trim()));
        let Some((name, value)) = pair.filter(|(name, _)| !name.is_empty()) else {
            return Err(format!("'{item}' names no dimension: write {example}"));
        };
        if value.contains('=') && unquote(value) == value && in_brackets(value).is_none() {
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
