//! Wildcards in paths, and the order of names.

use glob::{MatchOptions, Pattern};

use crate::key;
use crate::store::Location;

/// Any number of folders.
pub const ANY_DEPTH: &str = "**";

const OPTIONS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn is_wildcard(c: char) -> bool {
    matches!(c, '*' | '?' | '[' | '{')
}

/// The folder that holds the last name of a path. That of `/name` is `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash.max(1))]
}

/// The longest start of a path that has no wildcard.
pub fn plain_start(path: &str) -> &str {
    path.split_once(is_wildcard).map_or(path, |(plain, _)| folder_of(plain))
}

fn parse(text: &str) -> Option<Pattern> {
    // A job's own `{task:02}` stands for its numbers.
    let numbered = text.split_once("{task").and_then(|(before, rest)| Some((before, rest.split_once('}')?.1)));
    Pattern::new(&numbered.map_or(text.to_owned(), |(before, after)| format!("{before}[0-9]*{after}"))).ok()
}

/// Those of `names` that one component of a pattern matches.
pub fn matching<'a>(component: &str, names: &'a [String]) -> impl Iterator<Item = &'a String> + use<'a> {
    let pattern = parse(component);
    names.iter().filter(move |name| pattern.as_ref().is_some_and(|pattern| pattern.matches_with(name, OPTIONS)))
}

/// Whether `pattern` would find `location`, or a folder around it, once that has been written.
pub fn could_match(pattern: &Location, location: &Location) -> bool {
    let start = plain_start(pattern.path());
    let Some(rest) = key::relative(start, pattern.path()).filter(|rest| !rest.is_empty()).and_then(parse) else {
        return false;
    };
    let (folder, whole) = (pattern.with_path(start), location.canonical());
    let inside = key::relative(&folder.canonical(), &whole).filter(|_| folder.overlaps(location));
    inside.is_some_and(|inside| key::lineage(inside).any(|path| !path.is_empty() && rest.matches_with(path, OPTIONS)))
}

/// A name as runs of text and of digits. Sorted by these, `part9` comes before `part10`.
pub fn numbered_pieces(name: &str) -> Vec<Result<u64, String>> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_utf8_lossy);
    runs.map(|run| run.parse().map_err(|_| run.into_owned())).collect()
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let extension = key::base_name(path).rsplit_once('.').map(|(_, extension)| extension);
    extension.is_some_and(|extension| extensions.iter().any(|known| known.eq_ignore_ascii_case(extension)))
}

/// Whether a name says NetCDF or HDF5.
pub fn is_netcdf_name(path: &str) -> bool {
    has_extension(path, &["nc", "nc2", "nc3", "nc4", "cdf", "netcdf", "h5", "hdf5", "hdf", "he5"])
}

/// Whether a file of this name holds a Zarr dataset.
pub fn is_dataset_name(path: &str) -> bool {
    has_extension(path, &["json", "zip", "ozx"])
}

pub fn is_parquet_name(path: &str) -> bool {
    has_extension(path, &["parq", "parquet"])
}

/// Whether a folder of this name is hidden, or holds a job's record.
pub fn is_passed_over(name: &str) -> bool {
    name.starts_with('.') || name.ends_with(".rechunk")
}
