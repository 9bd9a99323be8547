//! What makes two runs the same job, in enough detail to say how two jobs differ.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::grid::Picks;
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
    /// The id of its revision, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArrayPrint {
    layout: BTreeMap<String, String>,
    /// A digest of the versions of the source objects inside the selection.
    contents: String,
}

impl ArrayPrint {
    pub fn new(array: &Array, transfer: &Transfer, joining: &Joining, contents: u128) -> Self {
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
        // Earlier versions took that for no shuffle, and what they wrote must not count as done.
        let shuffle = if array.has_shuffle_of_zero() { ", shuffled by whole items" } else { "" };
        let rounding = transfer.rounding.as_ref().map(ToString::to_string);
        let layout = [
            ("chunks", tuple(&target.chunks)),
            ("shards", shards(target)),
            ("codecs", coding(target) + shuffle),
            ("data type", join([array.dtype.clone()].into_iter().chain(rounding), " ")),
            ("fill value", format!("0x{fill}{}", if source.has_fill { "" } else { " (null)" })),
            ("selection", tuple(&transfer.picks)),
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

    /// The members of one of the layout's tuples.
    fn tuple<T>(&self, aspect: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
        let members = self.layout.get(aspect)?.strip_prefix('(')?.strip_suffix(')')?;
        members.split_terminator(", ").map(parse).collect()
    }

    /// The target's chunks and shards.
    pub fn chunking(&self) -> Option<(Vec<u64>, Option<Vec<u64>>)> {
        let lengths = |aspect| self.tuple(aspect, |text| text.parse().ok().filter(|&length| length > 0));
        Some((lengths("chunks")?, lengths("shards")))
    }

    pub fn selection(&self) -> Option<Vec<Picks>> {
        self.tuple("selection", Picks::parse)
    }

    /// The target's shape.
    pub fn shape(&self) -> Option<Vec<u64>> {
        Some(self.selection()?.iter().map(Picks::len).collect())
    }

    /// The first of these `aspects` in which `now` differs, for the array at `path`.
    pub fn difference<'a>(&self, now: &Self, path: &str, aspects: impl IntoIterator<Item = &'a str>) -> Option<String> {
        aspects.into_iter().find_map(|aspect| {
            let (was, is) = (self.layout.get(aspect)?, now.layout.get(aspect)?);
            (was != is).then(|| format!("'{}' had {aspect} {was} and now has {is}", key::shown(path)))
        })
    }

    /// Whether the two say the same of these `aspects` of the layout.
    pub fn agrees_on(&self, other: &Self, aspects: &[&str]) -> bool {
        aspects.iter().all(|&aspect| self.layout.get(aspect) == other.layout.get(aspect))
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

    /// The tasks, counted from 0, that write one `{task}` part, or else the whole target.
    pub fn writers_of(&self, part: Option<u32>) -> Range<u32> {
        part.map_or(0..self.tasks, |task| task..task + 1)
    }

    /// Whether the two make the same target of the same source, though perhaps from different earlier ones.
    pub fn has_same_goal(&self, other: &Self) -> bool {
        Self { revision: None, ..self.clone() } == Self { revision: None, ..other.clone() }
    }

    /// How the source has grown or changed since this, the recorded job, if `now` has the same options.
    pub fn source_change(&self, now: &Self) -> Option<String> {
        // The largest arrays come first: the coordinates only follow them.
        let mut arrays: Vec<_> =
            now.arrays.iter().map(|(path, is)| (key::shown(path), self.arrays.get(path), is)).collect();
        arrays.sort_by_key(|(_, _, is)| std::cmp::Reverse(is.shape().map(|shape| shape.len())));
        let grown = arrays.iter().find_map(|(path, was, is)| {
            let (was, is) = ((*was)?.shape()?, is.shape()?);
            let has_grown = was != is && was.len() == is.len() && was.iter().zip(&is).all(|(was, is)| was <= is);
            has_grown.then(|| format!("the source has grown: '{path}' was {} and is now {}", tuple(was), tuple(is)))
        });
        let added = || {
            let (path, ..) = arrays.iter().find(|(_, was, _)| was.is_none())?;
            Some(format!("the source has grown: the array '{path}' is new"))
        };
        let rewritten = || {
            let (path, ..) = arrays.iter().find(|(_, was, is)| was.is_some_and(|was| was.contents != is.contents))?;
            Some(format!("the source changed: chunks of '{path}' were rewritten, added or removed"))
        };
        self.loss(now).is_none().then(|| grown.or_else(added).or_else(rewritten)).flatten()
    }

    /// What this, the recorded job, has and `now` lacks.
    pub fn loss(&self, now: &Self) -> Option<String> {
        self.arrays.iter().find_map(|(path, was)| {
            let shown = key::shown(path);
            let Some(is) = now.arrays.get(path) else {
                return Some(format!("the array '{shown}' is no longer part of it"));
            };
            let (was, is) = (was.shape()?, is.shape()?);
            let has_shrunk = was.len() != is.len() || was.iter().zip(&is).any(|(was, is)| was > is);
            has_shrunk.then(|| format!("'{shown}' was {} and is now {}", tuple(was), tuple(is)))
        })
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
                was.difference(is, path, aspects)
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
