//! Uncompressed Zarr v2 arrays, written and read without the library. Each value is a hash of its coordinates, so a
//! misplaced one shows.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// An array of `<u4`, in which no value is the fill value.
#[derive(Debug, Clone)]
pub struct Array {
    shape: Vec<u64>,
    chunks: Vec<u64>,
    dims: Vec<String>,
}

impl Array {
    pub fn new(shape: &[u64], chunks: &[u64]) -> Self {
        Self { shape: shape.to_vec(), chunks: chunks.to_vec(), dims: Vec::new() }
    }

    /// Names the dimensions as xarray does.
    pub fn dims(self, names: &[&str]) -> Self {
        Self { dims: names.iter().map(|&name| name.to_owned()).collect(), ..self }
    }

    pub fn write(&self, folder: impl AsRef<Path>) {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).unwrap();
        for (key, values) in self.chunks_of(&self.chunks) {
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.unwrap_or(0).to_le_bytes()).collect();
            fs::write(folder.join(key), bytes).unwrap();
        }
        let attributes = if self.dims.is_empty() { json!({}) } else { json!({"_ARRAY_DIMENSIONS": self.dims}) };
        let metadata = json!({
            "zarr_format": 2, "shape": self.shape, "chunks": self.chunks, "dtype": "<u4", "order": "C",
            "fill_value": 0, "compressor": null, "filters": null,
        });
        fs::write(folder.join(".zattrs"), attributes.to_string()).unwrap();
        fs::write(folder.join(".zarray"), metadata.to_string()).unwrap();
    }

    /// Asserts that `folder` holds exactly this array, in these `chunks`.
    #[track_caller]
    pub fn assert_at(&self, folder: impl AsRef<Path>, chunks: &[u64]) {
        let folder = folder.as_ref();
        let metadata: Value = serde_json::from_slice(&fs::read(folder.join(".zarray")).unwrap()).unwrap();
        assert_eq!((&metadata["shape"], &metadata["chunks"]), (&json!(self.shape), &json!(chunks)));
        let mut stray = files_under(folder);
        stray.retain(|key| ![".zarray", ".zattrs", ".zmetadata"].contains(&key.as_str()));
        for (key, values) in self.chunks_of(chunks) {
            let bytes = fs::read(folder.join(&key)).unwrap_or_else(|error| panic!("chunk {key}: {error}"));
            assert_eq!(bytes.len(), 4 * values.len(), "chunk {key}");
            let stored = bytes.as_chunks().0.iter().map(|&item| u32::from_le_bytes(item));
            let wrong = stored.zip(values).position(|(stored, value)| value.is_some_and(|value| value != stored));
            assert_eq!(wrong, None, "a wrong value in chunk {key}");
            stray.retain(|other| *other != key);
        }
        assert_eq!(stray, [""; 0], "stray files");
    }

    /// Each chunk's key and values, with None past the array's edge.
    fn chunks_of(&self, chunks: &[u64]) -> impl Iterator<Item = (String, Vec<Option<u32>>)> {
        let grid: Vec<u64> = self.shape.iter().zip(chunks).map(|(length, chunk)| length.div_ceil(*chunk)).collect();
        (0..grid.iter().product()).map(move |number: u64| {
            let index: Vec<u64> =
                (0..grid.len()).map(|axis| number / grid[axis + 1..].iter().product::<u64>() % grid[axis]).collect();
            let mut positions = vec![Some(0)];
            for ((&length, &chunk), &index) in self.shape.iter().zip(chunks).zip(&index) {
                let mut longer = Vec::with_capacity(positions.len() * chunk as usize);
                for outer in positions {
                    let along = index * chunk..(index + 1) * chunk;
                    longer.extend(along.map(|at| outer.filter(|_| at < length).map(|outer: u64| outer * length + at)));
                }
                positions = longer;
            }
            let key = index.iter().map(u64::to_string).reduce(|key, part| key + "." + &part);
            (key.unwrap_or_else(|| "0".to_owned()), positions.into_iter().map(|at| at.map(hash)).collect())
        })
    }
}

fn hash(position: u64) -> u32 {
    let mixed = (position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32).max(1)
}

/// A group without consolidated metadata.
pub fn write_group(folder: impl AsRef<Path>, arrays: &[(&str, &Array)]) {
    let folder = folder.as_ref();
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(".zgroup"), r#"{"zarr_format": 2}"#).unwrap();
    arrays.iter().for_each(|(name, array)| array.write(folder.join(name)));
}

/// Sorted, and relative to `folder`, which may be absent or changing.
pub fn files_under(folder: impl AsRef<Path>) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.path().is_dir() {
            files.extend(files_under(entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

pub fn copy_folder(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    for key in files_under(&from) {
        let copy = to.as_ref().join(&key);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(from.as_ref().join(key)).unwrap()).unwrap();
    }
}

/// Whether a reader could open any array or group under `folder`.
pub fn opens(folder: impl AsRef<Path>) -> bool {
    let documents = [".zarray", ".zgroup", ".zmetadata", "zarr.json"];
    files_under(folder).iter().any(|key| documents.contains(&key.rsplit('/').next().unwrap_or(key)))
}
