//! Other writers' names for the codecs that numcodecs has, and for their settings.

use serde_json::{Map, Value};

use super::settings::Settings;

type Config = Map<String, Value>;

/// What zarr-python, zarrs and imagecodecs put before a name.
const PREFIXES: [&str; 4] = [
    "numcodecs.",
    "https://codec.zarrs.dev/bytes_to_bytes/",
    "https://codec.zarrs.dev/array_to_bytes/",
    "https://codec.zarrs.dev/array_to_array/",
];
const IMAGECODECS: [&str; 2] = ["imagecodecs_", "imagecodecs."];
const SYNONYMS: [(&str, &str); 3] = [("bzip2", "bz2"), ("xz", "lzma"), ("zstandard", "zstd")];
/// By imagecodecs' numbers.
const BLOSC_COMPRESSORS: [&str; 6] = ["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"];

/// A name without what says whose it is.
pub fn bare_name(name: &str) -> &str {
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// The id and the settings by which numcodecs decodes the same bytes. A name that means nothing here stays.
pub fn in_numcodecs(name: &str, config: &Config) -> Result<(String, Config), String> {
    if let Some(own) = IMAGECODECS.iter().find_map(|prefix| name.strip_prefix(prefix)) {
        return Ok(from_imagecodecs(own, Settings(config))?.unwrap_or_else(|| (name.to_owned(), config.clone())));
    }
    let id = bare_name(name).to_ascii_lowercase();
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == id).map(|(_, id)| (*id).to_owned());
    Ok((synonym.unwrap_or(id), config.clone()))
}

/// Its `delta`, `packbits` and some others share only a name with those of numcodecs.
fn from_imagecodecs(name: &str, settings: Settings) -> Result<Option<(String, Config)>, String> {
    let (id, renamed): (_, &[(&str, &str)]) = match name {
        "deflate" if settings.flag("raw")? => return Err("deflate without zlib's header is not supported".to_owned()),
        "lz4" if !settings.flag("header")? => return Err("LZ4 without its header is not supported".to_owned()),
        "zlib" | "zlibng" | "deflate" => ("zlib", &[("level", "level")]),
        "zstd" | "bz2" | "gzip" => (name, &[("level", "level")]),
        "lz4" => (name, &[]),
        "lzma" => (name, &[("level", "preset")]),
        "blosc" => {
            (name, &[("compressor", "cname"), ("level", "clevel"), ("shuffle", "shuffle"), ("blocksize", "blocksize")])
        }
        _ => return Ok(None),
    };
    let given = renamed.iter().filter_map(|(theirs, ours)| Some(((*ours).to_owned(), settings.get(theirs)?.clone())));
    let mut config: Config = given.collect();
    if let Some(&compressor) = config.get("cname").and_then(|number| BLOSC_COMPRESSORS.get(number.as_u64()? as usize)) {
        config.insert("cname".to_owned(), compressor.into());
    }
    Ok(Some((id.to_owned(), config)))
}

/// Whether the `written` entry of a document says nothing but what the `usual` one does, and in the same words.
pub fn is_usual(written: &Value, usual: &Value) -> bool {
    let (Some(written), Some(usual)) = (written.as_object(), usual.as_object()) else { return written == usual };
    written.iter().all(|(name, value)| match name.as_str() {
        // numcodecs' own ways to say the default.
        "location" => true,
        "level" if value == -1 => true,
        // zarr-python gives the size of any item, though Blosc takes one over 255 for 1.
        "typesize" if usual.contains_key(name) && value.as_u64().is_some_and(|size| size > 255) => true,
        _ => usual.get(name).map_or(value.as_object().is_some_and(Map::is_empty), |usual| is_usual(value, usual)),
    })
}
