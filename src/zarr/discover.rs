//! Finds the nodes and the attachments of a dataset by walking its folders. It never looks inside an array.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Mutex;

use super::array::Array;
use super::attachments::LeftOut;
use super::consolidated::{self, Consolidated};
use super::conventions::{name_axes, ome};
use super::dataset::{Dataset, Group};
use super::format::ZarrFormat;
use super::keys::{OME_XML, V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE};
use super::sorting::{Gathered, Sorted, sort_files, why_passed_over};
use super::{foreign, limits};
use crate::error::{Error, Result};
use crate::grid::product;
use crate::json::{Object, excerpt};
use crate::key;
use crate::store::{Children, Store};
use crate::units::Size;

const CONCURRENCY: usize = 32;
/// Documents up to this size are fetched side by side, larger ones one at a time.
const SMALL_DOCUMENT: u64 = 64 << 10;
/// OME's XML is a document up to this size, and an attachment above it.
const LARGEST_XML: u64 = 1 << 20;
/// From this many members on, a remote group is taken from consolidated metadata that names the same ones.
/// Smaller groups are quick to read node by node, which cannot be out of date.
const LARGE_GROUP: usize = 500;
/// Metadata is held as the source's, as the target's and consolidated.
const COPIES: u64 = 3;
/// A document that is being parsed is in memory this many times.
const PARSING_COPIES: u64 = 4;

enum Found {
    Array(Box<Array>),
    Group(Group),
}

/// A path that may hold a node.
struct Candidate {
    path: String,
    /// Whether its documents come from the consolidated metadata.
    consolidated: bool,
    /// If it is a folder that a listing showed: the length of the path of the nearest group above it.
    listed_in: Option<usize>,
}

/// What one folder holds.
#[derive(Default)]
struct Visit {
    found: Option<Found>,
    members: Vec<Candidate>,
    file: Option<(String, Bytes)>,
    others: Sorted,
}

struct Walk<'a> {
    store: &'a Store,
    format: ZarrFormat,
    memory: u64,
    /// See [`LARGE_GROUP`].
    large_group: usize,
    held: AtomicU64,
    /// What did not fit. The walk goes on without keeping it, so that the refusal can say how much is needed.
    excess: AtomicU64,
    /// The most that reading one document has taken.
    parsing: AtomicU64,
    large_document: Mutex<()>,
    consolidated: Option<Consolidated>,
    /// Whether the consolidated metadata is all that there is of the root.
    is_only_consolidated: bool,
}

impl Dataset {
    /// Reads the metadata of the array or group at the store's root. It is refused unless it fits in `memory`
    /// together with the target's metadata that will be made from it.
    pub async fn open(store: &Store, memory: u64) -> Result<Self> {
        Self::open_with(store, memory, LARGE_GROUP).await
    }

    /// The same for a store that is about to be changed, where a stale copy of a shape would cost data.
    pub async fn open_own_documents(store: &Store, memory: u64) -> Result<Self> {
        Self::open_with(store, memory, usize::MAX).await
    }

    async fn open_with(store: &Store, memory: u64, large_group: usize) -> Result<Self> {
        let mut dataset = discover(store, memory, large_group).await?;
        add_implied_groups(&mut dataset);
        dataset.arrays.shrink_to_fit();
        dataset.arrays.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        dataset.groups.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        dataset.files.sort();
        name_axes(&mut dataset);
        for array in &mut dataset.arrays {
            if array.packing_needs_every_chunk() && has_every_chunk(store, array).await? {
                array.set_complete();
            }
        }
        Ok(dataset)
    }
}

