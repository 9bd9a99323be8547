//! The source of an append: the target as it is, with the new steps joined to it.

use std::collections::HashSet;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::earlier::Earlier;
use super::spec::{JobSpec, Purpose, place_name};
use super::stretches;
use crate::error::{Error, Result};
use crate::formats::{self, AppendSpec, Appended, Opened, SourceSpec};
use crate::record::{Append, Change, Record};
use crate::request::names::Names;
use crate::request::{Overlap, Request, Resolved};
use crate::store::Store;
use crate::target::{Destination, Targets};
use crate::zarr::{Choice, Dataset};

/// What an append is, beside the dataset that it makes.
pub struct Appending {
    pub append: Append,
    pub change: Change,
}

/// `selected` is what is wanted of the `opened` source. Returns the target as it is to be, and what is written of it.
pub async fn onto_target(
    (spec, dim, purpose): (&JobSpec, &str, Purpose),
    (opened, selected): (&Opened, Resolved),
    earlier: &Earlier,
    opening: &SourceSpec<'_>,
) -> Result<(Dataset, Resolved, Appending)> {
    let targets = earlier.targets.as_ref().ok_or_else(Destination::missing)?;
    let (mut stores, target) = open_target(targets, earlier.record.as_ref(), dim, opening.memory / 4).await?;
    let (last, request) = (stores.remove(stores.len() - 1), &spec.options.request);
    let is_in_parts = targets.destination.template.is_some();
    let part_length =
        request.split.as_ref().filter(|_| is_in_parts).map(|split| split.length_along(dim)).transpose()?;
    let other_parts = part_length.map(|length| (&stores[..], length));

    let Identity { source, parts } = identity(opened, &selected.choices, dim).await?;
    let start = stores.len() as u64 * part_length.unwrap_or(0) + length(&target, dim);
    let last_parts = parts[parts.len().saturating_sub(Append::PARTS)..].iter().map(|(digest, _)| *digest).collect();
    let replaces = spec.options.joining.overlap == Some(Overlap::Last);
    let append = Append { source, parts: last_parts, start, end: start, replaces };
    let (earlier_start, is_repeated) = earlier_run(earlier.record.as_ref(), &append).unzip();
    let is_repeated = is_repeated == Some(true);
    let only_finds = purpose == Purpose::Verify;
    let (source_side, choices) = ((&opened.store, &opened.dataset), &selected.choices[..]);
    let joining = AppendSpec {
        dim,
        source: source_side,
        choices,
        target: (&last, &target),
        other_parts,
        earlier_start,
        is_repeated,
        earlier_part: earlier_part(earlier.record.as_ref(), &parts, start),
        only_finds,
    };
    let Appended { mut dataset, choices, bases, warnings } = formats::append(&joining, opening).await?;

    let append = Append { end: new_length(&dataset, &choices, dim), ..append };
    // The target's other files stay as they are.
    (dataset.attachments, dataset.left_out) = (Vec::new(), opened.dataset.left_out.clone());
    let warnings = [opened.dataset.all_warnings(), selected.warnings, warnings, unused_layout(request)].concat();
    let mut resolved = Resolved { choices, warnings, ..selected };
    resolved.split(&dataset, request, is_in_parts)?;
    let parts = resolved.slabs.as_ref().filter(|_| is_in_parts).map_or(0, |slabs| slabs.count);
    let change =
        Change { bases: bases.into_iter().map(Some).collect(), new_parts: (stores.len() as u32 + 1..parts).collect() };
    Ok((dataset, resolved, Appending { append, change }))
}

/// The stores that the target has published, and the metadata of the last.
async fn open_target(
    targets: &Targets,
    record: Option<&Record>,
    dim: &str,
    memory: u64,
) -> Result<(Vec<Store>, Dataset)> {
    let ids = targets.destination.distinct(record.map_or(0..1, |record| record.fingerprint.ids()));
    let mut stores: Vec<Store> = ids.into_iter().map(|id| targets.store(id)).collect();
    if record.is_none() && targets.destination.template.is_some() {
        return Err(Error::invalid(
            "--append",
            dim,
            "only their job's record says which {task} parts there are. Give its --state, or name the last part",
        ));
    }
    // The parts that an unfinished revision adds do not open yet.
    let is_new = |task: usize| {
        record.and_then(Record::open_revision).is_some_and(|open| open.change.new_parts.contains(&(task as u32)))
    };
    stores.truncate((1..stores.len()).rfind(|&task| !is_new(task)).unwrap_or(0) + 1);
    match Dataset::open_own_documents(&stores[stores.len() - 1], memory).await {
        Err(Error::NoDataset { location, .. }) => {
            let hint =
                "--append needs a finished target. Write it first, with --chunks and without --append".to_owned();
            Err(Error::NoDataset { location, hint })
        }
        outcome => Ok((stores, outcome?)),
    }
}

