//! The names of a dataset's objects.

use serde_json::Value;

use crate::json::excerpt;
use crate::key;

pub const V3_NODE: &str = "zarr.json";
pub const V2_ARRAY: &str = ".zarray";
pub const V2_GROUP: &str = ".zgroup";
pub const V2_ATTRIBUTES: &str = ".zattrs";
pub const V2_CONSOLIDATED: &str = ".zmetadata";
/// The description that bioformats2raw puts beside the images.
pub const OME_XML: &str = "METADATA.ome.xml";

/// Whether a key names a metadata document, at any depth.
pub fn is_metadata_key(key: &str) -> bool {
    [V3_NODE, V2_ARRAY, V2_GROUP, V2_ATTRIBUTES, V2_CONSOLIDATED, OME_XML].contains(&key::base_name(key))
}

/// Whether a metadata document only adds to a node of Zarr v2, which opens without it.
pub fn is_supplement(key: &str) -> bool {
    [V2_ATTRIBUTES, V2_CONSOLIDATED].contains(&key::base_name(key))
}

/// Whether a key below an array could name one of its objects: `0.1`, `0/1`, `c/0/1`, `c.0.1` or `c`.
pub fn is_chunk_name(name: &str) -> bool {
    let numbers = name.strip_prefix("c/").or(name.strip_prefix("c.")).unwrap_or(name);
    name == "c"
        || numbers.split(['.', '/']).all(|number| !number.is_empty() && number.bytes().all(|b| b.is_ascii_digit()))
}

/// How an object's index becomes its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Keys {
    /// Whether keys start with `c`, as they do by default in v3.
    pub prefixed: bool,
    pub separator: char,
}

impl Keys {
    pub const V2: Self = Self { prefixed: false, separator: '.' };
    pub const V3: Self = Self { prefixed: true, separator: '/' };

    pub(super) fn from_v3(encoding: &Value) -> Result<Self, String> {
        match encoding.as_str().or(encoding["name"].as_str()) {
            Some("default") => Self::V3,
            Some("v2") => Self::V2,
            _ => return Err(format!("its chunk key encoding {} is not supported", excerpt(&encoding.to_string()))),
        }
        .with_separator(&encoding["configuration"]["separator"])
    }

    pub(super) fn with_separator(self, separator: &Value) -> Result<Self, String> {
        match separator.as_str() {
            Some(".") => Ok(Self { separator: '.', ..self }),
            Some("/") => Ok(Self { separator: '/', ..self }),
            None if separator.is_null() => Ok(self),
            _ => Err(format!("its key separator {} is neither \".\" nor \"/\"", excerpt(&separator.to_string()))),
        }
    }

    pub fn key(self, index: &[u64]) -> String {
        use std::fmt::Write;
        let mut key = String::from(if self.prefixed { "c" } else { "" });
        for i in index {
            if !key.is_empty() {
                key.push(self.separator);
            }
            write!(key, "{i}").expect("a string takes any text");
        }
        if key.is_empty() { "0".to_owned() } else { key }
    }

    /// The inverse of [`Self::key`]. Other spellings of the same numbers name no object.
    pub fn index(self, key: &str, rank: usize) -> Option<Vec<u64>> {
        if rank == 0 {
            return (key == self.key(&[])).then(Vec::new);
        }
        let numbers = if self.prefixed { key.strip_prefix('c')?.strip_prefix(self.separator)? } else { key };
        let number = |text: &str| text.parse().ok().filter(|_| text == "0" || !text.starts_with(['0', '+']));
        numbers.split(self.separator).map(number).collect::<Option<Vec<u64>>>().filter(|index| index.len() == rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_indices_correspond_one_to_one() {
        let cases: [(Keys, &[u64], &str); 4] =
            [(Keys::V2, &[], "0"), (Keys::V3, &[], "c"), (Keys::V2, &[10, 0], "10.0"), (Keys::V3, &[1, 2], "c/1/2")];
        for (keys, index, key) in cases {
            assert_eq!(keys.key(index), key);
            assert_eq!(keys.index(key, index.len()).as_deref(), Some(index));
        }
        crate::testing::fuzz_text(&["c/1/20"], |key| {
            Keys::V3.index(key, 2).inspect(|index| assert_eq!(Keys::V3.key(index), key)).is_some()
        });
    }

    #[test]
    fn metadata_is_known_by_its_last_name() {
        assert!(is_metadata_key("a/.zarray") && !is_metadata_key("zarr.json/0"));
    }
}
