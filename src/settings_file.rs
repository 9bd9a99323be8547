//! Small text files that an option names.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};
use crate::text::decode;

const MAX_SETTINGS_FILE: u64 = 4 << 20;

/// Reads the small text file that `option` names.
pub fn read_file(option: &'static str, path: &Path) -> Result<String> {
    let invalid = |problem: &dyn Display| Error::invalid(option, path.display(), problem);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SETTINGS_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| invalid(&error))?;
    if bytes.len() as u64 > MAX_SETTINGS_FILE {
        return Err(invalid(&"it is over 4 MiB, so it is not a settings file"));
    }
    decode(&bytes).ok_or_else(|| invalid(&"it is not text: save it as UTF-8"))
}
