//! What makes two runs the same job, in enough detail to say how two jobs differ.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::key;
use crate::request::Joining;
use crate::text::{join, tuple};
use crate::zarr::{Array, Encoding, Transfer};

/// Nothing here depends on a node's memory or cores, nor on the source outside the selection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The source's path, without the server, which nodes may reach by different names.
    pub source: String,
    pub zarr_format: String,
    pub tasks: u32,
    pub task_base: u32,
    pub split: Option<String>,
    /// The template of a `{task}` target, below the prefix that the parts share.
    pub parts: Option<String>,
    pub shared_scratch: Option<String>,
    pub arrays: Arc<BTreeMap<String, ArrayPrint>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArrayPrint {
    layout: BTreeMap<String, String>,
    /// A digest of the versions of the source objects inside the selection.
    contents: String,
}

impl ArrayPrint {
    pub fn new(array: &Array, transfer: &Transfer, joining: &Joining, contents: u128) -> Self {
        let along =
            |ranges: &Vec<Range<u64>>| join(ranges.iter().map(|range| format!("{}:{}", range.start, range.end)), "+");
        let coding = |encoding: &Encoding| {
            let first_key = encoding.key(&vec![0; encoding.shape.len()]);
            format!("{}, axis order {}, keys like {first_key}", encoding.codecs, tuple(&encoding.order))
        };
        let shards =
            |encoding: &Encoding| encoding.shards.as_ref().map_or("none".to_owned(), |shards| tuple(&shards.shape));
        let Transfer { source, target, .. } = transfer;
        let fill = match source.fill.len() {
            ..=16 => join(source.fill.iter().map(|byte| format!("{byte:02x}")), ""),
            _ => format!("{:032x}", xxh3_128(&source.fill)),
        };
        let layout = [
            ("chunks", tuple(&target.chunks)),
            ("shards", shards(target)),
            ("codecs", coding(target)),
            ("data type", array.dtype.clone()),
            ("fill value", format!("0x{fill}{}", if source.has_fill { "" } else { " (null)" })),
            ("selection", tuple(transfer.ranges.iter().map(along))),
            ("source chunks", tuple(&source.chunks)),
            ("source shards", shards(source)),
            ("source codecs", coding(source)),
        ];
        let joined = array.members.as_ref().map(|_| {
            let Joining { overlap, unpack, .. } = joining;
            let options = overlap
                .map(|rule| format!("--overlap {rule}"))
                .into_iter()
                .chain(unpack.then(|| "--unpack".to_owned()));
            ("the options for joining", tuple(options))
        });
        Self {
            layout: layout.into_iter().chain(joined).map(|(aspect, text)| (aspect.to_owned(), text)).collect(),
            contents: format!("{contents:032x}"),
        }
    }

    pub fn contents(&self) -> Option<u128> {
        u128::from_str_radix(&self.contents, 16).ok()
    }
}

impl Fingerprint {
    /// 32 hexadecimal digits.
    pub fn id(&self) -> String {
        format!("{:032x}", xxh3_128(&serde_json::to_vec(self).expect("strings and numbers always serialise")))
    }

    /// The tasks' ids, as the user counts them.
    pub fn ids(&self) -> Range<u32> {
        self.task_base..self.task_base + self.tasks
    }

    /// The first way in which `now` differs from this, the recorded job.
    pub fn difference(&self, now: &Self) -> Option<String> {
        let changed =
            |what: &str, was: &str, is: &str| (was != is).then(|| format!("{what} was {was} and is now {is}"));
        let options = |print: &Self| {
            let or_none = |option: &Option<String>| option.clone().unwrap_or_else(|| "none".to_owned());
            [
                ("the source", print.source.clone()),
                ("--split", or_none(&print.split)),
                ("--tasks", print.tasks.to_string()),
                ("--task-base", print.task_base.to_string()),
                ("--zarr-format", print.zarr_format.clone()),
                ("--shared-scratch", or_none(&print.shared_scratch)),
                ("the name of the parts", or_none(&print.parts)),
            ]
        };
        let only_in = |one: &Self, other: &Self| {
            one.arrays.keys().find(|path| !other.arrays.contains_key(*path)).map(|path| key::shown(path).to_owned())
        };
        // Arrays of higher rank come first: the options were written for them, and the coordinates follow.
        let mut pairs: Vec<_> = self.arrays.iter().zip(now.arrays.values()).collect();
        pairs.sort_by_key(|((_, was), _)| {
            std::cmp::Reverse(was.layout.get("chunks").map(|text| text.matches(',').count()))
        });
        let layout = || {
            pairs.iter().find_map(|((path, was), is)| {
                let aspects = ["selection"].into_iter().chain(was.layout.keys().map(String::as_str));
                aspects.filter_map(|aspect| Some((aspect, was.layout.get(aspect)?, is.layout.get(aspect)?))).find_map(
                    |(aspect, was, is)| {
                        (was != is).then(|| format!("'{}' had {aspect} {was} and now has {is}", key::shown(path)))
                    },
                )
            })
        };
        let contents = || {
            let ((path, _), _) = pairs.iter().find(|((_, was), is)| was.contents != is.contents)?;
            Some(format!("the source changed: chunks of '{}' were rewritten, added or removed", key::shown(path)))
        };
        (options(self).iter().zip(options(now)).find_map(|((what, was), (_, is))| changed(what, was, &is)))
            .or_else(|| only_in(self, now).map(|path| format!("the array '{path}' was part of it (see --vars)")))
            .or_else(|| only_in(now, self).map(|path| format!("the array '{path}' was not part of it (see --vars)")))
            .or_else(layout)
            .or_else(contents)
            .or_else(|| (self != now).then(|| "another version of rechunk described it".to_owned()))
    }
}