async fn discover(store: &Store, memory: u64, large_group: usize) -> Result<Dataset> {
    if let Some(error) = foreign::by_file(store).await {
        return Err(error);
    }
    let (held, excess, parsing, large_document) = Default::default();
    let mut walk = Walk {
        store,
        format: ZarrFormat::V3,
        memory,
        large_group,
        held,
        excess,
        parsing,
        large_document,
        consolidated: None,
        is_only_consolidated: false,
    };
    let root = walk.root().await?;

    let mut dataset = Dataset::new(walk.format);
    let (mut waiting, mut others) = (Vec::new(), Gathered::default());
    let mut running = FuturesUnordered::new();
    let (mut next, mut nodes) = (Some(root), 0);
    loop {
        if let Some(visit) = next.take() {
            nodes += usize::from(visit.found.is_some());
            walk.record(&mut dataset, visit.found, visit.file);
            waiting.extend(visit.members);
            others.add(visit.others, |bytes| walk.hold(bytes));
        }
        if nodes + waiting.len() > limits::NODES {
            return Err(Error::metadata(store.url(""), format!("it has over {} arrays and groups", limits::NODES)));
        }
        // Last in, first out, so that a loop of links soon meets the limit on depth.
        let starting = waiting.len().saturating_sub(CONCURRENCY - running.len());
        running.extend(waiting.drain(starting..).map(|candidate| walk.visit(candidate)));
        next = running.try_next().await?;
        if next.is_none() {
            break;
        }
    }
    if let (held, excess @ 1..) = (walk.held.load(Ordering::Relaxed), walk.excess.load(Ordering::Relaxed)) {
        return Err(Error::budget_too_small(memory, (held + excess) * COPIES));
    }
    let held = walk.held.load(Ordering::Relaxed);
    dataset.opening_bytes = (held * COPIES).max(held + walk.parsing.load(Ordering::Relaxed));
    others.put_into(&mut dataset, store).await?;
    Ok(dataset)
}

/// Some writers give no document to a folder that only leads to other nodes. Most readers need one.
fn add_implied_groups(dataset: &mut Dataset) {
    let groups: BTreeSet<&str> = dataset.groups.iter().map(|group| group.path.as_str()).collect();
    let nodes = dataset.arrays.iter().map(|array| array.path.as_str()).chain(groups.iter().copied());
    let implied: BTreeSet<String> =
        nodes.flat_map(key::ancestors).filter(|path| !groups.contains(path)).map(str::to_owned).collect();
    let format = dataset.format;
    dataset.groups.extend(implied.into_iter().map(|path| Group::new(path, Object::default(), format)));
}

