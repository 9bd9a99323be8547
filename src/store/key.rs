//! The arithmetic of keys, and the names of temporary objects.

const TEMPORARY: &str = ".rechunk-tmp.";

pub fn join(root: &str, key: &str) -> String {
    let separator = if root.is_empty() || key.is_empty() || root.ends_with('/') { "" } else { "/" };
    [root, separator, key].concat()
}

/// What follows the folder `root` in `path`.
pub fn relative<'a>(root: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(root)?;
    if root.is_empty() || root.ends_with('/') { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn stays_inside(key: &str) -> bool {
    key.is_empty() || (!key.contains('\0') && key.split('/').all(|name| !matches!(name, "" | "." | "..")))
}

pub fn temporary_name(attempt: &str, number: u64) -> String {
    format!("{TEMPORARY}{attempt}.{number:x}")
}

/// Whether `key` is a write that has not been renamed into place, or a probe for write permission.
pub fn is_temporary(key: &str) -> bool {
    temporary_owner(key).is_some()
}

/// The attempt that made a temporary object.
pub fn temporary_owner(key: &str) -> Option<&str> {
    let name = key.rsplit('/').next()?;
    Some(name.strip_prefix(TEMPORARY)?.rsplit_once('.')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_join_part_and_stay_inside() {
        for root in ["", "/", "a", "/a/b"] {
            assert_eq!(relative(root, &join(root, "x/y")), Some("x/y"));
        }
        assert_eq!(relative("a.zarr", "a.zarr.rechunk/job.json"), None);
        assert!(["..", "a/../..", "/etc", "a//b", "./a", "a\0"].iter().all(|key| !stays_inside(key)));
        assert!(["", ".zarray", "a b/é/0.0", "..a"].iter().all(|key| stays_inside(key)));
    }

    #[test]
    fn a_temporary_name_gives_its_owner_back() {
        assert_eq!(temporary_owner(&join("a/b", &temporary_name("node1.example-7", 99))), Some("node1.example-7"));
        assert!(!is_temporary("a/0.0"));
    }
}
