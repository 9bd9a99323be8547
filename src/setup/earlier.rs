//! What a job takes over from the target that is there: its chunks, or for an append all of its metadata.

use std::collections::BTreeMap;

use super::recall::Recall;
use super::spec::{JobSpec, Purpose};
use crate::error::Result;
use crate::key;
use crate::record::Record;
use crate::request::KeptChunks;
use crate::store::Store;
use crate::target::Targets;
use crate::zarr::Compressor;

/// The target and its record as they were found before the source was opened.
#[derive(Default)]
pub struct Earlier {
    pub targets: Option<Targets>,
    /// Kept only if this job may be a revision, or follows one.
    pub record: Option<Record>,
    /// Whether the target of such a job holds anything.
    pub is_occupied: bool,
    /// By path.
    pub chunks: BTreeMap<String, KeptChunks>,
    /// What `auto` came to for the recorded job, if this job repeats or updates that.
    pub compressors: BTreeMap<String, Compressor>,
    /// The files that may hold the index of an archive, and for an update the scans of its files.
    pub index: Option<Store>,
    pub scans: Option<Store>,
}

impl Earlier {
    pub async fn new(spec: &JobSpec, Recall { folder, targets, record, .. }: Recall, purpose: Purpose) -> Result<Self> {
        let mut earlier = Self::default();
        // To verify or to start afresh, nothing is taken on trust.
        let trusted = record.as_ref().filter(|_| purpose != Purpose::Verify && !spec.overwrite);
        let is_append = spec.options.request.append.is_some();
        earlier.index = trusted.filter(|_| !is_append).map(|record| folder.ledger(&record.fingerprint).index());
        earlier.scans = trusted
            .and_then(Record::full_job)
            .filter(|_| spec.update)
            .map(|job| folder.ledger(&job.fingerprint).scans());
        let jobs = trusted.and_then(Record::full_job).into_iter().chain(trusted);
        for job in jobs.filter(|job| spec.update || job.options.request == spec.options.request) {
            earlier.compressors.extend(job.compressors.clone());
        }
        let may_revise = spec.revises() || trusted.is_some_and(|record| record.revision.is_some());
        if let Some(record) = record.as_ref().filter(|_| may_revise) {
            earlier.is_occupied = targets.occupant(record.fingerprint.ids()).await?.is_some();
        }
        if let Some(job) = trusted.and_then(Record::full_job).filter(|_| !is_append) {
            earlier.chunks = kept_chunks(spec, job, earlier.is_occupied);
        }
        Ok(Self { targets: Some(targets), record: record.filter(|_| may_revise), ..earlier })
    }
}

/// The chunks that `job` gave the target, if `spec` asks for the same. `-1` and `auto` would now come to others.
fn kept_chunks(spec: &JobSpec, job: &Record, is_revised: bool) -> BTreeMap<String, KeptChunks> {
    let arrays = &job.fingerprint.arrays;
    // Version 0.1.0 cut the chunks of a lone slab to its length, and such a job still resumes.
    let is_lone_slab = job.fingerprint.split.is_some() && job.fingerprint.tasks == 1;
    // Earlier versions made shards where `auto` now makes none.
    let has_shards = !job.options.request.shards.is_empty();
    let has_node = |node: &str| arrays.keys().any(|path| key::is_within(path, node));
    if !(is_revised || is_lone_slab || has_shards)
        || !spec.options.request.has_same_chunking(&job.options.request, has_node)
    {
        return BTreeMap::new();
    }
    let kept = arrays.iter().filter_map(|(path, print)| {
        let ((chunks, shards), shape) = (print.chunking()?, print.shape().filter(|_| !is_revised));
        Some((path.clone(), KeptChunks { chunks, shards, shape, only_shards: !is_revised && !is_lone_slab }))
    });
    kept.collect()
}