/// That of the longest array along `dim`.
fn length(dataset: &Dataset, dim: &str) -> u64 {
    let names = Names::new(dataset);
    let lengths =
        dataset.arrays.iter().flat_map(|array| names.axes(array, dim).into_iter().map(|axis| array.shape[axis]));
    lengths.max().unwrap_or(0)
}

/// The same of the `choices`, which may pass over some of their arrays' indices.
fn new_length(dataset: &Dataset, choices: &[Choice], dim: &str) -> u64 {
    let names = Names::new(dataset);
    let lengths = choices.iter().flat_map(|choice| {
        names.axes(&dataset.arrays[choice.array], dim).into_iter().map(|axis| choice.picks[axis].len())
    });
    lengths.max().unwrap_or(0)
}

/// Where the same `source` was appended, if the target still holds that, and whether a repeat would change nothing.
fn earlier_run(record: Option<&Record>, now: &Append) -> Option<(u64, bool)> {
    let history = &record?.revision.as_ref()?.history;
    let at = history.iter().rposition(|append| append.source == now.source && append.end <= now.start)?;
    // Steps that are to be replaced may have been skipped then, or replaced by others since.
    Some((history[at].start, !now.replaces || history[at].replaces && at + 1 == history.len()))
}

/// The first of `parts` that was appended to a target of this `length`, and is still in it.
fn earlier_part<'a>(record: Option<&Record>, parts: &'a [(u64, String)], length: u64) -> Option<&'a str> {
    let held = record?.revision.as_ref()?.history.iter().filter(|append| append.end <= length);
    let known: HashSet<&u64> = held.flat_map(|append| &append.parts).collect();
    parts.iter().find(|(digest, _)| known.contains(digest)).map(|(_, name)| name.as_str())
}

/// Digests of the names and versions of a source's parts, and of what is taken of them.
struct Identity {
    source: u64,
    /// Of each that has steps, with its name.
    parts: Vec<(u64, String)>,
}

async fn identity(Opened { dataset, archive, .. }: &Opened, choices: &[Choice], dim: &str) -> Result<Identity> {
    let places = archive.iter().flat_map(|archive| &archive.places);
    let (names, stamps): (Vec<String>, Vec<_>) =
        places.map(|place| (place_name(&place.location), place.stamp.clone())).unzip();
    let (mut digest, mut parts, dims) = (Xxh3::new(), Vec::new(), Names::new(dataset));
    digest.update(serde_json::json!([dim, names]).to_string().as_bytes());
    for choice in choices {
        let array = &dataset.arrays[choice.array];
        let Some(members) = &array.members else { continue };
        digest.update(array.path.as_bytes());
        let (whole, each) = stretches::digest(members, &choice.picks, &stamps).await?;
        digest.update(&whole.versions.to_le_bytes());
        if parts.is_empty() && !dims.axes(array, dim).is_empty() {
            let of_part = |(name, versions): (&String, u128)| {
                (xxh3_64(format!("{versions} {:?}", (dim, &array.path, name)).as_bytes()), name.clone())
            };
            let used = stretches::used(members, &choice.picks);
            parts = used.iter().map(|(member, ..)| &names[member.part]).zip(each).map(of_part).collect();
        }
    }
    Ok(Identity { source: digest.digest(), parts })
}

fn unused_layout(Request { chunks, shards, chunk_size, encodings, format, .. }: &Request) -> Vec<String> {
    let given = [
        ("--chunks", !chunks.is_empty()),
        ("--shards", !shards.is_empty()),
        ("--chunk-size", chunk_size.is_some()),
        ("--compressor", encodings.has_compressor()),
        ("--zarr-format", format.is_some()),
    ];
    let unused = given.into_iter().filter(|(_, is_given)| *is_given);
    unused.map(|(option, _)| format!("{option} has no effect: --append keeps the target's chunks and codecs")).collect()
}
