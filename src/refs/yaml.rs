//! Adds an entry to a catalog's text, so that its comments, order and spelling survive.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use super::opening::quoted;
use crate::text::join;

const MAX_DEPTH: usize = 64;
/// Bytes that a catalog may swell to when its aliases are expanded.
const MAX_EXPANDED: usize = 256 << 20;
const NODE_SIZE: usize = 128;

/// A mapping in the text. Positions are byte offsets.
#[derive(Default)]
struct Mapping {
    keys: Vec<(String, usize)>,
    end: usize,
}

/// `text` with `entry` as the source `name`, in place of any source of that name.
pub fn with_source(text: &str, name: &str, entry: &Value) -> Result<String, String> {
    let text = if text.is_empty() || text.ends_with(['\r', '\n']) {
        text.to_owned()
    } else {
        format!("{text}{}", line_ending(text))
    };
    let (top, sources) = outline(&text)?;
    let mut wanted = match load(&text)? {
        Yaml::Hash(catalog) => catalog,
        Yaml::Null => Default::default(),
        _ => return Err("it is not an intake catalog".to_owned()),
    };
    let key = |text: &str| Yaml::String(text.to_owned());
    if !wanted.is_empty()
        && !["sources", "metadata", "plugins", "name", "description"].iter().any(|k| wanted.contains_key(&key(k)))
    {
        return Err("it is not an intake catalog: it has no `sources`".to_owned());
    }
    if wanted.contains_key(&key("entries")) {
        return Err("it is in the format of intake's readers, and entries can be added only under `sources`".to_owned());
    }
    let mut listed = match wanted.get(&key("sources")) {
        Some(Yaml::Hash(listed)) => listed.clone(),
        None | Some(Yaml::Null) => Default::default(),
        Some(_) => return Err("its `sources` is not a mapping of names to entries".to_owned()),
    };
    let edited = if listed.is_empty() {
        let all = Value::Object([(name.to_owned(), entry.clone())].into_iter().collect());
        set(&text, &top, "sources", &all)
    } else {
        set(&text, &sources, name, entry)
    };
    listed.replace(key(name), load(&flow(entry))?);
    wanted.replace(key("sources"), Yaml::Hash(listed));
    // Text is edited by position, so make sure that nothing else has changed its meaning.
    let sound = load(&edited).is_ok_and(|catalog| catalog == Yaml::Hash(wanted));
    sound
        .then_some(edited)
        .ok_or_else(|| "an entry cannot be added without changing the others: use a new catalog".to_owned())
}

/// That of the first line.
fn line_ending(text: &str) -> &str {
    let rest = text.find(['\r', '\n']).map_or("\n", |at| &text[at..]);
    &rest[..if rest.starts_with("\r\n") { 2 } else { 1 }]
}

/// The character after which a line starts.
fn line_break(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

fn load(text: &str) -> Result<Yaml, String> {
    let mut documents = YamlLoader::load_from_str(text).map_err(|error| format!("it is not YAML: {error}"))?;
    if documents.len() > 1 {
        return Err("it holds several YAML documents".to_owned());
    }
    Ok(documents.pop().filter(|document| !document.is_badvalue()).unwrap_or(Yaml::Null))
}

/// Finds the outermost mapping and its `sources`, and refuses a text that would be too much to load.
fn outline(text: &str) -> Result<(Mapping, Mapping), String> {
    let lines: Vec<usize> = [0].into_iter().chain(text.match_indices(line_break(text)).map(|(at, _)| at + 1)).collect();
    let (mut top, mut sources) = (Mapping { keys: Vec::new(), end: text.len() }, Mapping::default());
    // For each open collection: its anchor, the expanded size before it, and how many nodes it has so far.
    let mut open: Vec<(usize, usize, usize)> = Vec::new();
    let (mut parser, mut anchored, mut size) = (Parser::new_from_str(text), HashMap::new(), 0);
    loop {
        let (event, mark) = parser.next_token().map_err(|error| format!("it is not YAML: {error}"))?;
        let offset = || {
            let line = lines.get(mark.line().saturating_sub(1)).copied().unwrap_or(text.len());
            text[line..].char_indices().nth(mark.col()).map_or(text.len(), |(at, _)| line + at)
        };
        let in_sources = open.len() == 2 && top.keys.last().is_some_and(|(key, _)| key == "sources");
        let mapping = if open.len() == 1 { Some(&mut top) } else { in_sources.then_some(&mut sources) };
        let is_key = open.last().is_some_and(|&(_, _, nodes)| nodes % 2 == 0);
        if let (
            Event::Scalar(..) | Event::Alias(_) | Event::MappingStart(..) | Event::SequenceStart(..),
            Some(parent),
        ) = (&event, open.last_mut())
        {
            parent.2 += 1;
        }
        match event {
            Event::Scalar(value, _, anchor, _) => {
                size += NODE_SIZE + value.len();
                anchored.insert(anchor, NODE_SIZE + value.len());
                mapping.filter(|_| is_key).into_iter().for_each(|mapping| mapping.keys.push((value.clone(), offset())));
            }
            Event::Alias(anchor) => size += anchored.get(&anchor).unwrap_or(&0),
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                open.push((anchor, size, 0));
                size += NODE_SIZE;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                mapping.into_iter().for_each(|mapping| mapping.end = offset());
                anchored.extend(open.pop().map(|(anchor, before, _)| (anchor, size - before)));
            }
            Event::StreamEnd => return Ok((top, sources)),
            _ => {}
        }
        if open.len() > MAX_DEPTH || size > MAX_EXPANDED {
            return Err("it is too deeply nested, or too large once its aliases are expanded".to_owned());
        }
    }
}

