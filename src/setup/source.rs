//! A source, and what is wanted of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::append::{Appending, onto_target};
use super::earlier::Earlier;
use super::limits::{Limits, index_memory};
use super::overhead::Overhead;
use super::spec::{JobSpec, Purpose};
use crate::error::{Error, Result};
use crate::formats::{self, Archive, Opened, Saved, SourceSpec, Usage};
use crate::grid::product;
use crate::record::{MAX_TASKS, Options};
use crate::request::names::Names;
use crate::request::{self, Joining, Request, Resolved};
use crate::store::{Policy, Store};
use crate::target::check_against_records;
use crate::zarr::{Array, Compressor, Dataset, ZarrFormat};

/// A source, and what is wanted of it.
pub struct Source {
    pub store: Store,
    pub dataset: Dataset,
    pub archive: Option<Arc<Archive>>,
    pub resolved: Resolved,
    /// If there is one, `dataset` is the target with the source joined to it.
    pub appending: Option<Appending>,
    pub tasks: u32,
    /// Whether each slab goes to a `{task}` store of its own.
    pub one_store_per_task: bool,
    /// What `auto` has come to, by path.
    pub chosen_compressors: BTreeMap<String, Compressor>,
    overhead: Overhead,
}

impl Source {
    /// Refuses a job whose metadata outgrows the cap.
    pub async fn open(
        spec: &JobSpec,
        earlier: &Earlier,
        one_store_per_task: bool,
        purpose: Purpose,
        limits: &Limits,
        policy: &Policy,
    ) -> Result<Self> {
        let memory = limits.for_metadata(spec.is_remote());
        let opening = async {
            let is_renewed = purpose.writes() && spec.options.request.append.is_none();
            let saved = Saved { index: earlier.index.as_ref(), scans: earlier.scans.as_ref(), is_renewed };
            let mut opened = open_dataset(spec, Usage::Job(saved), limits, policy).await?;
            let mut request = spec.options.request.clone();
            if opened.archive.is_some() {
                (request.vars, request.drop) = Default::default();
            }
            check_has_arrays(&opened)?;
            request::choose_attachments(&mut opened.dataset, &mut request)?;
            let Opened { store, dataset, .. } = &opened;
            let memory =
                memory.saturating_sub(store.resident_bytes()).max(memory / 2).saturating_sub(dataset.resident_bytes());
            let Some(dim) = &request.append else {
                let resolved =
                    request::resolve(store, dataset, &request, one_store_per_task, &earlier.chunks, memory).await?;
                return Self::new(opened, resolved, None, spec, one_store_per_task, purpose);
            };
            let selected = request::choose(store, &Names::new(dataset), &request, memory).await?;
            let (joining, too_small) = (&spec.options.joining, &|needed| limits.too_small_for_metadata(needed));
            let usage = Usage::Job(Saved::default());
            let rules = SourceSpec {
                locations: &spec.sources,
                joining,
                vars: &[],
                drop: &[],
                usage,
                memory,
                too_small,
                policy,
            };
            let (dataset, resolved, appending) =
                Box::pin(onto_target((spec, dim, purpose), (&opened, selected), earlier, &rules)).await?;
            opened.dataset = dataset;
            Self::new(opened, resolved, Some(appending), spec, one_store_per_task, purpose)
        };
        let mut source = opening.await.map_err(|error| limits.restate(error))?;
        let needed = source.overhead.of_metadata() + source.store.resident_bytes();
        if source.overhead.of_metadata() > memory {
            return Err(limits.too_small_for_metadata(needed.saturating_add(4 * source.largest_chunks())));
        }
        for number in 0..source.resolved.choices.len() {
            let is_auto = source.resolved.choices[number].compressor.as_ref().is_some_and(Compressor::is_auto);
            if let Some(recorded) = earlier.compressors.get(&source.array(number).path).filter(|_| is_auto) {
                source.set_compressor(number, recorded.clone());
            }
        }
        Ok(source)
    }

