//! Files that a command writes beside its work: a report, or a picture.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

const ZARR_DOCUMENTS: [&str; 5] = ["zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"];

/// Why `path` must not or cannot be written, if so. `kept` are the real paths of the job's own files and stores.
pub fn problem(path: &Path, kept: &[(&str, PathBuf)]) -> Option<String> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let name = path.file_name().unwrap_or_default();
    let real =
        path.canonicalize().or_else(|_| folder.canonicalize().map(|folder| folder.join(name))).unwrap_or_default();
    if let Some((role, _)) = kept.iter().find(|(_, kept)| real.starts_with(kept)) {
        return Some(format!("it is, or lies inside {role}; name a file elsewhere"));
    }
    if ZARR_DOCUMENTS.iter().any(|document| real.ends_with(document)) {
        return Some("that is the name of a Zarr store's own document; choose another".to_owned());
    }
    if path.is_dir() {
        return Some("it is a folder; name a file".to_owned());
    }
    let denied = access(if path.exists() { path } else { folder }, Access::WRITE_OK).err()?;
    Some(format!("{}; name a file in a folder that you can write to", std::io::Error::from(denied)))
}
