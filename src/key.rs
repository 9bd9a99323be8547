//! The arithmetic of keys and of the paths of nodes: names separated by `/`, with the empty string for the root.

/// `name` inside `folder`. Either may be empty.
pub fn join(folder: &str, name: &str) -> String {
    let separator = if folder.is_empty() || name.is_empty() || folder.ends_with('/') { "" } else { "/" };
    [folder, separator, name].concat()
}

/// What the keys inside `folder` start with.
pub fn prefix(folder: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { folder.to_owned() } else { format!("{folder}/") }
}

/// What follows `folder` in `key`.
pub fn relative<'a>(folder: &str, key: &'a str) -> Option<&'a str> {
    let rest = key.strip_prefix(folder)?;
    if folder.is_empty() || folder.ends_with('/') { Some(rest) } else { rest.strip_prefix('/') }
}

/// Whether `key` is `folder`, or lies inside it.
pub fn is_within(key: &str, folder: &str) -> bool {
    key == folder || relative(folder, key).is_some()
}

pub fn parent(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub fn base_name(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, name)| name)
}

/// `key` itself, then each folder above it.
pub fn lineage(key: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(key), |key| (!key.is_empty()).then(|| parent(key)))
}

/// The folders above `key`, nearest first.
pub fn ancestors(key: &str) -> impl Iterator<Item = &str> {
    lineage(key).skip(1)
}

/// Every way to cut `key` into a folder and the rest, deepest folder first and the root last.
pub fn splits(key: &str) -> impl Iterator<Item = (&str, &str)> {
    key.rmatch_indices('/').map(|(at, _)| (&key[..at], &key[at + 1..])).chain([("", key)])
}

/// Whether `key` names something strictly below the folder that it is joined to.
pub fn is_contained(key: &str) -> bool {
    !key.contains('\0') && key.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

/// Whether `key` is the root, or below it.
pub fn stays_inside(key: &str) -> bool {
    key.is_empty() || is_contained(key)
}

/// A node's path in a message.
pub fn shown(path: &str) -> &str {
    if path.is_empty() { "/" } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_join_part_and_stay_inside() {
        for folder in ["", "/", "a", "/a/b"] {
            assert_eq!(relative(folder, &join(folder, "x/y")), Some("x/y"));
        }
        assert!(!is_within("a.zarr.rechunk/job.json", "a.zarr") && is_within("a", "a") && is_within("a", ""));
        assert_eq!(ancestors("a/b/c").collect::<Vec<_>>(), ["a/b", "a", ""]);
        assert!(["..", "a/../..", "/etc", "a//b", "./a", "a\0"].iter().all(|key| !stays_inside(key)));
        assert!(["", ".zarray", "a b/é/0.0", "..a"].iter().all(|key| stays_inside(key)));
    }
}
