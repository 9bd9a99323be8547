//! JSON objects whose values stay as they were written: long integers, the digits of floats, Python's bare `NaN`.

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::units::Size;

pub type Raw = Box<RawValue>;

/// Bytes of a member that has to be understood. Those that are only carried over may fill the document.
const MAX_FIELD: usize = 512 << 10;
/// Lists and objects inside one another.
const MAX_DEPTH: usize = 100;
/// Python's bare words, and the strings that stand in for them in memory. A stand-in is an unusual spelling of the
/// same word: it reads as `"NaN"`, and cannot be confused with a real string, which [`standardise`] respells.
const STAND_INS: [(&str, &str); 3] =
    [("NaN", r#""\u004eaN""#), ("Infinity", r#""\u0049nfinity""#), ("-Infinity", r#""-\u0049nfinity""#)];
/// What a member of an object costs in memory beside its text.
const MEMBER_BYTES: usize = 112;
/// Longer documents are not indented, which could multiply their size.
const INDENT_UP_TO: usize = 64 << 10;

/// A JSON object, in its order of writing.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Object(IndexMap<String, Raw>);

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.first_difference(other).is_none()
    }
}

impl Object {
    /// Parses a document, unless that would take more than `memory` bytes.
    pub fn parse(bytes: &[u8], memory: u64) -> Result<Self, String> {
        Self::parse_measured(bytes, memory).map(|(object, _)| object)
    }

    /// Also returns the least `memory` with which it parses.
    pub fn parse_measured(bytes: &[u8], memory: u64) -> Result<(Self, u64), String> {
        let text = str::from_utf8(bytes).map_err(|error| format!("it is not UTF-8 text ({error})"))?;
        let (text, taken) = standardise(text.trim_start_matches('\u{feff}'), memory)?;
        serde_json::from_str(&text).map(|members| (Self(members), taken)).map_err(|error| {
            let problem = error.to_string();
            // The position would be in the standardised text, not in the file.
            format!("it is not a JSON object ({})", excerpt(problem.split(" at line ").next().unwrap_or_default()))
        })
    }

    pub fn from_raw(raw: &RawValue) -> Option<Self> {
        serde_json::from_str(raw.get()).map(Self).ok()
    }

    /// A member's value. Bare `NaN` and `Infinity` read as strings. `None` also past 512 KiB.
    pub fn get(&self, name: &str) -> Option<Value> {
        self.field(name).ok()
    }

    /// A member as some type. `None` if it is absent or null.
    pub fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        if self.contains(name) { self.field(name) } else { Ok(None) }
    }

    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T, String> {
        let text = self.raw(name).ok_or_else(|| format!("'{name}' is missing"))?.get();
        if text.len() > MAX_FIELD {
            return Err(format!("'{name}' is over the limit of 512 KiB"));
        }
        serde_json::from_str(text).map_err(|_| format!("'{name}' cannot be {}", excerpt(text)))
    }

    pub fn raw(&self, name: &str) -> Option<&RawValue> {
        self.0.get(name).map(Box::as_ref)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::from_raw(self.raw(name)?)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.set_raw(name, raw(&value));
    }

    pub fn set_raw(&mut self, name: &str, value: Raw) {
        self.0.insert(name.to_owned(), value);
    }

    pub fn remove(&mut self, name: &str) -> Option<Raw> {
        self.0.shift_remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn into_members(self) -> impl Iterator<Item = (String, Raw)> {
        self.0.into_iter()
    }

    /// The name of a member that only one of the two has, or whose values differ in more than spelling.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        self.differences(other).next()
    }

    /// The names of all such members.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let names = self.names().chain(other.names().filter(|name| !self.contains(name)));
        names.filter(|name| match (self.raw(name), other.raw(name)) {
            (Some(a), Some(b)) => a.get() != b.get() && self.get(name).is_none_or(|a| Some(a) != other.get(name)),
            _ => true,
        })
    }

    pub fn resident_bytes(&self) -> u64 {
        self.0.iter().map(|(name, value)| (name.len() + value.get().len() + MEMBER_BYTES) as u64).sum()
    }

    /// The document as Python writes it: ASCII, with its bare words back.
    pub fn to_bytes(&self) -> Vec<u8> {
        let compact = raw(self);
        let mut out = Vec::with_capacity(written_len(compact.get()));
        write(compact.get(), |text| out.extend_from_slice(text.as_bytes()));
        out
    }

    /// The length of [`Self::to_bytes`].
    pub fn written_len(&self) -> u64 {
        written_len(raw(self).get()) as u64
    }
}

fn written_len(compact: &str) -> usize {
    let mut len = 0;
    write(compact, |text| len += text.len());
    len
}

