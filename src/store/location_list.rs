//! A file of locations, one a line.

use std::path::Path;

use super::location::Location;
use crate::error::{Error, Result};
use crate::settings_file::read_within;
use crate::text::unquote;
use crate::units::MIB;

const OPTION: &str = "--source-list";
const MAX_LIST: u64 = 32 * MIB;

impl Location {
    /// Reads a path, a URL or a pattern from each line of a file, but for empty lines and those that start with `#`.
    /// Relative paths are taken from the current folder.
    pub fn list_from_file(path: &Path) -> Result<Vec<Self>> {
        let refuse = |problem: String| Error::invalid(OPTION, path.display(), problem);
        let text = read_within(OPTION, path, MAX_LIST, "so name the parts by patterns instead")?;
        if text.contains('\0') {
            return Err(refuse(
                "it is not text in UTF-8: write one path or URL a line, and save it as that".to_owned(),
            ));
        }
        let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
        let parse = |(line, number): (&str, u64)| {
            unquote(line).parse().map_err(|error| refuse(format!("in line {number}, {error}")))
        };
        let locations: Vec<Self> =
            lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(parse).collect::<Result<_>>()?;
        if locations.is_empty() {
            Err(refuse("it names no part: write one path or URL a line".to_owned()))
        } else {
            Ok(locations)
        }
    }
}
