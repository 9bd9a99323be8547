//! Converting between versions 0.4 and 0.5.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::json::{Object, Raw, excerpt, raw};
use crate::key;
use crate::zarr::dataset::Group;
use crate::zarr::format::ZarrFormat;

/// In 0.4 these carry their own `version`.
const VERSIONED: [&str; 4] = ["multiscales", "plate", "well", "image-label"];
const UNVERSIONED: [&str; 4] = ["omero", "labels", "bioformats2raw.layout", "series"];

/// The attributes of a group of an OME-Zarr dataset in the version that goes with the other format.
pub fn convert(group: &Group, to: ZarrFormat) -> Result<Object> {
    let converted = match to {
        ZarrFormat::V2 => to_0_4(group.attributes.clone()),
        ZarrFormat::V3 => to_0_5(group.attributes.clone()),
    };
    converted.map_err(|version| {
        let problem = format!(
            "group '{}' is OME-Zarr {}, and only 0.4 and 0.5 convert into one another; keep the source's format",
            key::shown(&group.path),
            excerpt(version.as_str().unwrap_or("of an unknown version"))
        );
        Error::invalid("--zarr-format", to, problem)
    })
}

/// The error is the version found.
fn to_0_5(mut attributes: Object) -> Result<Object, Value> {
    let mut ome = Object::default();
    for name in VERSIONED {
        let Some(value) = attributes.remove(name) else { continue };
        let unversioned = edit(value, |entry| {
            let version = entry.get("version").unwrap_or(json!("0.4"));
            // Plates and labels kept their form through the early versions; images gained typed axes in 0.4.
            let typed_axes = entry.get("axes").is_some_and(|axes| axes[0].is_object());
            if name == "multiscales" && (version != "0.4" || !typed_axes) {
                return Err(entry.get("version").unwrap_or_default());
            }
            entry.remove("version");
            Ok(())
        });
        ome.set_raw(name, unversioned?);
    }
    for name in UNVERSIONED {
        if let Some(value) = attributes.remove(name) {
            ome.set_raw(name, value);
        }
    }
    if !ome.is_empty() {
        ome.set("version", json!("0.5"));
        attributes.set_raw("ome", raw(&ome));
    }
    Ok(attributes)
}

fn to_0_4(mut attributes: Object) -> Result<Object, Value> {
    let Some(mut ome) = attributes.object("ome") else { return Ok(attributes) };
    if let Some(version) = ome.get("version").filter(|version| version != "0.5") {
        return Err(version);
    }
    ome.remove("version");
    attributes.remove("ome");
    for (name, mut value) in ome.into_members() {
        if VERSIONED.contains(&name.as_str()) {
            value = edit(value, |entry| {
                entry.set("version", json!("0.4"));
                Ok(())
            })?;
        }
        attributes.set_raw(&name, value);
    }
    Ok(attributes)
}

/// Changes an object, or each object of a list.
fn edit(value: Raw, change: impl Fn(&mut Object) -> Result<(), Value>) -> Result<Raw, Value> {
    let one = |value: Raw| match Object::from_raw(&value) {
        Some(mut entry) => change(&mut entry).map(|()| raw(&entry)),
        None => Ok(value),
    };
    match serde_json::from_str::<Vec<Raw>>(value.get()) {
        Ok(entries) => Ok(raw(&entries.into_iter().map(one).collect::<Result<Vec<_>, _>>()?)),
        Err(_) => one(value),
    }
}
