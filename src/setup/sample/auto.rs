//! `--compressor auto`.
//!
//! Tasks that start together each choose for themselves, and must agree. So nothing here depends on a clock, on the cap
//! or on the cores: what a compressor costs in time is a fixed handicap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tracing::info;

use super::sites::Allowance;
use super::take::Sample;
use super::trial::{encoding_with, try_out};
use crate::engine::describe_sample;
use crate::error::Result;
use crate::grid::product;
use crate::key;
use crate::setup::open::Setup;
use crate::setup::overhead::{AUTO_SAMPLE, auto_sample_bytes};
use crate::text::some_names;
use crate::units::{KIB, MIB};
use crate::zarr::{self, Compressor, Transfer};

/// Each with how much larger its output is taken to be, for its time. Every reader has them all, and none is as slow
/// as `zstd:3`. The first serves where there is no sample.
const CANDIDATES: [(&str, f64); 5] = [
    ("blosc:zstd:1:shuffle:1MiB", 1.0),
    (SMALL_BLOCKS, 1.005),
    ("blosc:zstd:1:bitshuffle:1MiB", 1.03),
    ("blosc:zstd:2:shuffle:1MiB", 1.04),
    ("zstd:1", 1.1),
];
/// In Blosc's own blocks, which a small chunk does not outgrow.
const SMALL_BLOCKS: &str = "blosc:zstd:1:shuffle";
const SMALL_CHUNK: u64 = 64 * KIB;
/// Strings gain nothing from a shuffle, and netCDF-C cannot read a scalar, which it stores with one axis, in Blosc.
const UNSHUFFLED: &str = "zstd:3";

/// One in so many of the source's bytes is read for a sample, up to what this much of LZ4 takes to decode.
const SOURCE_SHARE: u64 = 32;
const MOST_SOURCE_BYTES: u64 = 128 * MIB;
const MOST_SOURCE_CHUNKS: u64 = 256;
/// So many times the sample's size is screened.
const SCREENED: u64 = 8;
/// Further arrays, the smallest, get no sample.
const MOST_ARRAYS: usize = 512;

/// Gives each array that still has `auto` its compressor.
pub async fn choose_compressors(setup: &mut Setup) -> Result<()> {
    let choices = &setup.source.resolved.choices;
    let mut open: Vec<usize> = (0..choices.len())
        .filter(|&number| choices[number].compressor.as_ref().is_some_and(Compressor::is_auto))
        .collect();
    open.sort_by_key(|&number| std::cmp::Reverse(product(&choices[number].shape())));
    let mut by_compressor = BTreeMap::<&str, Vec<String>>::new();
    for (rank, number) in open.into_iter().enumerate() {
        setup.policy.meter.enter("sampling");
        let source = &setup.source;
        let transfer = zarr::transfer(&source.dataset, &source.resolved.choices[number], source.format())?;
        let chosen = choose(setup, number, &transfer, rank < MOST_ARRAYS).await?;
        by_compressor.entry(chosen).or_default().push(key::shown(&transfer.path).to_owned());
        setup.source.set_compressor(number, Compressor::known(chosen));
    }
    by_compressor
        .iter()
        .for_each(|(compressor, paths)| info!("--compressor auto: {compressor} for {}", some_names(paths)));
    Ok(())
}

async fn choose(setup: &Setup, number: usize, transfer: &Transfer, may_sample: bool) -> Result<&'static str> {
    let item = transfer.target.item.filter(|_| product(&transfer.target.shape) != 1);
    let Some(item) = item.map(|item| item as u64) else { return Ok(UNSHUFFLED) };
    let is_small = product(&transfer.target.chunks).saturating_mul(item) <= SMALL_CHUNK;
    let candidates = &CANDIDATES[usize::from(is_small)..];
    let bytes = auto_sample_bytes(product(&transfer.target.shape).saturating_mul(item));
    if !may_sample || bytes < item.max(1) {
        return Ok(candidates[0].0);
    }
    let spec = describe_sample(transfer);
    let allowance = Allowance {
        source_bytes: (spec.needed_bytes() / SOURCE_SHARE).min(MOST_SOURCE_BYTES / spec.decode_effort),
        source_chunks: MOST_SOURCE_CHUNKS,
        screened_bytes: SCREENED * bytes,
        bytes,
        chunk_bytes: bytes.min(AUTO_SAMPLE / 2),
    };
    let budget = setup.budget(setup.limits.memory.amount, None);
    let sample = Sample::take(&setup.source.store, transfer, &[], allowance, &budget).await?;
    let encoding = |(name, _): &(&str, f64)| encoding_with(&setup.source, number, &Compressor::known(name));
    let trials =
        try_out(Arc::new(sample), candidates.iter().map(encoding).collect::<Result<_>>()?, Duration::MAX).await?;
    let priced = candidates
        .iter()
        .zip(trials)
        .filter_map(|(&(name, handicap), trial)| Some((name, trial?.stored_bytes * handicap)));
    Ok(priced.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(candidates[0].0, |(name, _)| name))
}
