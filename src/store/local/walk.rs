//! Listing folders, through symbolic links but never round in a circle.

use std::fs::{self, DirEntry, Metadata, ReadDir};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{failed, is_absent};
use crate::error::Result;
use crate::store::entry::{Children, Entry};

const BATCH: usize = 1024;

pub fn entry(path: String, metadata: &Metadata, through_link: bool) -> Entry {
    let version = format!("{}-{}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    Entry { key: path, size: metadata.len(), version, through_link }
}

/// Other processes may remove what is being listed.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
}

/// Whether `link` leads to a folder that its own path passes through or lies in.
fn leads_back(link: &Path) -> bool {
    let Ok(real) = link.canonicalize() else { return true };
    link.ancestors().skip(1).any(|folder| folder.canonicalize().is_ok_and(|folder| folder.starts_with(&real)))
}

/// A depth-first walk that can pause.
pub struct Walk {
    start: Option<PathBuf>,
    /// The open folders, and whether a link led to each.
    open: Vec<(ReadDir, PathBuf, bool)>,
}

impl Walk {
    pub fn new(folder: &str) -> Self {
        Self { start: Some(folder.into()), open: Vec::new() }
    }

    pub fn is_over(&self) -> bool {
        self.open.is_empty()
    }

    pub fn next_batch(&mut self) -> Result<Vec<Entry>> {
        if let Some(start) = self.start.take() {
            self.enter(&start, false).map_err(|error| failed(start, error))?;
        }
        let mut batch = Vec::new();
        while let Some((names, folder, linked)) = self.open.last_mut().filter(|_| batch.len() < BATCH) {
            let linked = *linked;
            match unless_gone(names.next().transpose()).map_err(|error| failed(folder, error))?.flatten() {
                Some(found) => batch.extend(self.visit(&found, linked).map_err(|error| failed(found.path(), error))?),
                None => drop(self.open.pop()),
            }
        }
        Ok(batch)
    }

    fn enter(&mut self, folder: &Path, linked: bool) -> io::Result<()> {
        self.open.extend(unless_gone(fs::read_dir(folder))?.map(|names| (names, folder.to_owned(), linked)));
        Ok(())
    }

    fn visit(&mut self, found: &DirEntry, linked: bool) -> io::Result<Option<Entry>> {
        let Some(own) = unless_gone(found.metadata())? else { return Ok(None) };
        let (path, is_link) = (found.path(), own.is_symlink());
        // A broken link is listed, so that reading it fails: left out, it would be taken for fill.
        let metadata = if is_link { fs::metadata(&path).unwrap_or(own) } else { own };
        if metadata.is_dir() && !(is_link && leads_back(&path)) {
            return self.enter(&path, linked || is_link).map(|()| None);
        }
        Ok(Some(entry(path.to_string_lossy().into_owned(), &metadata, linked || is_link)))
    }
}

pub fn children(folder: &str) -> io::Result<Children> {
    let mut children = Children::default();
    for found in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        let found = found?;
        let Some(kind) = unless_gone(found.file_type())? else { continue };
        let is_folder = kind.is_dir() || (kind.is_symlink() && found.path().is_dir() && !leads_back(&found.path()));
        let names = if is_folder { &mut children.folders } else { &mut children.files };
        names.push(found.file_name().to_string_lossy().into_owned());
    }
    Ok(children)
}
