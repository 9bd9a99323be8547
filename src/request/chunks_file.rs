//! The JSON forms of rechunker's `target_chunks`.

use std::path::Path;

use serde_json::{Map, Value};

use super::chunks::{Chunks, Length, Spec};
use crate::error::{Error, Result};

impl Chunks {
    /// Reads rechunker's `target_chunks`, saved as JSON: a list of lengths, an object of lengths by dimension, or
    /// an object that gives each array one of those, or `null` to keep its chunks.
    pub fn from_file(path: &Path) -> Result<Vec<Self>> {
        let json = crate::settings_file::read_file("--chunks-file", path)?;
        parse(&json).map_err(|problem| Error::invalid("--chunks-file", path.display(), problem))
    }

    /// The same from text. Here one bare length is for every axis of every array.
    pub fn from_json(json: &str) -> Result<Vec<Self>> {
        let chunks = match Length::parse(json) {
            Ok(length) => Ok(vec![Self { node: None, spec: Spec::Every(length) }]),
            Err(_) => parse(json),
        };
        chunks.map_err(|problem| Error::invalid("chunk shape", json, problem))
    }
}

fn parse(json: &str) -> Result<Vec<Chunks>, String> {
    const EXAMPLE: &str = r#"write [744, 24, 24], {"time": -1, "lat": 24} or {"t2m": [744, 24, 24], "time": null}"#;
    let value = serde_json::from_str(json).map_err(|error| format!("it is not JSON in UTF-8 ({error}): {EXAMPLE}"))?;
    let mut chunks = Vec::new();
    collect(None, &value, &mut chunks)?;
    if chunks.is_empty() {
        return Err(format!("it names no dimension and no array: {EXAMPLE}"));
    }
    Ok(chunks)
}

fn collect(node: Option<String>, value: &Value, chunks: &mut Vec<Chunks>) -> Result<(), String> {
    let length = |value: &Value| {
        // NumPy's and pandas' lengths are often saved as 24.0.
        let whole = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0);
        Length::parse(&whole.map_or_else(|| value.to_string(), |number| number.to_string()))
            .map_err(|problem| node.as_ref().map_or(problem.clone(), |node| format!("for '{node}', {problem}")))
    };
    let spec = match value {
        Value::Object(members) if names_arrays(members, node.is_none()) => {
            return members.iter().try_for_each(|(name, value)| {
                let name = name.trim_matches('/');
                collect(Some(node.as_ref().map_or(name.to_owned(), |group| format!("{group}/{name}"))), value, chunks)
            });
        }
        Value::Object(members) => Spec::Named(
            members.iter().map(|(dim, value)| Ok((dim.clone(), length(value)?))).collect::<Result<_, String>>()?,
        ),
        Value::Array(lengths) => Spec::Positional(lengths.iter().map(length).collect::<Result<_, _>>()?),
        single => match length(single)? {
            length @ (Length::Keep | Length::Auto) => Spec::Every(length),
            length => Spec::Positional(vec![length]),
        },
    };
    chunks.push(Chunks { node, spec });
    Ok(())
}

/// Whether an object's keys are arrays, not dimensions.
fn names_arrays(members: &Map<String, Value>, outermost: bool) -> bool {
    members.values().any(|value| value.is_array() || value.is_object())
        || outermost && members.values().all(Value::is_null)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text;

    #[test]
    fn every_form_of_target_chunks() {
        for (json, meant) in [
            ("[744, 24.0, -1]", "744,24,-1"),
            (r#"{"time": -1, "lat": "auto", "lon": null}"#, "time=-1,lat=auto,lon=keep"),
            (r#"{"air": {"time": 9}, "sp": [1, 2], "time": null, "lat": 5}"#, "air:time=9 sp:1,2 time:keep lat:5"),
            (r#"{"a": {"b": [5]}, "/c/d": []}"#, "a/b:5 c/d:()"),
            (r#"{"time": null}"#, "time:keep"),
            ("null", "keep"),
        ] {
            assert_eq!(text::join(parse(json).unwrap(), " "), meant);
        }
    }

    #[test]
    fn a_bare_length_in_text_is_for_every_axis() {
        assert_eq!(Chunks::from_json("-1").unwrap(), [Chunks { node: None, spec: Spec::Every(Length::Whole) }]);
        assert_eq!(Chunks::from_json("[5]").unwrap(), ["5".parse().unwrap()]);
        assert!(Chunks::from_json("0").unwrap_err().to_string().contains("cannot be zero"));
    }

    #[test]
    fn mistakes_name_the_array() {
        assert!(parse(r#"{"air": [0]}"#).unwrap_err().starts_with("for 'air', a length cannot be zero"));
        assert!(parse("{'air': (1, 2)}").unwrap_err().contains("line 1 column 2"));
        assert!(parse("{}").unwrap_err().contains("names no dimension"));
    }

    #[test]
    fn a_file_saved_on_windows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let saved: Vec<u8> = "\u{feff}{\r\n\"é\": [3]\r\n}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(&file, saved).unwrap();
        assert_eq!(Chunks::from_file(file.path()).unwrap(), ["é:3".parse().unwrap()]);
    }

    #[test]
    fn never_panics() {
        crate::testing::fuzz_text(&[r#"{"a": {"time": 9}, "b": [1, -1], "c": null}"#], |json| parse(json).is_ok());
    }
}
