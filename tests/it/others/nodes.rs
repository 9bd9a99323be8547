//! Small stores, built to another writer's layout.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Array, Sandbox, write_group};

pub fn put(sandbox: &Sandbox, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
    fs::write(sandbox.path(name), bytes).unwrap();
}

pub fn group(sandbox: &Sandbox, path: &str, attributes: Value) {
    write_group(sandbox.path(path), &[]);
    put(sandbox, &format!("{path}/.zattrs"), attributes.to_string());
}

/// In chunks of two along each axis.
pub fn array(sandbox: &Sandbox, path: &str, dims: &[(&str, u64)], attributes: Value) -> Array {
    let (names, shape): (Vec<&str>, Vec<u64>) = dims.iter().copied().unzip();
    let array = Array::new(&shape, &vec![2; shape.len()]).dims(&names);
    array.write(sandbox.path(path));
    sandbox.edit_json(&format!("{path}/.zattrs"), |own| {
        own["_ARRAY_DIMENSIONS"] = json!(names);
        own.as_object_mut().unwrap().extend(attributes.as_object().unwrap().clone());
    });
    array
}

/// An array of Zarr v3 with `changes` to its document.
pub fn v3_array(sandbox: &Sandbox, path: &str, changes: Value) {
    let mut document = json!({"zarr_format": 3, "node_type": "array", "shape": [4], "data_type": "int16", "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2]}},
        "chunk_key_encoding": {"name": "default"}, "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]});
    document.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    put(sandbox, &format!("{path}/zarr.json"), document.to_string());
}
