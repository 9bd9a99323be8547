//! Attributes that the source has changed since the job ran. A live archive does so daily, and the target is none the
//! worse for it.

use std::collections::BTreeMap;

use crate::key;
use crate::text::some_names;
use crate::zarr::{Attributes, Dataset};

/// The recorded attributes of the nodes where the target has others, and `None` for a node that is not on record. The
/// cap has no room for a further copy of all the metadata.
pub struct RecordedAttributes(BTreeMap<String, Option<Attributes>>);

impl RecordedAttributes {
    pub fn new(recorded: &Dataset, found: &Dataset) -> Self {
        let groups = found.groups.iter().map(|group| (&group.path, &group.attributes));
        let arrays = found.arrays.iter().map(|array| (&array.path, &array.attributes));
        let differing = groups.chain(arrays).filter(|(path, now)| attributes(recorded, path) != Some(now));
        Self(differing.map(|(path, _)| (path.clone(), attributes(recorded, path).cloned())).collect())
    }

    fn of<'a>(&'a self, path: &str, found: &'a Dataset) -> Option<&'a Attributes> {
        self.0.get(path).map_or_else(|| attributes(found, path), Option::as_ref)
    }
}

/// Gives the nodes of `expected` the attributes that were `recorded`, unless the target is `found` to have followed the
/// source. Returns the warning on what has drifted.
pub fn take_recorded(expected: &mut Dataset, recorded: &RecordedAttributes, found: &Dataset) -> Option<String> {
    let groups = expected.groups.iter_mut().map(|group| (&group.path, &mut group.attributes));
    let arrays = expected.arrays.iter_mut().map(|array| (&array.path, &mut array.attributes));
    let mut drifted = Vec::new();
    for (path, now) in groups.chain(arrays) {
        let Some(then) = recorded.of(path, found).filter(|then| *then != now) else { continue };
        if attributes(found, path) != Some(now) {
            let place = if path.is_empty() { String::new() } else { format!("{}:", key::shown(path)) };
            drifted.extend(then.differences(now).map(|name| format!("{place}{name}")));
            now.clone_from(then);
        }
    }
    (!drifted.is_empty()).then(|| {
        format!(
            "since the job was recorded, the source has changed the attributes {}. The target is compared with the \
             recorded ones; --update takes over the new",
            some_names(&drifted)
        )
    })
}

fn attributes<'a>(dataset: &'a Dataset, path: &str) -> Option<&'a Attributes> {
    dataset.array(path).map(|array| &array.attributes).or_else(|| dataset.group(path).map(|group| &group.attributes))
}
