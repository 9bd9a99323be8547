//! The entry of an intake catalog that opens the references.

use encoding_rs::UTF_8;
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

    async fn updated(&self) -> Result<Vec<u8>> {
        let refuse =
            |problem: String| Error::invalid("--catalog", self.file.url(), format!("{problem}. It is left as it is"));
        let saved = self.file.folder.get(&self.file.name, MAX_CATALOG).await?.unwrap_or_default();
        let (text, encoding, is_malformed) = UTF_8.decode(&saved);
        if is_malformed || encoding != UTF_8 {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
            return Err(refuse(format!(
                "line {line} is not UTF-8, the only encoding that intake reads: save it as UTF-8"
            )));
        }
        let byte_order_mark = &saved[..saved.len() - text.len()];
        Ok([byte_order_mark, yaml::with_source(&text, &self.name, &self.entry).map_err(refuse)?.as_bytes()].concat())
    }
}
