//! Files that get their name only when they are whole, which Linux offers on local file systems.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD};

const OPEN_FILES: &str = "/proc/self/fd";

/// A file in the folder of `path`, unless its file system cannot do this.
#[cfg(target_os = "linux")]
pub fn create(path: &Path) -> io::Result<Option<File>> {
    use std::sync::LazyLock;

    use rustix::fs::{Mode, OFlags};

    static CAN_LINK: LazyLock<bool> = LazyLock::new(|| Path::new(OPEN_FILES).is_dir());
    let Some(folder) = path.parent().filter(|_| *CAN_LINK) else { return Ok(None) };
    match rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from_raw_mode(0o666)) {
        // Network file systems report a full disk only on closing, which for an unnamed file is after it has appeared.
        Ok(file) => Ok(Some(File::from(file)).filter(super::files::is_on_own_disk)),
        Err(rustix::io::Errno::NOENT) => Err(io::ErrorKind::NotFound.into()),
        // Any real trouble meets the named file too.
        Err(_) => Ok(None),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn create(_path: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

/// Fails if `path` exists.
pub fn link(file: &File, path: &Path) -> io::Result<()> {
    let open = format!("{OPEN_FILES}/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, open, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}
