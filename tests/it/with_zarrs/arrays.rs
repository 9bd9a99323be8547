//! Arrays that zarrs writes and reads.

use std::path::Path;
use std::sync::Arc;

use rechunk::zarrs::array::{Array, ArrayBytes};
use rechunk::zarrs::storage::{ReadableWritableListableStorage as Storage, StoreKey};
use serde_json::{Value, json};
use zarrs_filesystem::FilesystemStore;

pub fn on_disk(folder: impl AsRef<Path>) -> Storage {
    Arc::new(FilesystemStore::new(folder).unwrap())
}

pub fn little_endian() -> Value {
    json!({"name": "bytes", "configuration": {"endian": "little"}})
}

/// The `zarr.json` of an array of shape (12, 10, 14), in chunks of (1, 10, 14).
pub fn v3(data_type: &str, fill_value: Value, codecs: Value) -> Value {
    json!({
        "zarr_format": 3, "node_type": "array", "shape": [12, 10, 14], "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1, 10, 14]}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": fill_value, "codecs": codecs,
    })
}

/// The `.zarray` of the same.
pub fn v2(dtype: &str, order: &str, filters: Value, compressor: Value) -> Value {
    json!({
        "zarr_format": 2, "shape": [12, 10, 14], "chunks": [1, 10, 14], "dtype": dtype, "order": order,
        "fill_value": 7, "filters": filters, "compressor": compressor,
    })
}

pub fn put_document(storage: &Storage, name: &str, document: &Value) {
    let file = if document["zarr_format"] == 2 { ".zarray" } else { "zarr.json" };
    storage.set(&StoreKey::new(format!("{name}/{file}")).unwrap(), document.to_string().into()).unwrap();
}

pub fn document(storage: &Storage, key: &str) -> Value {
    serde_json::from_slice(&storage.get(&StoreKey::new(key).unwrap()).unwrap().unwrap()).unwrap()
}

/// Writes seeded noise, in which only the bits of `mask` may be set in a byte. The first chunk stays absent.
pub fn write(storage: &Storage, name: &str, document: &Value, mask: u8) {
    put_document(storage, name, document);
    let array = Array::open(storage.clone(), &format!("/{name}")).unwrap();
    let mut region: Vec<_> = array.shape().iter().map(|&length| 0..length).collect();
    region[0].start = 1;
    let count: u64 = region.iter().map(|range| range.end - range.start).product();
    let mut random = fastrand::Rng::with_seed(count);
    let stored = match array.data_type().fixed_size() {
        Some(item) => {
            let mut bytes = vec![0; count as usize * item];
            random.fill(&mut bytes);
            bytes.iter_mut().for_each(|byte| *byte &= mask);
            array.store_array_subset(&region, ArrayBytes::new_flen(bytes))
        }
        None => {
            let strings: Vec<String> =
                (0..count).map(|number| "é".repeat(random.usize(..9)) + &number.to_string()).collect();
            array.store_array_subset(&region, strings)
        }
    };
    stored.unwrap();
}

/// Asserts that zarrs finds the same values in both, and the target in other chunks.
#[track_caller]
pub fn assert_same(storage: &Storage, source: &str, target: &str) {
    let [source_array, target_array] =
        [source, target].map(|name| Array::open(storage.clone(), &format!("/{name}")).expect(name));
    let [expected, found] = [&source_array, &target_array]
        .map(|array| array.retrieve_array_subset::<ArrayBytes>(&array.subset_all()).expect(target));
    assert!(found == expected, "{target} has other values than {source}");
    assert_eq!(target_array.shape(), source_array.shape());
    assert_ne!(target_array.chunk_grid_shape(), source_array.chunk_grid_shape());
}
