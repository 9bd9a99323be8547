//! Questions about a path, and what its errors mean to the user.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::Error;

pub fn failed(path: impl AsRef<Path>, error: io::Error) -> Error {
    let problem = match error.kind() {
        ErrorKind::StorageFull => format!("the disk is full ({error}); free some space and run the same command again"),
        ErrorKind::QuotaExceeded => format!("{error}; free some space or files and run the same command again"),
        ErrorKind::FileTooLarge => format!("{error}; raise `ulimit -f`, or choose smaller chunks or shards"),
        _ if error.raw_os_error() == Some(libc::EMFILE) => format!("{error}; raise `ulimit -n`"),
        _ => error.to_string(),
    };
    Error::Store { location: path.as_ref().display().to_string(), problem }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether `file` is on ext4, XFS, Btrfs or tmpfs, and so not across a network.
#[cfg(target_os = "linux")]
pub fn is_on_own_disk(file: &File) -> bool {
    const KINDS: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];
    rustix::fs::fstatfs(file).is_ok_and(|fs| KINDS.contains(&(fs.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn is_on_own_disk(_file: &File) -> bool {
    false
}

/// The path itself, or else the nearest folder above it that exists.
pub fn nearest_existing(path: &(impl AsRef<Path> + ?Sized)) -> &Path {
    let exists = |path: &&Path| !path.symlink_metadata().is_err_and(|error| is_absent(&error));
    path.as_ref().ancestors().find(exists).unwrap_or(Path::new("."))
}
