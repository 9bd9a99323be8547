//! Says what a location holds when it is not a Zarr dataset.

use std::io::Read;

use super::keys::{self, V2_ARRAY, V2_GROUP, V3_NODE};
use crate::error::Error;
use crate::key;
use crate::store::{Children, Store};

const AS_SOURCE: &str = "give the file, or its folder, as the source of a job";

/// A kind of file: its first bytes, its extensions, its name, and the way to Zarr.
type FileKind = (&'static [&'static [u8]], &'static [&'static str], &'static str, &'static str);

const FILES: [FileKind; 6] = [
    (&[b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"], &[], "a NetCDF or HDF5 file", AS_SOURCE),
    (&[b"\x0e\x03\x13\x01"], &["hdf4", "h4"], "an HDF4 file", "convert it with h4toh5 or ncl_convert2nc"),
    (&[b"\x1f\x8b", b"BZh", b"\xfd7zXZ"], &["gz", "bz2", "xz"], "a compressed file", "decompress it first"),
    (&[b"<!DOC", b"<!doc", b"<html", b"<?xml"], &[], "a web page", "its download failed: fetch it again"),
    (&[b"GRIB"], &["grib", "grb", "grib1", "grib2", "grb2"], "a GRIB file", "convert it with xarray and cfgrib"),
    (
        &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"],
        &["tif", "tiff", "btf"],
        "a TIFF file",
        "convert it with bioformats2raw, tifffile or rioxarray",
    ),
];

fn recognise(name: &str, start: &[u8]) -> Option<&'static FileKind> {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default();
    let by_content = FILES.iter().find(|kind| kind.0.iter().any(|magic| start.starts_with(magic)));
    by_content.or_else(|| FILES.iter().find(|kind| kind.1.contains(&extension.as_str())))
}

/// What a file is that starts like this, and the way to read it.
pub fn by_start(start: &[u8]) -> Option<String> {
    recognise("", start).map(|(_, _, what, remedy)| format!("it is {what}; {remedy}"))
}

fn no_dataset(store: &Store, hint: String) -> Error {
    Error::NoDataset { location: store.url(""), hint }
}

/// The refusal of a local file, which has no keys to ask for.
pub async fn by_file(store: &Store) -> Option<Error> {
    let path = store.local_path()?.to_owned();
    let sniff = move || {
        let mut start = Vec::new();
        path.is_file()
            .then(|| std::fs::File::open(&path).and_then(|file| file.take(8).read_to_end(&mut start)).ok())?;
        let name = path.file_name()?.to_string_lossy();
        Some(match recognise(&name, &start) {
            Some((_, _, what, remedy)) => format!("it is {what}; {remedy}"),
            None if keys::is_metadata_key(&name) => format!("give the folder that holds {name}"),
            None => "it is a file, and not NetCDF, HDF5, a zipped Zarr store or kerchunk references".to_owned(),
        })
    };
    Some(no_dataset(store, tokio::task::spawn_blocking(sniff).await.ok()??))
}

/// Version 1 has a file for each branch, and version 2 one for all.
async fn is_icechunk(store: &Store, folders: Option<&Vec<String>>) -> bool {
    let has = async |key| matches!(store.head(key).await, Ok(Some(_)));
    let has_folder = |name: &str| folders.is_some_and(|folders| folders.iter().any(|folder| folder == name));
    match folders {
        Some(_) => has_folder("snapshots") && (has_folder("refs") || has_folder("manifests") || has("repo").await),
        None => has("refs/branch.main/ref.json").await || has("repo").await,
    }
}

/// The refusal of a location that has no Zarr metadata.
pub async fn by_listing(store: &Store, children: Option<Children>) -> Error {
    let is_listed = children.is_some();
    let Children { folders, files } = children.unwrap_or(Children { folders: Vec::new(), files: Vec::new() });
    let url = store.url("");
    let name = key::base_name(url.trim_end_matches('/'));
    if files.iter().any(|file| file == "attributes.json") || (name.ends_with(".n5") && !folders.is_empty()) {
        return no_dataset(store, "it is an N5 container; convert it with TensorStore".to_owned());
    }
    if is_icechunk(store, is_listed.then_some(&folders)).await {
        let hint = "it is an Icechunk repository, which keeps no Zarr keys; open it with icechunk, and write a plain \
                    Zarr store with xarray or zarr-python";
        return no_dataset(store, hint.to_owned());
    }
    if let Some((_, _, what, remedy)) = recognise(name, &[]).filter(|_| store.local_path().is_none()) {
        return no_dataset(store, format!("by its name it is {what}; {remedy}"));
    }
    for folder in folders.iter().take(8) {
        for document in [V3_NODE, V2_GROUP, V2_ARRAY] {
            if let Ok(Some(_)) = store.head(&key::join(folder, document)).await {
                return no_dataset(store, format!("there is one inside it, at {}", store.url(folder)));
            }
        }
    }
    let hint = match files.iter().find_map(|file| Some((file, recognise(file, &[])?))) {
        Some((file, (_, _, what, remedy))) => format!("it holds {what}, {file}; {remedy}"),
        None if folders.is_empty() && files.is_empty() => "nothing was found there; check the path".to_owned(),
        None => format!("it has no {V3_NODE}, {V2_GROUP} or {V2_ARRAY}; if a job is writing it, that is not finished"),
    };
    no_dataset(store, hint)
}
