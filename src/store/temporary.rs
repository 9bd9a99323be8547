//! The names of temporary objects.

use crate::machine::unique_id;

const TEMPORARY: &str = ".rechunk-tmp.";
/// Without a dot, because web servers often hide such files.
const PROBE: &str = "rechunk-probe.";

pub fn probe_name() -> String {
    format!("{PROBE}{}.0", unique_id())
}

pub fn temporary_name(attempt: &str, number: u64) -> String {
    format!("{TEMPORARY}{attempt}.{number:x}")
}

/// Whether `key` is a write that has not been renamed into place, or a probe.
pub fn is_temporary(key: &str) -> bool {
    temporary_owner(key).is_some()
}

/// The attempt that made a temporary object.
pub fn temporary_owner(key: &str) -> Option<&str> {
    let name = key.rsplit('/').next()?;
    Some(name.strip_prefix(TEMPORARY).or(name.strip_prefix(PROBE))?.rsplit_once('.')?.0)
}

/// The number that [`temporary_name`] was given.
pub fn temporary_number(key: &str) -> Option<u64> {
    u64::from_str_radix(key.rsplit_once('.')?.1, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_name_gives_its_owner_back() {
        assert_eq!(
            temporary_owner(&crate::key::join("a/b", &temporary_name("node1.example-7", 99))),
            Some("node1.example-7")
        );
        assert!(!is_temporary("a/0.0"));
    }
}
