//! Small text files that an option names.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

const MAX_SETTINGS_FILE: u64 = 4 << 20;

/// Reads the file that `option` names: UTF-8, unless a byte order mark says otherwise.
pub fn read_file(option: &'static str, path: &Path) -> Result<String> {
    read_within(option, path, MAX_SETTINGS_FILE, "so it is not a settings file")
}

/// The same for a file of up to `limit` bytes. `advice` is for a larger one.
pub fn read_within(option: &'static str, path: &Path, limit: u64, advice: &str) -> Result<String> {
    let invalid = |problem: &dyn Display| Error::invalid(option, path.display(), problem);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| invalid(&error))?;
    if bytes.len() as u64 > limit {
        return Err(invalid(&format!("it is over {} MiB, {advice}", limit >> 20)));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        // Not a refusal, for the characters are as often in a comment.
        tracing::warn!("{option} {} is not UTF-8, so its accents are misread: save it as UTF-8", path.display());
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_and_nothing_is_guessed() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        let file = tempfile::NamedTempFile::new().unwrap();
        for (bytes, text) in [
            ("a=é\n".as_bytes().to_vec(), "a=é\n"),
            ("\u{feff}a=é\r\n".as_bytes().to_vec(), "a=é\r\n"),
            (utf16("\u{feff}a=é\r\n", u16::to_le_bytes), "a=é\r\n"),
            (utf16("\u{feff}a=é\r\n", u16::to_be_bytes), "a=é\r\n"),
            (b"a=\xe9\r".to_vec(), "a=\u{fffd}\r"),
            (utf16("a=", u16::to_le_bytes), "a\0=\0"),
        ] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read_file("--file", file.path()).unwrap(), text);
        }
    }
}