impl Walk<'_> {
    /// Settles the format, and loads consolidated metadata if it will be needed.
    async fn root(&mut self) -> Result<Visit> {
        let exists = async |key| matches!(self.store.head(key).await, Ok(Some(_)));
        let (mut found, trusts_consolidated) = match self.node("", false).await {
            // A store that denies listing also denies the keys that do not exist.
            Err(Error::Store { .. }) if exists(V2_CONSOLIDATED).await => (None, true),
            Err(Error::Store { .. }) if exists(V2_ARRAY).await => (None, false),
            found => (found?, false),
        };
        if found.is_none() {
            self.format = ZarrFormat::V2;
            found = if trusts_consolidated { None } else { self.node("", false).await? };
        }
        let (mut group, is_stored) = match found {
            Some(found @ Found::Array(_)) => return Ok(Visit { found: Some(found), ..Visit::default() }),
            Some(Found::Group(group)) => (group, true),
            None => (Group::new(String::new(), Object::default(), self.format), false),
        };
        let inline = group.fields.remove(consolidated::FIELD);
        let children = self.store.try_children("").await?;
        let is_large = |children: &Children| self.store.is_remote() && children.folders.len() >= self.large_group;
        if !is_stored || children.as_ref().is_none_or(is_large) {
            let (key, container) = match self.format {
                ZarrFormat::V2 => (V2_CONSOLIDATED, self.document(V2_CONSOLIDATED, false).await?),
                ZarrFormat::V3 => (V3_NODE, inline.and_then(|field| Object::from_raw(&field))),
            };
            let parsed = container.map(|container| Consolidated::parse(container, self.format)).transpose();
            self.consolidated = parsed.map_err(|problem| Error::metadata(self.store.url(key), problem))?;
            self.hold(self.consolidated.as_ref().map_or(0, Consolidated::resident_bytes) / COPIES);
        }
        if !is_stored {
            let Some(Found::Group(consolidated)) = self.node("", true).await? else {
                return Err(foreign::by_listing(self.store, children).await);
            };
            self.is_only_consolidated = true;
            return self.enter(consolidated, None).await;
        }
        if children.is_none() && self.consolidated.is_none() && ome::members(&group.attributes).is_empty() {
            let problem = "this store cannot list the group's members, and it has no consolidated metadata; \
                           name one of its arrays instead, or reach it by s3://, gs:// or az://";
            return Err(Error::metadata(self.store.url(""), problem));
        }
        self.enter(group, children).await
    }

    async fn visit(&self, candidate: Candidate) -> Result<Visit> {
        let Candidate { path, consolidated, listed_in } = &candidate;
        match (self.node(path, *consolidated).await?, *listed_in) {
            (Some(Found::Group(group)), _) if self.is_only_consolidated => self.enter(group, None).await,
            (Some(Found::Group(group)), _) => self.enter(group, self.store.try_children(path).await?).await,
            (None, Some(group)) => self.enter_folder(path, &path[..group]).await,
            (found, _) => Ok(Visit { found, ..Visit::default() }),
        }
    }

    /// A folder without a document, somewhere below `group`.
    async fn enter_folder(&self, path: &str, group: &str) -> Result<Visit> {
        let children = self.store.try_children(path).await?.unwrap_or_default();
        if let Some(reason) = why_passed_over(path, &children, self.format) {
            let others = Sorted { left_out: vec![LeftOut::new(path, reason)], ..Sorted::default() };
            return Ok(Visit { others, ..Visit::default() });
        }
        let others = sort_files(path, group, &children, self.format);
        Ok(Visit { members: self.members(path, children.folders, false, Some(group))?, others, ..Visit::default() })
    }

    async fn enter(&self, mut group: Group, children: Option<Children>) -> Result<Visit> {
        group.fields.remove(consolidated::FIELD);
        let has_own_copy = |children: &Children| children.files.iter().any(|name| name == V2_CONSOLIDATED);
        group.is_consolidated |= self.format == ZarrFormat::V2 && children.as_ref().is_none_or(has_own_copy);
        let known = self.consolidated.as_ref().map(|consolidated| consolidated.members(&group.path));
        let xml = key::join(&group.path, OME_XML);
        let sort = |children| sort_files(&group.path, &group.path, children, self.format);
        let (mut others, mut file) = (children.as_ref().map(sort).unwrap_or_default(), None);
        if key::base_name(&group.path) == "OME" {
            others.attachments.retain(|key| *key != xml);
            match self.store.get(&xml, LARGEST_XML).await {
                Err(Error::Chunk { .. }) => others.attachments.push(xml),
                found => file = found?.map(|bytes| (xml, bytes)),
            }
        }

        let (names, consolidated, listed) = match (children, known) {
            (Some(Children { mut folders, .. }), known) => {
                folders.retain(|name| !is_record(name));
                folders.sort_unstable();
                let agrees = folders.len() >= self.large_group && known.as_ref() == Some(&folders);
                (folders, agrees, true)
            }
            (None, Some(known)) => (known, true, false),
            (None, None) => {
                // A plate names its wells, but not the rows that lead to them.
                let named = ome::members(&group.attributes);
                let with_ancestors = named.iter().flat_map(|path| key::ancestors(path).chain([path.as_str()]));
                let names: BTreeSet<&str> = with_ancestors.filter(|path| !path.is_empty()).collect();
                (names.into_iter().map(str::to_owned).collect(), false, false)
            }
        };
        let members = self.members(&group.path, names, consolidated, listed.then_some(&group.path))?;
        Ok(Visit { found: Some(Found::Group(group)), members, file, others })
    }

    fn members(
        &self,
        folder: &str,
        names: Vec<String>,
        consolidated: bool,
        listed_in: Option<&str>,
    ) -> Result<Vec<Candidate>> {
        let member = |name: String| {
            let path = key::join(folder, &name);
            if !key::is_contained(&path) {
                return Err(Error::metadata(
                    self.store.url(""),
                    format!("the path '{}' leads outside it", excerpt(&path)),
                ));
            }
            if key::ancestors(&path).count() > limits::GROUP_DEPTH {
                let problem = format!("groups are nested deeper than the limit of {}", limits::GROUP_DEPTH);
                return Err(Error::metadata(self.store.url(&path), problem));
            }
            Ok(Candidate { path, consolidated, listed_in: listed_in.map(str::len) })
        };
        names.into_iter().filter(|name| !is_record(name)).map(member).collect()
    }

    async fn node(&self, path: &str, consolidated: bool) -> Result<Option<Found>> {
        let names: &[&str] = if self.format == ZarrFormat::V2 { &[V2_ARRAY, V2_GROUP] } else { &[V3_NODE] };
        for &name in names {
            let key = key::join(path, name);
            let Some(mut fields) = self.document(&key, consolidated).await? else { continue };
            let attributes = match self.format {
                ZarrFormat::V2 => Ok(self.document(&key::join(path, V2_ATTRIBUTES), consolidated).await?),
                ZarrFormat::V3 => {
                    let written = fields.remove("attributes").filter(|attributes| attributes.get() != "null");
                    written
                        .map(|raw| Object::from_raw(&raw).ok_or("its attributes are no object".to_owned()))
                        .transpose()
                }
            };
            let found =
                attributes.and_then(|attributes| self.parse(path, name, fields, attributes.unwrap_or_default()));
            return found.map(Some).map_err(|problem| Error::metadata(self.store.url(&key), problem));
        }
        Ok(None)
    }

    fn parse(&self, path: &str, name: &str, fields: Object, attributes: Object) -> Result<Found, String> {
        let version: u64 = fields.field("zarr_format")?;
        if version != u64::from(u8::from(self.format)) {
            return Err(format!("'zarr_format' is {version}, and {name} belongs to format {}", self.format));
        }
        let node_type =
            if name == V3_NODE { fields.field("node_type")? } else { name.trim_start_matches(".z").to_owned() };
        match node_type.as_str() {
            "array" => Array::parse(path, self.format, fields, attributes).map(|array| Found::Array(array.into())),
            "group" => {
                let is_consolidated =
                    name == V3_NODE && fields.raw(consolidated::FIELD).is_some_and(|raw| raw.get() != "null");
                Ok(Found::Group(Group { path: path.to_owned(), attributes, fields, is_consolidated }))
            }
            other => Err(format!("'node_type' cannot be \"{}\"", excerpt(other))),
        }
    }

    async fn document(&self, key: &str, consolidated: bool) -> Result<Option<Object>> {
        let parsed = if consolidated {
            let document = self.consolidated.as_ref().and_then(|consolidated| consolidated.get(key));
            document.map(|raw| Object::from_raw(raw).ok_or_else(|| "it is not a JSON object".to_owned()))
        } else {
            let parse = |bytes: Bytes| {
                let (document, taken) = Object::parse_measured(&bytes, self.room())?;
                self.parsing.fetch_max(taken, Ordering::Relaxed);
                Ok(document)
            };
            self.fetch(key).await?.map(parse)
        };
        parsed.transpose().map_err(|problem| Error::metadata(self.store.url(key), problem))
    }

    async fn fetch(&self, key: &str) -> Result<Option<Bytes>> {
        match self.store.get(key, SMALL_DOCUMENT).await {
            Err(Error::Chunk { .. }) => {}
            other => return other,
        }
        let _alone = self.large_document.lock().await;
        let limit = limits::DOCUMENT.min(self.room() / PARSING_COPIES);
        let too_large = || match limit {
            limits::DOCUMENT => "it is over the limit of 256 MiB for a metadata document".to_owned(),
            _ => format!(
                "it is over the {} left for one document; raise --max-mem to twelve times its size, plus 30 MB",
                Size(limit)
            ),
        };
        let document = self.store.get_document(key, limit, too_large).await?;
        self.parsing
            .fetch_max(document.as_ref().map_or(0, |bytes| bytes.len() as u64 * PARSING_COPIES), Ordering::Relaxed);
        Ok(document)
    }

    fn room(&self) -> u64 {
        self.memory.saturating_sub(self.held.load(Ordering::Relaxed))
    }

    /// Whether there is room for `bytes` more.
    fn hold(&self, bytes: u64) -> bool {
        let fits = (self.held.load(Ordering::Relaxed) + bytes).saturating_mul(COPIES) <= self.memory;
        if fits { &self.held } else { &self.excess }.fetch_add(bytes, Ordering::Relaxed);
        fits
    }

    fn record(&self, dataset: &mut Dataset, found: Option<Found>, file: Option<(String, Bytes)>) {
        dataset.files.extend(file.filter(|(_, bytes)| self.hold(bytes.len() as u64 / COPIES)));
        match found {
            None => {}
            Some(Found::Array(array)) => dataset.arrays.extend(self.hold(array.resident_bytes()).then_some(*array)),
            Some(Found::Group(group)) => dataset.groups.extend(self.hold(group.resident_bytes()).then_some(group)),
        }
    }
}

/// Whether a folder is the record of a job that wrote one of the group's members.
fn is_record(name: &str) -> bool {
    name.ends_with(".rechunk") || name.starts_with(".rechunk-")
}

pub async fn has_every_chunk(store: &Store, array: &Array) -> Result<bool> {
    let encoding = array.values()?;
    let mut count = 0;
    let mut visit = |entry: crate::store::Entry| {
        count += u64::from(encoding.index_of(&entry.key).is_some());
        ControlFlow::Continue(())
    };
    Ok(store.sub(&array.path).try_list("", &mut visit).await? && count == product(&encoding.objects()))
}