/// `text` with a member of one of its mappings replaced or appended.
fn set(text: &str, mapping: &Mapping, key: &str, value: &Value) -> String {
    let start_of = |member: usize| mapping.keys.get(member).map_or(mapping.end, |&(_, at)| at);
    let member = mapping.keys.iter().position(|(other, _)| other == key);
    let (start, end) = member.map_or((mapping.end, mapping.end), |member| (start_of(member), start_of(member + 1)));
    let splice =
        |range: Range<usize>, new: String| [&text[..range.start.min(range.end)], &new, &text[range.end..]].concat();
    if text[mapping.end..].starts_with('}') {
        let before = if text[..start].trim_end().ends_with([',', '{']) { "" } else { ", " };
        let after = if end == mapping.end { "" } else { ", " };
        return splice(start..end, format!("{before}{}: {}{after}", quoted(key), flow(value)));
    }
    let line_start = |at: usize| text[..at].rfind(line_break(text)).map_or(0, |newline| newline + 1);
    let indent = start_of(0) - line_start(start_of(0));
    // Blank lines and comments before the next key belong to that key.
    let belongs_to_next = |line: &&str| {
        line.trim().is_empty() || line.find(|c| c != ' ').is_some_and(|at| at <= indent && line[at..].starts_with('#'))
    };
    let above = text[..line_start(end)].split_inclusive(line_break(text)).rev().take_while(belongs_to_next);
    let end = line_start(end) - if mapping.keys.is_empty() { 0 } else { above.map(str::len).sum() };
    splice(line_start(start)..end, block(key, value, indent).replace('\n', line_ending(text)))
}

fn block(key: &str, value: &Value, indent: usize) -> String {
    const YAML_WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !YAML_WORDS.contains(&key.to_lowercase().as_str());
    let key = format!("{:indent$}{}:", "", if plain { key.to_owned() } else { quoted(key) });
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => {
            format!("{key}\n{}", join(members.iter().map(|(key, value)| block(key, value, indent + 2)), ""))
        }
        None => format!("{key} {}\n", flow(value)),
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                join(members.iter().map(|(key, value)| format!("{}: {}", quoted(key), flow(value))), ", ")
            )
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(text: &str, name: &str) -> Result<String, String> {
        with_source(text, name, &serde_json::json!({"n1": 1}))
    }

    #[test]
    fn the_rest_of_the_text_stays() {
        let catalog =
            "# é\nsources:\n    a:  # old\n      n1: 0\n\n    # about b\n    b: {x: yes}\n# end\nmetadata: {}";
        let replaced = "# é\nsources:\n    a:\n      n1: 1\n\n    # about b\n    b: {x: yes}\n# end\nmetadata: {}\n";
        assert_eq!(add(catalog, "a").unwrap(), replaced);
        assert!(add(catalog, "no").unwrap().ends_with("{x: yes}\n    \"no\":\n      n1: 1\n# end\nmetadata: {}\n"));
    }

    #[test]
    fn lines_keep_their_endings_and_new_ones_end_as_the_first() {
        let mixed = add("# é\r\nsources:\n  b: 0\nname: x\r\n", "a").unwrap();
        assert_eq!(mixed, "# é\r\nsources:\n  b: 0\n  a:\r\n    n1: 1\r\nname: x\r\n");
        assert_eq!(add("sources:\r  b: 0", "a").unwrap(), "sources:\r  b: 0\r  a:\r    n1: 1\r");
        assert_eq!(add("", "a").unwrap(), "sources:\n  a:\n    n1: 1\n");
    }

    #[test]
    fn empty_catalogs_and_flow_style() {
        for text in
            ["", "---\n", "# c\n", "sources:\n", "sources: {}\nname: x", "metadata:\n  v: 1\n", "name: x\n...\n"]
        {
            assert!(add(text, "a").unwrap().contains("sources:\n  a:\n    n1: 1\n"), "{text}");
        }
        assert_eq!(add("sources: {é: 0, b: 0}", "é").unwrap(), "sources: {\"é\": {\"n1\": 1}, b: 0}\n");
        assert_eq!(add(r#"{"sources": {"b": 0}}"#, "a").unwrap(), "{\"sources\": {\"b\": 0, \"a\": {\"n1\": 1}}}\n");
    }

    #[test]
    fn a_name_stays_text() {
        for name in ["a: b\nc: d", "\"#'\\", "2019", "\u{2028}\u{85}😀", "*x"] {
            assert_eq!(load(&add("", name).unwrap()).unwrap()["sources"][name]["n1"], Yaml::Integer(1));
        }
    }

    #[test]
    fn other_files_are_refused() {
        let laughs = join((1..40).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]", n - 1)), "\n");
        for (text, told) in [
            ("just words", "not an intake catalog"),
            ("dependencies: [a]", "not an intake catalog"),
            ("sources: [a]", "not a mapping"),
            ("sources: {a", "not YAML"),
            ("version: 2\nmetadata: {}\nentries: {}", "readers"),
            ("sources:\n  a: &base {x: 1}\n  b: *base", "without changing the others"),
            (&format!("k0: &a0 x\n{laughs}"), "too large"),
            (&"- ".repeat(100_000), "deeply nested"),
        ] {
            assert!(add(text, "a").unwrap_err().contains(told), "{told}");
        }
    }

    #[test]
    fn never_panics() {
        let valid = ["sources:\n  a: &x\n    d: |\n      é\n  b: {c: [1]}\n# c\nname: y\n", "{sources: {b: 1, a: 2}}"];
        crate::testing::fuzz_text(&valid, |text| add(text, "a").is_ok());
    }
}