    fn new(
        Opened { store, dataset, archive }: Opened,
        mut resolved: Resolved,
        appending: Option<Appending>,
        spec: &JobSpec,
        one_store_per_task: bool,
        purpose: Purpose,
    ) -> Result<Self> {
        // The record names arrays by number, so their order must not depend on that of --vars.
        let mut order: Vec<usize> = (0..resolved.choices.len()).collect();
        order.sort_by_key(|&at| &dataset.arrays[resolved.choices[at].array].path);
        resolved.choices = order.iter().map(|&at| resolved.choices[at].clone()).collect();
        if let Some(slabs) = &mut resolved.slabs {
            slabs.axes = order.iter().map(|&at| slabs.axes[at]).collect();
        }
        let tasks = task_count(spec, &resolved)?;
        let overhead = Overhead::new(&dataset, &resolved, tasks, one_store_per_task, spec, purpose);
        Ok(Self {
            store,
            dataset,
            archive,
            resolved,
            appending,
            tasks,
            one_store_per_task,
            chosen_compressors: BTreeMap::new(),
            overhead,
        })
    }

    /// The source of the array with this number.
    pub fn array(&self, number: usize) -> &Array {
        &self.dataset.arrays[self.resolved.choices[number].array]
    }

    /// Settles `auto` for the array with this number.
    pub fn set_compressor(&mut self, number: usize, compressor: Compressor) {
        self.chosen_compressors.insert(self.array(number).path.clone(), compressor.clone());
        self.resolved.choices[number].compressor = Some(compressor);
    }

    /// The target's format.
    pub fn format(&self) -> ZarrFormat {
        self.resolved.format.unwrap_or(self.dataset.format)
    }

    /// The memory that the job holds beside the engine's pools, under a cap of `memory`.
    pub fn resident_bytes(&self, memory: u64) -> u64 {
        self.overhead.bytes(memory).saturating_add(self.store.resident_bytes_with(index_memory(memory)))
    }

    /// The most that a source chunk and a target chunk of one array come to.
    fn largest_chunks(&self) -> u64 {
        let chunks = self.resolved.choices.iter().map(|choice| {
            let array = &self.dataset.arrays[choice.array];
            let item = array.encoding.as_ref().ok().and_then(|encoding| encoding.item).unwrap_or(0) as u64;
            product(&array.chunks).saturating_add(product(&choice.chunks)).saturating_mul(item)
        });
        chunks.max().unwrap_or(0).min(u64::MAX / 4)
    }
}

pub async fn open_dataset(spec: &JobSpec, usage: Usage<'_>, limits: &Limits, policy: &Policy) -> Result<Opened> {
    let Options { request: Request { vars, drop, append, .. }, joining, .. } = &spec.options;
    let joining = &Joining { concat: append.clone().or(joining.concat.clone()), ..joining.clone() };
    let (memory, too_small) = (limits.for_metadata(spec.is_remote()), &|needed| limits.too_small_for_metadata(needed));
    let source = SourceSpec { locations: &spec.sources, joining, vars, drop, usage, memory, too_small, policy };
    let mut opened = formats::open(&source).await?;
    if let Some(archive) = &opened.archive {
        opened.dataset.warnings.extend(check_against_records(&archive.places, policy).await?);
    }
    Ok(opened)
}

fn check_has_arrays(Opened { store, dataset, .. }: &Opened) -> Result<()> {
    if !dataset.arrays.is_empty() {
        return Ok(());
    }
    let causes = dataset.all_warnings().into_iter().map(|warning| format!(" ({warning})")).collect::<String>();
    let problem = format!("it holds no array{causes}. Give an array, or a group that has some");
    Err(Error::invalid("--source", store.url(""), problem))
}

fn task_count(spec: &JobSpec, resolved: &Resolved) -> Result<u32> {
    let (option, tasks) = match (&resolved.slabs, spec.options.tasks) {
        (Some(slabs), Some(tasks)) if tasks != slabs.count => {
            let problem =
                format!("--split {}={} makes {} tasks: leave --tasks out", slabs.dim, slabs.length, slabs.count);
            return Err(Error::invalid("--tasks", tasks, problem));
        }
        (Some(slabs), _) => ("number of slabs", slabs.count),
        (None, tasks) => ("--tasks", tasks.unwrap_or(1)),
    };
    if !(1..=MAX_TASKS).contains(&tasks) {
        return Err(Error::invalid(option, tasks, format!("a job has from 1 to {MAX_TASKS} tasks")));
    }
    match spec.options.task_base.filter(|base| base.checked_add(tasks).is_none()) {
        Some(base) => Err(Error::invalid("--task-base", base, "it is too large: ids usually start at 0 or 1")),
        None => Ok(tasks),
    }
}
