//! The entry of an intake catalog that opens the references.

use std::str::Utf8Error;

use serde_json::{Map, Value, json};

use super::file::File;
use super::opening::url;
use super::yaml;
use crate::error::{Error, Result};
use crate::units::MIB;

const MAX_CATALOG: u64 = 16 * MIB;
/// intake runs its arguments through Jinja, more than once, so these cannot be escaped.
const TEMPLATE_MARKS: [&str; 3] = ["{{", "{%", "{#"];

/// Checks all that can be checked of a catalog before the references are written.
pub struct Catalog {
    pub file: File,
    pub name: String,
    entry: Value,
}

impl Catalog {
    pub async fn prepare(
        file: File,
        name: String,
        description: String,
        references: &str,
        options: Map<String, Value>,
    ) -> Result<Self> {
        if name.trim().is_empty() {
            return Err(Error::invalid("--catalog-name", name, "give the entry a name"));
        }
        let texts = options.values().filter_map(|options| options["endpoint_url"].as_str()).chain([references]);
        if let Some(text) = texts.into_iter().find(|text| TEMPLATE_MARKS.iter().any(|mark| text.contains(mark))) {
            let problem = format!("intake would take the braces in {text} for a template: choose a path without them");
            return Err(Error::invalid("--catalog", file.url(), problem));
        }
        // Local references stay with their catalog when the folder is moved or mounted elsewhere.
        let beside = references.strip_prefix(&url(&file.folder, "")).filter(|_| file.folder.local_path().is_some());
        let mut storage_options = Map::new();
        let place = beside.map_or(references.to_owned(), |relative| format!("{{{{CATALOG_DIR}}}}/{relative}"));
        storage_options.insert("fo".to_owned(), place.into());
        storage_options.extend(options);
        let entry = json!({
            "description": description,
            "driver": "zarr",
            "args": {
                "urlpath": "reference://",
                "consolidated": false,
                "zarr_format": 2,
                "chunks": {},
                "storage_options": storage_options,
            },
        });
        let catalog = Self { file, name, entry };
        catalog.updated().await?;
        Ok(catalog)
    }

    pub async fn write(&self) -> Result<()> {
        // Read again: someone may have added an entry while the references were written.
        self.file.folder.replace(&self.file.name, self.updated().await?.into()).await
    }

    async fn updated(&self) -> Result<String> {
        let refuse =
            |problem: String| Error::invalid("--catalog", self.file.url(), format!("{problem}. It is left as it is"));
        let saved = self.file.folder.get(&self.file.name, MAX_CATALOG).await?.unwrap_or_default();
        let not_utf8 = |error: Utf8Error| {
            let line = saved[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            refuse(format!("line {line} is not UTF-8, the only encoding that intake reads: save it as UTF-8"))
        };
        let saved = str::from_utf8(&saved).map_err(not_utf8)?;
        edit_lines(saved, |text| yaml::with_source(text, &self.name, &self.entry)).map_err(refuse)
    }
}

/// Edits text whose lines end in `\n`. What the edit does not touch keeps its bytes, and new lines end as the first does.
fn edit_lines(saved: &str, edit: impl FnOnce(&str) -> Result<String, String>) -> Result<String, String> {
    let body = saved.trim_start_matches('\u{feff}');
    let mark = &saved[..saved.len() - body.len()];
    let ending = match body.find(['\r', '\n']).map(|at| &body[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) => &rest[..1],
        None => "\n",
    };
    let old: Vec<&str> = body.split_inclusive(if body.contains('\n') { '\n' } else { '\r' }).collect();
    let plain: Vec<String> = old.iter().map(|line| format!("{}\n", line.trim_end_matches(['\r', '\n']))).collect();
    let edited = edit(&plain.concat())?;
    let new: Vec<&str> = edited.split_inclusive('\n').collect();

    let before = plain.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let after =
        plain[before..].iter().rev().zip(new[before..].iter().rev()).take_while(|(old, new)| old == new).count();
    let mut text = [mark, &old[..before].concat()].concat();
    if before > 0 && !text.ends_with(['\r', '\n']) {
        text += ending;
    }
    Ok(text + &new[before..new.len() - after].concat().replace('\n', ending) + &old[old.len() - after..].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_an_edit_does_not_touch_keep_their_bytes() {
        let insert = |saved| edit_lines(saved, |text| Ok(text.replace("b\n", "b\nnew\n"))).unwrap();
        assert_eq!(insert("\u{feff}é\r\nb\nc\r\nd"), "\u{feff}é\r\nb\nnew\r\nc\r\nd");
        assert_eq!(insert("a\rb"), "a\rb\rnew\r");
        assert_eq!(edit_lines("", |_| Ok("a\n".to_owned())).unwrap(), "a\n");
    }
}
