//! Getting what was written onto the disk, and hearing when that fails.
//!
//! Linux reports a failed write-back once to each descriptor that was open at the time, and then takes the lost pages
//! for clean. So one descriptor for each file system is opened before the first write, and a failure is remembered.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::files::{failed, is_on_own_disk, nearest_existing};
use crate::budget::lock;
use crate::error::{Error, Result};
use crate::units::MIB;

/// A disk's cache is emptied once for this many bytes: seldom enough for a spinning disk.
const FLUSH_EVERY: u64 = 64 * MIB;

#[derive(Default)]
pub struct WriteBack {
    /// A folder of each file system, by its device.
    watched: Mutex<BTreeMap<u64, Arc<File>>>,
    /// Locked while syncing, so that a sync cannot pass while another is hearing of a failure.
    failure: Mutex<Option<Error>>,
    written: AtomicU64,
}

impl WriteBack {
    /// Starts to listen to the file system of `file`, which is at `path` or will be.
    pub fn watch(&self, file: &File, path: &Path) -> io::Result<()> {
        let device = file.metadata()?.dev();
        if let Entry::Vacant(entry) = lock(&self.watched).entry(device) {
            entry.insert(Arc::new(File::open(nearest_existing(path.parent().unwrap_or(path)))?));
        }
        Ok(())
    }

    /// Lets the disk work while the job does, so that the final sync finds little to do.
    pub fn start(self: &Arc<Self>, file: &File, path: &Path, offset: u64, len: usize) -> io::Result<()> {
        start_writing(file, offset, len)?;
        let before = self.written.fetch_add(len as u64, Ordering::Relaxed);
        // A network file system would tell the flush of a failure that closing the file has to hear of.
        if before % FLUSH_EVERY + len as u64 >= FLUSH_EVERY && is_on_own_disk(file) {
            let (write_back, file, path) = (self.clone(), file.try_clone()?, path.to_owned());
            tokio::task::spawn_blocking(move || write_back.flush(&file, &path));
        }
        Ok(())
    }

    /// Empties the disk's own cache by syncing one file, unless a sync is under way. A virtual disk's is large.
    fn flush(&self, file: &File, path: &Path) {
        if let Ok(mut failure) = self.failure.try_lock()
            && let Err(error) = file.sync_data()
            && !is_unsupported(&error)
        {
            failure.get_or_insert(lost(path, error));
        }
    }

    /// Pushes the file system of `root`, and every other that was written to, to its disk.
    pub fn sync(&self, root: &str) -> Result<()> {
        let mut failure = lock(&self.failure);
        if failure.is_none() {
            let folder = nearest_existing(root);
            let watched = File::open(folder).and_then(|file| self.watch(&file, &folder.join("any")));
            watched.map_err(|error| failed(root, error))?;
            let folders: Vec<Arc<File>> = lock(&self.watched).values().cloned().collect();
            *failure = folders.iter().try_for_each(|folder| sync(folder)).err().map(|error| lost(root, error));
        }
        failure.clone().map_or(Ok(()), Err)
    }
}

fn lost(path: impl AsRef<Path>, error: io::Error) -> Error {
    Error::WriteBack { location: path.as_ref().display().to_string(), problem: error.to_string() }
}

/// Writes the start of `bytes` to pages that are given back once they are on the disk, and returns how much it wrote.
///
/// So a large target goes through the same few pages again and again, where fresh ones would have to be found, and in a
/// virtual machine fetched from the host. Linux has this from 6.14 on, for some file systems.
#[cfg(target_os = "linux")]
pub fn write_past_cache(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    use rustix::io::{Errno, ReadWriteFlags, pwritev2};

    /// For less, giving the pages back costs more than it saves.
    const LEAST: usize = 128 << 10;
    if bytes.len() < LEAST || !is_on_own_disk(file) {
        return Ok(0);
    }
    let dont_cache = ReadWriteFlags::from_bits_retain(0x80);
    match pwritev2(file, &[io::IoSlice::new(bytes)], offset, dont_cache) {
        Err(error) if error == Errno::INTR || is_unsupported(&error.into()) => Ok(0),
        outcome => Ok(outcome?),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn write_past_cache(_file: &File, _offset: u64, _bytes: &[u8]) -> io::Result<usize> {
    Ok(0)
}

/// Whether the file system, or a sandbox, merely lacks the call.
fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput | ErrorKind::PermissionDenied)
}

fn sync(folder: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match rustix::fs::syncfs(folder).map_err(io::Error::from) {
        Err(error) if is_unsupported(&error) => {}
        outcome => return outcome,
    }
    folder.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// A `len` of zero is all of the file.
#[cfg(target_os = "linux")]
pub fn start_writing(file: &File, offset: u64, len: usize) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    // SAFETY: the call takes no pointers, and the descriptor is open while `file` is borrowed.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if matches!(error.raw_os_error(), Some(libc::EIO | libc::ENOSPC | libc::EDQUOT)) { Err(error) } else { Ok(()) }
}

/// Without `syncfs`, each file is synced as it is written.
#[cfg(not(target_os = "linux"))]
pub fn start_writing(file: &File, _offset: u64, _len: usize) -> io::Result<()> {
    Ok(rustix::fs::fsync(file)?)
}

#[cfg(target_os = "linux")]
pub fn mount_id(root: &str) -> Option<u64> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

    // From Linux 6.8 on there is an id that is never used again.
    let either = StatxFlags::MNT_ID | StatxFlags::from_bits_retain(0x4000);
    let found = statx(CWD, nearest_existing(root), AtFlags::empty(), either).ok()?;
    (found.stx_mask & either.bits() != 0).then_some(found.stx_mnt_id)
}

#[cfg(not(target_os = "linux"))]
pub fn mount_id(_root: &str) -> Option<u64> {
    None
}