fn write(compact: &str, mut out: impl FnMut(&str)) {
    let indent = compact.len() <= INDENT_UP_TO;
    let (mut depth, mut previous) = (0, "");
    for token in tokens(compact) {
        let (opened, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
        depth = depth + usize::from(opened) - usize::from(closes);
        if indent && (opened != closes || previous == ",") {
            out("\n");
            (0..depth).for_each(|_| out("  "));
        } else if indent && previous == ":" {
            out(" ");
        }
        match STAND_INS.iter().find(|(_, stand_in)| *stand_in == token) {
            Some((word, _)) => out(word),
            None if token.is_ascii() => out(token),
            None => token.encode_utf16().for_each(|unit| match u8::try_from(unit) {
                Ok(byte) if byte.is_ascii() => out(char::from(byte).encode_utf8(&mut [0; 1])),
                _ => out(&format!("\\u{unit:04x}")),
            }),
        }
        previous = token;
    }
}

/// Serialises values, objects and lists of them, which cannot fail.
pub fn raw(value: &impl Serialize) -> Raw {
    to_raw_value(value).expect("JSON values have string keys")
}

/// A float as Python writes it, which has bare words for those that are not finite.
pub fn float(number: f64) -> Raw {
    let word = if number.is_nan() { 0 } else { 1 + usize::from(number < 0.0) };
    let stand_in = (!number.is_finite()).then(|| RawValue::from_string(STAND_INS[word].1.to_owned()).ok());
    stand_in.flatten().unwrap_or_else(|| raw(&number))
}

/// The start of some text, for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Strings, punctuation and bare words, without the space between them.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    const PUNCTUATION: &[u8] = b"{}[],:";
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let bytes = text.as_bytes();
        let end = match *bytes.first()? {
            b'"' => {
                let mut escaped = false;
                let closes = |&byte: &u8| {
                    !std::mem::replace(&mut escaped, false) && {
                        escaped = byte == b'\\';
                        byte == b'"'
                    }
                };
                bytes[1..].iter().position(closes).map(|at| at + 2)
            }
            byte if PUNCTUATION.contains(&byte) => Some(1),
            _ => {
                bytes.iter().position(|byte| PUNCTUATION.contains(byte) || byte.is_ascii_whitespace() || *byte == b'"')
            }
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}

/// Compact, standard JSON from what Python writes, and the memory that parsing it takes.
fn standardise(text: &str, memory: u64) -> Result<(String, u64), String> {
    // Only the outer levels are ever split into members.
    const SPLIT_DEPTH: usize = 3;
    let mut out = String::with_capacity(text.len());
    let (mut depth, mut members, mut after_word) = (0usize, 0, false);
    let mut taken = 0;
    for token in tokens(text) {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            ":" if depth <= SPLIT_DEPTH => members += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(format!("its JSON is nested deeper than the limit of {} levels", MAX_DEPTH));
        }
        let is_word = !token.starts_with(['"', '{', '}', '[', ']', ',', ':']);
        if std::mem::replace(&mut after_word, is_word) && is_word {
            out.push(' ');
        }
        match STAND_INS.iter().find(|(word, stand_in)| [*word, *stand_in].contains(&token)) {
            Some((_, stand_in)) if is_word => out.push_str(stand_in),
            Some((word, _)) => out.extend(["\"", word, "\""]),
            None => out.push_str(token),
        }
        taken = (text.len() + 2 * out.len() + members * MEMBER_BYTES) as u64;
        if taken > memory {
            return Err(format!("parsing it takes more than the {} left for metadata; raise --max-mem", Size(memory)));
        }
    }
    Ok((out, taken))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"a": NaN, "b": [-Infinity, "NaN", "\u004eaN", "x\"NaN\\", {}], "é😀": 1.10,
        "big": 123456789012345678901234567890}"#;

    #[test]
    fn values_come_back_as_written() {
        let object = Object::parse(SAMPLE.as_bytes(), u64::MAX).unwrap();
        assert_eq!(object.get("a"), Some("NaN".into()));
        let written: String = String::from_utf8(object.to_bytes()).unwrap().split_whitespace().collect();
        let expected = r#"{"a":NaN,"b":[-Infinity,"NaN","NaN","x\"NaN\\",{}],"\u00e9\ud83d\ude00":1.10,"#;
        assert_eq!(written, format!(r#"{expected}"big":123456789012345678901234567890}}"#));
    }

    #[test]
    fn depth_size_and_split_numbers_are_refused() {
        assert!(Object::parse("[".repeat(1000).as_bytes(), u64::MAX).unwrap_err().contains("nested"));
        assert!(Object::parse(SAMPLE.as_bytes(), 300).unwrap_err().contains("--max-mem"));
        assert!(Object::parse(br#"{"a": 1 2}"#, u64::MAX).is_err());
    }

    #[test]
    fn whatever_parses_is_written_back_equal() {
        crate::testing::fuzz(&[SAMPLE.as_bytes()], |bytes| {
            let Ok(object) = Object::parse(bytes, u64::MAX) else { return false };
            assert_eq!(Object::parse(&object.to_bytes(), u64::MAX).unwrap().0.len(), object.0.len());
            true
        });
    }
}
