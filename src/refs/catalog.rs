//! The entry of an intake catalog that opens the references.

use serde_json::{Map, Value, json};

use super::opening::url;
use super::write::File;
use super::yaml;
use crate::error::{Error, Result};
use crate::text;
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
        self.file.folder.put(&self.file.name, self.updated().await?.into()).await?;
        self.file.folder.sync().await
    }

    async fn updated(&self) -> Result<String> {
        let refuse =
            |problem: String| Error::invalid("--catalog", self.file.url(), format!("{problem}. It is left as it is"));
        let saved = self.file.folder.get(&self.file.name, MAX_CATALOG).await?.unwrap_or_default();
        let text = text::decode(&saved).ok_or_else(|| refuse("it is not text".to_owned()))?;
        let updated = yaml::with_source(&text, &self.name, &self.entry).map_err(refuse)?;
        let windows = saved.windows(2).any(|pair| pair == b"\r\n");
        Ok(if windows { updated.replace('\n', "\r\n") } else { updated })
    }
}
