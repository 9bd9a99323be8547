//! References in JSON: version 0 is a map from keys, version 1 has it under `refs`, with `templates` and `gen`.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use super::generate::Generator;
use super::origins::Origins;
use super::splitter::{Pair, Splitter};
use super::table::{Keyed, Reference, byte_range};
use super::template::Templates;
use crate::error::{Error, Result};
use crate::json::excerpt;
use crate::key;
use crate::store::handle::Store;
use crate::store::policy::Policy;
use crate::store::span::Part;
use crate::units::MIB;

const MAX_URL: usize = 16 << 10;

/// `None` if there is no such file.
pub async fn open(
    folder: &Store,
    name: &str,
    origins: &Origins,
    policy: &Policy,
) -> Result<Option<(Keyed, Templates)>> {
    let Some(size) = folder.length(name).await? else { return Ok(None) };
    let unusable = |problem: String| Error::metadata(folder.url(name), problem);
    // An eighth each for the slice being read, the member being cut out and its decoded copy.
    let eighth = policy.index_memory / 8;
    let (mut splitter, mut parser) = (Splitter::new(eighth), Parser::new(5 * eighth));
    let step = eighth.clamp(MIB / 16, 16 * MIB);
    for start in (0..size).step_by(step as usize) {
        let part = if size <= step { Part::Whole { limit: size } } else { Part::Range(start..size.min(start + step)) };
        let bytes =
            folder.get_part(name, part).await?.ok_or_else(|| unusable("it was removed meanwhile".to_owned()))?;
        splitter.feed(&bytes, |pair| parser.take(pair)).map_err(unusable)?;
    }
    let (keyed, templates) = splitter.finish().and_then(|()| parser.finish()).map_err(unusable)?;
    for url in keyed.table.urls() {
        origins.admit(&origins.expand(&templates, &url)?)?;
    }
    Ok(Some((keyed, templates)))
}

/// Whether the file `name`, of `size` bytes, is references. It is read as far as their first Zarr document.
pub async fn is_json_references(folder: &Store, name: &str, size: u64) -> Result<bool> {
    const DOCUMENTS: [&str; 3] = [".zgroup", ".zarray", "zarr.json"];
    let (mut splitter, mut has_document) = (Splitter::new(1024 * MIB), false);
    for start in (0..size).step_by(MIB as usize) {
        let bytes = folder.get_part(name, Part::Range(start..size.min(start + MIB))).await?.unwrap_or_default();
        let is_sound = splitter.feed(&bytes, |Pair { in_refs, key, value }| {
            if !in_refs && ["version", "templates", "gen"].contains(&key.as_str()) {
                return Ok(());
            }
            has_document |= DOCUMENTS.contains(&key::base_name(&key));
            insert(&mut Keyed::new(u64::MAX), &key, value)
        });
        if is_sound.is_err() || has_document {
            return Ok(is_sound.is_ok());
        }
    }
    Ok(false)
}

pub struct Parser {
    keyed: Keyed,
    cap: u64,
    templates: Templates,
    generators: Vec<Generator>,
}

impl Parser {
    pub fn new(cap: u64) -> Self {
        Self { keyed: Keyed::new(cap), cap, templates: Templates::default(), generators: Vec::new() }
    }

    pub fn take(&mut self, Pair { in_refs, key, value }: Pair<'_>) -> Result<(), String> {
        match key.as_str() {
            "version" if !in_refs && matches!(value, "0" | "1") => {}
            "version" if !in_refs => return Err(format!("version {} of the format is not supported", excerpt(value))),
            "templates" if !in_refs => self.templates = self.section(&key, value)?,
            "gen" if !in_refs => self.generators = self.section(&key, value)?,
            _ => insert(&mut self.keyed, &key, value)?,
        }
        Ok(())
    }

    fn section<T: DeserializeOwned>(&mut self, key: &str, value: &str) -> Result<T, String> {
        // Parsed, a list of one-digit numbers takes this many times the room of its text.
        self.keyed.table.charge(value.len() * if key == "gen" { 16 } else { 4 })?;
        serde_json::from_str(value).map_err(|error| format!("'{key}' is malformed: {}", excerpt(&error.to_string())))
    }

    pub fn finish(mut self) -> Result<(Keyed, Templates), String> {
        for generator in &self.generators {
            generator.expand(&self.templates, self.cap, &mut self.keyed)?;
        }
        self.keyed.sort();
        Ok((self.keyed, self.templates))
    }
}

/// Adds the reference that the JSON text `value` spells.
pub fn insert(keyed: &mut Keyed, key: &str, value: &str) -> Result<(), String> {
    let malformed = || format!("the value of '{}', {}, is no kerchunk reference", excerpt(key), excerpt(value));
    let text: String;
    let reference = match value.as_bytes().first() {
        Some(b'{') => Reference::Inline(value.as_bytes()),
        Some(b'"') => {
            text = serde_json::from_str(value).map_err(|_| malformed())?;
            Reference::Inline(text.as_bytes())
        }
        Some(b'[') if value.len() <= MAX_URL => match serde_json::from_str::<(Cow<str>, i64, i64)>(value) {
            Ok((url, offset, length)) => {
                let range = byte_range(offset.into(), length.into()).map_err(|_| malformed())?;
                Reference::Stored { url, range: Some(range).filter(|range| range.end > 0) }
            }
            Err(_) => Reference::Stored {
                url: serde_json::from_str::<(Cow<str>,)>(value).map_err(|_| malformed())?.0,
                range: None,
            },
        },
        _ if value == "null" => Reference::Absent,
        _ => return Err(malformed()),
    };
    keyed.insert(key, reference)
}
