//! A run's own folder on local scratch.
//!
//! The run holds a lock on a file inside. The kernel drops that lock however the run ends, so a folder
//! whose lock is free can be removed. Locks may not reach across hosts, so each host sweeps only its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::machine::Process;

const LOCK: &str = "lock";
const RANDOM_LEN: usize = 12;
/// Where schedulers and users say that temporary files go, the most specific first.
const VARIABLES: [&str; 4] = ["SLURM_TMPDIR", "PBS_JOBFS", "_CONDOR_SCRATCH_DIR", "TMPDIR"];

/// Removed on drop, or by the next [`sweep`] if the process is killed.
#[derive(Debug)]
pub struct ScratchFolder {
    path: PathBuf,
    _lock: File,
}

fn prefix() -> String {
    let host = Process::current().host.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("rechunk-{host}-")
}

fn unusable(parent: &Path, error: io::Error) -> Error {
    let cause = if parent.is_file() { "it is a file".to_owned() } else { error.to_string() };
    Error::invalid("--scratch", parent.display(), format!("{cause}; choose a folder that you can write to"))
}

impl ScratchFolder {
    pub fn create(parent: &Path) -> Result<Self> {
        sweep(parent);
        fs::create_dir_all(parent).map_err(|error| unusable(parent, error))?;
        loop {
            // A sweep can take the folder in the instant before it is locked.
            match Self::lock_new(parent) {
                Ok(Some(folder)) => return Ok(folder),
                Err(error) if error.kind() != io::ErrorKind::NotFound || !parent.is_dir() => {
                    return Err(unusable(parent, error));
                }
                _ => {}
            }
        }
    }

    fn lock_new(parent: &Path) -> io::Result<Option<Self>> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let mut builder = tempfile::Builder::new();
        let path = builder.prefix(&prefix()).rand_bytes(RANDOM_LEN).permissions(private).tempdir_in(parent)?.keep();
        let lock = File::create_new(path.join(LOCK))?;
        // Where the file system has no locks, no sweep gets one either, and the folder is safe.
        lock.lock().ok();
        Ok(path.join(LOCK).exists().then_some(Self { path, _lock: lock }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes the lock last, so that a removal that is cut short can be finished.
fn remove(folder: &Path) {
    // A cancelled write may still land while the folder is being emptied.
    for _ in 0..3 {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != LOCK) {
            fs::remove_dir_all(entry.path()).ok();
        }
        if fs::remove_dir_all(folder).is_ok() {
            return;
        }
    }
}

/// Removes the folders that dead runs on this host left in `parent`.
pub fn sweep(parent: &Path) {
    let prefix = prefix();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let ours =
            name.to_str().and_then(|name| name.strip_prefix(&prefix)).is_some_and(|rest| rest.len() == RANDOM_LEN);
        if !ours || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        match File::options().write(true).open(entry.path().join(LOCK)) {
            Ok(lock) if lock.try_lock().is_ok() => remove(&entry.path()),
            Ok(_) => {}
            // Only if it is empty: its run died before it made the lock.
            Err(_) => drop(fs::remove_dir(entry.path())),
        }
    }
}

/// The job's or the system's temporary folder, if one is on a disk.
pub fn default_parent() -> Option<PathBuf> {
    let named = VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from);
    named.chain(["/tmp", "/var/tmp"].map(PathBuf::from)).find(|path| path.is_dir() && !is_in_memory(path))
}

/// `path`, or the nearest folder above it that exists.
fn existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."))
}

/// Whether files in `path` take memory, and so would break the cap.
pub fn is_in_memory(path: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    cfg!(target_os = "linux")
        && rustix::fs::statfs(existing(path)).is_ok_and(|fs| [TMPFS, RAMFS].contains(&(fs.f_type as u32)))
}

pub fn check_space(path: &Path, needed: u64) -> Result<()> {
    let space = rustix::fs::statvfs(existing(path)).map_err(|error| unusable(path, error.into()))?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    if free < needed {
        return Err(Error::ScratchTooSmall { path: path.display().to_string(), needed, free });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_dead_runs_folders_and_nothing_else() {
        let parent = tempfile::tempdir().unwrap();
        let live = ScratchFolder::create(parent.path()).unwrap();
        let [dead, foreign] = ["a", "b"].map(|letter| parent.path().join(prefix() + &letter.repeat(RANDOM_LEN)));
        for folder in [&dead, &foreign] {
            fs::create_dir_all(folder.join("0")).unwrap();
        }
        File::create(dead.join(LOCK)).unwrap();
        sweep(parent.path());
        assert!(live.path().exists() && foreign.exists() && !dead.exists());
        drop(live);
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    }

    #[test]
    fn too_little_space_is_refused() {
        let folder = std::env::temp_dir().join("not/there/yet");
        assert!(check_space(&folder, 1).is_ok());
        assert!(matches!(check_space(&folder, u64::MAX), Err(Error::ScratchTooSmall { .. })));
    }
}
