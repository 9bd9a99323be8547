//! Files that appear whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use super::files::{failed, is_absent};
use super::unnamed;
use super::write_back::{WriteBack, start_writing, write_past_cache};
use crate::error::Result;
use crate::store::backend::{Caching, Writing};
use crate::store::temporary::temporary_name;

/// Another process may prune a folder between its creation and its first file.
const CREATE_ATTEMPTS: usize = 8;

/// A file without its name, which is removed unless it is published.
pub struct Draft {
    file: RwLock<Option<File>>,
    temporary: PathBuf,
    /// Whether the file has no name at all. That saves two changes to its folder, and a kill leaves nothing behind.
    is_unnamed: bool,
    path: PathBuf,
    /// Unless the file need not survive a crash.
    write_back: Option<Arc<WriteBack>>,
    caching: Caching,
    replaces: bool,
}

impl Draft {
    pub fn create(path: &str, writing: &Writing, write_back: &Arc<WriteBack>) -> io::Result<Self> {
        let path = PathBuf::from(path);
        let temporary = path.with_file_name(temporary_name(&writing.attempt, fastrand::u64(..)));
        let (file, is_unnamed) = in_folder_of(&path, || match unnamed::create(&path)? {
            Some(file) => Ok((file, true)),
            None => Ok((File::create_new(&temporary)?, false)),
        })?;
        let write_back = writing.durable.then(|| write_back.clone());
        let watched = write_back.as_ref().map_or(Ok(()), |write_back| write_back.watch(&file, &path));
        let Writing { caching, replaces, .. } = *writing;
        let draft = Self { file: RwLock::new(Some(file)), temporary, is_unnamed, path, write_back, caching, replaces };
        watched.map(|()| draft)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        let file = file.as_ref().ok_or_else(closed)?;
        let Some(write_back) = &self.write_back else { return file.write_all_at(bytes, offset) };
        let passed = if self.caching == Caching::Bypassed { write_past_cache(file, offset, bytes)? } else { 0 };
        file.write_all_at(&bytes[passed..], offset + passed as u64)?;
        write_back.start(file, &self.path, offset, bytes.len())
    }

    pub fn publish(&self) -> io::Result<()> {
        let file = self.take().ok_or_else(closed)?;
        if cfg!(target_os = "linux") && self.write_back.is_none() && self.caching == Caching::WrittenBack {
            start_writing(&file, 0, 0)?;
        }
        if self.replaces && self.path.exists() {
            file.sync_data()?;
        }
        if self.is_unnamed {
            match in_folder_of(&self.path, || unnamed::link(&file, &self.path)) {
                // Only a rename can replace a file.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => unnamed::link(&file, &self.temporary)?,
                linked => return linked,
            }
        }
        let published = close(file).and_then(|()| fs::rename(&self.temporary, &self.path));
        published.inspect_err(|_| drop(fs::remove_file(&self.temporary)))
    }

    pub fn discard(&self) -> io::Result<()> {
        match self.take().filter(|_| !self.is_unnamed).map(drop).map(|()| fs::remove_file(&self.temporary)) {
            Some(Err(error)) if !is_absent(&error) => Err(error),
            _ => Ok(()),
        }
    }

    fn take(&self) -> Option<File> {
        self.file.write().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.discard().ok();
    }
}

/// Makes the folder of `path` if `create` does not find it.
fn in_folder_of<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let mut created = create();
    for _ in 0..CREATE_ATTEMPTS {
        let missing = created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let Some(folder) = path.parent().filter(|_| missing) else { break };
        created = fs::create_dir_all(folder).and_then(|()| create());
    }
    created
}

fn closed() -> io::Error {
    io::Error::other("the upload is already closed")
}

/// Network file systems report a full disk or quota only on closing, which dropping a `File` ignores.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and `into_raw_fd` has made this call its only owner.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn rename(from: &str, to: &str) -> Result<()> {
    in_folder_of(Path::new(to), || fs::rename(from, to)).map_err(|error| failed(to, error))
}

/// Makes two folders trade places, and gives the first the permissions of the second. `false`: this disk cannot.
#[cfg(target_os = "linux")]
pub fn exchange(one: &str, other: &str) -> Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};

    let replaced = fs::symlink_metadata(other).map_err(|error| failed(other, error))?;
    // A link would be moved itself. And whatever makes these calls fail, they have then changed nothing.
    Ok(replaced.is_dir()
        && fs::set_permissions(one, replaced.permissions()).is_ok()
        && renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok())
}

#[cfg(not(target_os = "linux"))]
pub fn exchange(_one: &str, _other: &str) -> Result<bool> {
    Ok(false)
}

/// Removes files, and then the folders below `root` that this leaves empty.
pub fn delete(paths: &[String], root: &Path, writing: &Writing) -> Result<()> {
    let mut folders = BTreeSet::new();
    for path in paths {
        writing.check_fence()?;
        match fs::remove_file(path) {
            Err(error) if !is_absent(&error) => return Err(failed(path, error)),
            _ => folders.extend(Path::new(path).ancestors().skip(1).take_while(|f| *f != root && f.starts_with(root))),
        }
    }
    for folder in folders.iter().rev() {
        // It fails for a folder that holds something, which is what is wanted.
        fs::remove_dir(folder).ok();
    }
    Ok(())
}
