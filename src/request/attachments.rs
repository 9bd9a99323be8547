//! Which of the things that are no arrays go to the target: other files, and the groups that hold no array.

use std::collections::HashSet;

use super::names::Names;
use super::spec::Request;
use super::vars::{chosen, meant_by, names_path};
use crate::error::{Error, Result};
use crate::key;
use crate::zarr::{Dataset, LeftOut, Reason};

/// Takes out of `dataset` what `--vars` and `--drop` do not want of those, and out of `request` the names that mean
/// nothing else.
pub fn choose_attachments(dataset: &mut Dataset, request: &mut Request) -> Result<()> {
    let Request { vars, drop, .. } = request;
    if vars.is_empty() && drop.is_empty() {
        return Ok(());
    }
    let names = Names::new(dataset);
    let folders = |index: usize| key::ancestors(&names.array(index).path);
    let with_arrays: HashSet<&str> = (0..dataset.arrays.len()).flat_map(folders).collect();
    let with_chosen: HashSet<&str> = chosen(&names, vars, drop).into_iter().flat_map(folders).collect();
    let groups: HashSet<&str> = dataset.groups.iter().map(|group| group.path.as_str()).collect();
    let bare_groups = || groups.iter().copied().filter(|path| !with_arrays.contains(path));
    let files = || {
        let attachments = dataset.attachments.iter().map(|attachment| attachment.key.as_str());
        attachments.chain(dataset.files.iter().map(|(key, _)| key.as_str()))
    };

    let is_in = |list: &[String], path: &str| list.iter().any(|name| names_path(name, path));
    let is_named = |path: &str| vars.is_empty() || is_in(vars, path);
    let is_in_chosen_group = |key: &str| {
        key::ancestors(key).find(|path| groups.contains(path)).is_some_and(|path| with_chosen.contains(path))
    };
    let unnamed: Vec<&str> = files().filter(|key| !is_named(key) && !is_in_chosen_group(key)).collect();
    let dropped = files().chain(bare_groups()).filter(|path| is_in(drop, path));
    let gone = dropped.chain(unnamed.iter().copied()).chain(bare_groups().filter(|path| !is_named(path)));
    let gone: HashSet<String> = gone.map(str::to_owned).collect();
    let left_out: Vec<LeftOut> = unnamed.into_iter().map(|key| LeftOut::new(key, Reason::NotChosen)).collect();

    let is_for_arrays = |name: &&String| {
        !meant_by(&names, name).is_empty() || !files().chain(bare_groups()).any(|path| names_path(name, path))
    };
    let [array_vars, array_drop] =
        [&*vars, &*drop].map(|list| Vec::from_iter(list.iter().filter(is_for_arrays).cloned()));
    if array_vars.is_empty() && !vars.is_empty() {
        return Err(Error::invalid("--vars", vars.join(","), "it names no array, and a job needs one"));
    }
    (*vars, *drop) = (array_vars, array_drop);

    dataset.attachments.retain(|attachment| !gone.contains(&attachment.key));
    dataset.files.retain(|(key, _)| !gone.contains(key));
    let files = dataset.attachments.iter().map(|file| &file.key).chain(dataset.files.iter().map(|(key, _)| key));
    let kept = files.chain(dataset.groups.iter().map(|group| &group.path).filter(|path| !gone.contains(*path)));
    let needed: HashSet<String> = kept.flat_map(|path| key::lineage(path)).map(str::to_owned).collect();
    dataset.groups.retain(|group| needed.contains(&group.path));
    dataset.left_out.extend(left_out);
    Ok(())
}
