//! OME-Zarr: version 0.4 is Zarr v2 with its keys among a group's attributes, 0.5 is Zarr v3 with them under `ome`.

use serde_json::{Value, json};

use super::array::Array;
use super::dataset::Group;
use super::format::ZarrFormat;
use crate::error::{Error, Result};
use crate::json::{Object, Raw, excerpt, raw};
use crate::key;

/// In 0.4 these carry their own `version`.
const VERSIONED: [&str; 4] = ["multiscales", "plate", "well", "image-label"];
const UNVERSIONED: [&str; 4] = ["omero", "labels", "bioformats2raw.layout", "series"];

fn get(attributes: &Object, name: &str) -> Value {
    attributes.object("ome").as_ref().unwrap_or(attributes).get(name).unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn paths(entries: &Value) -> impl Iterator<Item = &str> {
    list(entries)
        .filter_map(|entry| entry.as_str().or(entry["path"].as_str()))
        .map(|path| path.trim_start_matches("./"))
}

/// The nodes that a group's attributes point to, which is all that can be known where a store cannot list.
pub fn members(attributes: &Object) -> Vec<String> {
    let [multiscales, plate, well, labels, series] =
        ["multiscales", "plate", "well", "labels", "series"].map(|name| get(attributes, name));
    let lists =
        list(&multiscales).map(|image| &image["datasets"]).chain([&plate["wells"], &well["images"], &labels, &series]);
    let mut members: Vec<String> =
        lists.flat_map(paths).filter(|path| key::is_contained(path)).map(str::to_owned).collect();
    if multiscales.is_array() {
        members.push("labels".to_owned());
    }
    members
}

/// Marks the levels of a group's images among `arrays`, which are sorted by path, and names their axes.
pub fn name_axes(group: &Group, arrays: &mut [Array]) {
    for image in list(&get(&group.attributes, "multiscales")) {
        let name = |axis: &Value| axis.as_str().or(axis["name"].as_str()).map(str::to_owned);
        let mut names: Vec<Option<String>> = list(&image["axes"]).map(name).collect();
        if names.is_empty() && ["0.1", "0.2"].contains(&image["version"].as_str().unwrap_or_default()) {
            names = "tczyx".chars().map(|name| Some(name.into())).collect();
        }
        for path in paths(&image["datasets"]).map(|path| key::join(&group.path, path)) {
            let Ok(at) = arrays.binary_search_by(|array| array.path.cmp(&path)) else { continue };
            let array = &mut arrays[at];
            if !names.is_empty() && names.len() == array.shape.len() {
                array.in_pyramid = true;
                if array.dims.iter().all(Option::is_none) {
                    array.dims.clone_from(&names);
                }
            }
        }
    }
}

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
