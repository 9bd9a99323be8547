//! How Python's fsspec reaches a store, and the line that opens the references. Keys are never part of it.

use serde_json::{Map, Value, json};

use crate::store::Store;
use crate::text::join;

/// A key as fsspec names it.
pub fn url(store: &Store, key: &str) -> String {
    format!("{}/{key}", store.url("").trim_end_matches('/'))
}

/// fsspec's name for a kind of store, and the arguments that reach this one.
#[derive(PartialEq)]
pub struct Reach {
    pub protocol: String,
    pub options: Map<String, Value>,
}

impl Reach {
    pub fn new(store: &Store, anon: bool) -> Self {
        let protocol = url(store, "")
            .split_once("://")
            .filter(|_| store.local_path().is_none())
            .map(|(scheme, _)| scheme.to_owned());
        let protocol = protocol.unwrap_or_else(|| "file".to_owned());
        let mut options = Map::new();
        if let Some(endpoint) = store.endpoint().filter(|_| protocol == "s3" || protocol == "gs") {
            options.insert("endpoint_url".to_owned(), json!(endpoint));
        }
        if protocol == "s3" && store.is_virtual_hosted() {
            options.insert("config_kwargs".to_owned(), json!({"s3": {"addressing_style": "virtual"}}));
        }
        match protocol.as_str() {
            "gs" if anon => options.insert("token".to_owned(), json!("anon")),
            "s3" | "az" if anon => options.insert("anon".to_owned(), json!(true)),
            _ => None,
        };
        Self { protocol, options }
    }
}

/// The arguments of fsspec's reference file system, apart from the references' own URL.
pub fn storage_options(references: &Reach, parts: &Reach) -> Map<String, Value> {
    let mut options = Map::new();
    if !references.options.is_empty() {
        options.insert("target_options".to_owned(), references.options.clone().into());
    }
    options.insert("remote_protocol".to_owned(), json!(parts.protocol));
    if parts.protocol != "file" {
        // Zarr reads the chunks asynchronously, but the references themselves must be read the plain way.
        let mut remote = parts.options.clone();
        remote.insert("asynchronous".to_owned(), json!(true));
        options.insert("remote_options".to_owned(), remote.into());
    }
    options
}

pub fn with_xarray(url: &str, options: Map<String, Value>) -> String {
    let (url, options) = (python(&url.into()), python(&options.into()));
    format!(
        "import xarray as xr; ds = xr.open_dataset({url}, engine=\"kerchunk\", chunks={{}}, storage_options={options})"
    )
}

pub fn with_intake(url: &str, catalog: Reach, name: &str) -> String {
    let options =
        (!catalog.options.is_empty()).then(|| format!(", storage_options={}", python(&catalog.options.into())));
    let (url, name) = (python(&url.into()), python(&name.into()));
    format!("import intake; ds = intake.open_catalog({url}{})[{name}].to_dask()", join(options, ""))
}

fn python(value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::String(text) => quoted(text),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                join(members.iter().map(|(name, value)| format!("{}: {}", quoted(name), python(value))), ", ")
            )
        }
        other => other.to_string(),
    }
}

/// A string that Python and YAML both read as exactly `text`.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", join(escaped, ""))
}
