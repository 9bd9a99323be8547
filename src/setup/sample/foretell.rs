//! `plan --sample`: the stored size and the duration of a job, with its own compressors and with others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::duration::{Load, Machines};
use super::sites::Allowance;
use super::take::Sample;
use super::trial::{Trial, encoding_with, try_out};
use crate::engine::describe_sample;
use crate::error::{Error, Result};
use crate::grid::product;
use crate::key;
use crate::plan::{Budget, Strategy};
use crate::setup::division::Division;
use crate::setup::open::Setup;
use crate::setup::plan::{ArrayPlan, CompressorForecast, Forecast, Plan};
use crate::setup::weight::{Weight, filled_bytes, fresh_part};
use crate::units::{KIB, MIB, Size};
use crate::zarr::{Compressor, Encoding, Transfer};

const OTHERS: [&str; 7] = [
    "blosc:lz4:5:shuffle",
    "blosc:zstd:1:shuffle",
    "blosc:zstd:1:shuffle:1MiB",
    "blosc:zstd:1:bitshuffle:1MiB",
    "blosc:zstd:5:shuffle",
    "zstd:3",
    "gzip:5",
];

/// The most that is read, on a disk and over a network. Its bytes are also no more than a share of the job's, unless
/// those are few, and than a second or so takes to decode.
const LOCAL_SOURCE: Reading = Reading { bytes: 512 * MIB, chunks: 4096 };
const REMOTE_SOURCE: Reading = Reading { bytes: 128 * MIB, chunks: 256 };
const SOURCE_SHARE: u64 = 8;
const LEAST_SOURCE: u64 = 16 * MIB;
const QUICKLY_DECODED: u64 = 1024 * MIB;
/// The size of all arrays' samples together, the least that one is cut down to, and the size of one of its chunks.
const SAMPLE_BYTES: u64 = 32 * MIB;
const LEAST_SAMPLE: u64 = 64 * KIB;
const CHUNK_BYTES: u64 = 4 * MIB;
/// So many times a sample's size is screened.
const SCREENED: u64 = 4;
/// The time for each compressor on all arrays together.
const TRIAL_TIME: Duration = Duration::from_millis(250);
/// No further array is begun after so many, or after this time.
const MOST_ARRAYS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(3);

/// Of the source's chunks, decoded.
struct Reading {
    bytes: u64,
    chunks: u64,
}

/// What a sample says of one array, for each decoded byte.
#[derive(Clone)]
struct Rates {
    /// Of the chunks that are fetched.
    download: f64,
    read_seconds: f64,
    /// The share of the target's chunks that is stored.
    occupied: f64,
    /// Of the target: with the job's own codecs, and then with each of the others.
    encodings: Vec<EncodingRates>,
}

#[derive(Clone, Copy)]
struct EncodingRates {
    stored: f64,
    seconds: f64,
}

struct Sampler<'a> {
    setup: &'a Setup,
    others: Vec<Compressor>,
    /// For all arrays together.
    source: Reading,
    threads: usize,
    /// So far.
    fetched_bytes: u64,
    download_bytes: u64,
    has_real_shapes: bool,
}

/// Adds the forecast to `plan`, and what is downloaded if `weights`, which are the arrays', could not tell.
pub async fn foretell(setup: &Setup, division: &Division, weights: &[Option<Weight>], plan: &mut Plan) -> Result<()> {
    let (machines, started) = (Machines::new(setup, plan), Instant::now());
    let mut sampler = Sampler::new(setup, plan, machines.cores);
    let mut largest_first: Vec<usize> =
        (0..plan.arrays.len()).filter(|&number| plan.arrays[number].moved_bytes > 0).collect();
    largest_first.sort_by_key(|&number| std::cmp::Reverse(plan.arrays[number].moved_bytes));
    let all_bytes: f64 = plan.arrays.iter().map(|array| array.moved_bytes as f64).sum();
    let mut measured: Vec<(usize, Rates)> = Vec::new();
    for &number in &largest_first {
        let Some(transfer) = fresh_part(&division.whole.transfers[number]).filter(|part| part.target.item.is_some())
        else {
            continue;
        };
        let is_spent = started.elapsed() > PATIENCE || sampler.fetched_bytes > 2 * sampler.source.bytes;
        if measured.len() == MOST_ARRAYS || is_spent && !measured.is_empty() {
            break;
        }
        let share = plan.arrays[number].moved_bytes as f64 / all_bytes;
        let rates = sampler.measure(number, &transfer, weights[number].as_ref(), share).await?;
        if rates.download == 0.0 && weights[number].is_none() {
            plan.warnings.push(format!(
                "the sample met no stored chunk of '{}', and the forecast takes it to be empty. If it is sparse, \
                 sample a part that has data, with --isel",
                key::shown(&transfer.path)
            ));
        }
        measured.push((number, rates));
    }

    let (mut loads, mut download) = (vec![Load::default(); 1 + sampler.others.len()], 0.0);
    let usual = usual_rates(&measured, plan, loads.len());
    for &number in &largest_first {
        let (array, weight) = (&plan.arrays[number], weights[number].as_ref());
        let own = measured.iter().find(|(sampled, _)| *sampled == number).map(|(_, rates)| rates.clone());
        let target = &division.whole.transfers[number].target;
        let rates = own.unwrap_or_else(|| like(&usual, weight, target));
        download += array.fetched_bytes as f64 * weight.map_or(rates.download, |weight| weight.ratio);
        add_loads(&mut loads, array, target, weight, &rates);
    }
    plan.download_bytes = plan.download_bytes.or(Some(download as u64));
    plan.set_least_seconds(Some(loads[0].stored_bytes as u64));

    let stored = |load: &Load| load.stored_bytes as u64 + plan.file_bytes;
    let other = |(compressor, load): (&Compressor, &Load)| CompressorForecast {
        compressor: compressor.clone(),
        stored_bytes: stored(load),
        seconds: machines.seconds(plan, *load),
    };
    let forecast = Forecast {
        stored_bytes: stored(&loads[0]),
        seconds: machines.seconds(plan, loads[0]),
        compressors: sampler.others.iter().zip(&loads[1..]).map(other).collect(),
        sample_bytes: sampler.download_bytes,
        assumptions: [sampler.assumptions(measured.len(), largest_first.len()), machines.assumptions().to_vec()]
            .concat(),
    };
    plan.forecast = Some(forecast);
    Ok(())
}

impl<'a> Sampler<'a> {
    fn new(setup: &'a Setup, plan: &Plan, threads: usize) -> Self {
        let request = &setup.spec.options.request;
        let mut others: Vec<Compressor> = OTHERS.map(Compressor::known).into();
        others.extend(request.encodings.compressor.clone().filter(|own| !own.is_auto() && !others.contains(own)));
        if request.append.is_some() {
            others.clear();
        }
        let most = if setup.source.store.is_remote() { REMOTE_SOURCE } else { LOCAL_SOURCE };
        let needed = (plan.fetched_bytes as f64 / plan.source_read_factor.max(1.0)) as u64;
        let throttled = setup.spec.options.max_read_bandwidth.map_or(u64::MAX, |rate| rate.saturating_mul(2));
        let source = Reading { bytes: (needed / SOURCE_SHARE).clamp(LEAST_SOURCE, most.bytes).min(throttled), ..most };
        Self { setup, others, source, threads, fetched_bytes: 0, download_bytes: 0, has_real_shapes: true }
    }

    /// `share` is the array's, of all that the job moves.
    async fn measure(
        &mut self,
        number: usize,
        transfer: &Transfer,
        weight: Option<&Weight>,
        share: f64,
    ) -> Result<Rates> {
        let sample = Arc::new(self.take(transfer, weight.map_or(&[], |weight| &weight.anchors), share).await?);
        self.fetched_bytes += sample.fetched_bytes;
        self.download_bytes += sample.download_bytes;
        self.has_real_shapes &= sample.has_real_shape;

        // A compressor that the format lacks is not among the others, so these cannot fail where the job's own did not.
        let others = self.others.iter().map(|other| encoding_with(&self.setup.source, number, other));
        let encodings: Vec<Encoding> =
            [Ok(transfer.target.clone())].into_iter().chain(others).collect::<Result<_>>()?;
        let trials = try_out(sample.clone(), encodings.clone(), TRIAL_TIME.mul_f64(share)).await?;

        let stored_for_filled = sample.download_bytes as f64 / sample.filled_bytes as f64;
        let filled_share = filled_bytes(transfer) as f64 / describe_sample(transfer).needed_bytes() as f64;
        // Where the source is stored in more or fewer bytes than at the sites, so is the target.
        let elsewhere = weight
            .filter(|_| sample.download_bytes > 0)
            .map_or(1.0, |weight| weight.ratio / filled_share / stored_for_filled);
        let as_source = weight.map_or(stored_for_filled, |weight| weight.ratio / filled_share);
        // A source that is much emptier elsewhere is taken to lack chunks there.
        let occupied = sample.occupied * if elsewhere < 0.5 { elsewhere } else { 1.0 };
        let trial_rates = |trial: Trial, encoding: &Encoding| EncodingRates {
            stored: stored_rate(encoding, occupied, trial.stored_bytes / sample.screened_bytes as f64 * elsewhere),
            seconds: trial.seconds / sample.screened_bytes as f64 * elsewhere.min(1.0),
        };
        let rates = |(trial, encoding): (Option<Trial>, &Encoding)| match trial.filter(|_| sample.download_bytes > 0) {
            Some(trial) => trial_rates(trial, encoding),
            None => EncodingRates { stored: as_source, seconds: 0.0 },
        };
        Ok(Rates {
            download: stored_for_filled * filled_share,
            read_seconds: sample.seconds / sample.fetched_bytes as f64 * elsewhere.min(1.0),
            occupied,
            encodings: trials.into_iter().zip(&encodings).map(rates).collect(),
        })
    }

    /// The sample is as large as the cap has room for.
    async fn take(&self, transfer: &Transfer, anchors: &[Vec<u64>], share: f64) -> Result<Sample> {
        let of_all = |all: u64| (all as f64 * share) as u64;
        let source_bytes = of_all(self.source.bytes.min(QUICKLY_DECODED / describe_sample(transfer).decode_effort));
        let source_chunks = of_all(self.source.chunks).max(16);
        let whole = self.setup.budget(self.setup.limits.memory.amount, None);
        let mut bytes = of_all(SAMPLE_BYTES).min(self.setup.spare_memory() / 6).max(LEAST_SAMPLE);
        loop {
            let chunk_bytes = (bytes / 4).min(CHUNK_BYTES);
            let allowance =
                Allowance { source_bytes, source_chunks, screened_bytes: SCREENED * bytes, bytes, chunk_bytes };
            let budget = Budget { resident: whole.resident + 2 * bytes, threads: self.threads, ..whole.clone() };
            match Sample::take(&self.setup.source.store, transfer, anchors, allowance, &budget).await {
                Err(Error::BudgetTooSmall { .. }) if bytes > LEAST_SAMPLE => bytes /= 4,
                // The job's own buffers, which the sample has no use for, are room enough for so little.
                Err(Error::BudgetTooSmall { .. }) => {
                    let budget = Budget { threads: self.threads, ..whole };
                    return Sample::take(&self.setup.source.store, transfer, anchors, allowance, &budget).await;
                }
                outcome => return outcome,
            }
        }
    }

    fn assumptions(&self, sampled: usize, arrays: usize) -> Vec<String> {
        let read = Size(self.download_bytes);
        let mut assumptions = vec![match arrays - sampled {
            0 => format!("the data is like the {read} that were read"),
            _ => format!("the data is like the {read} that were read, of {sampled} of the {arrays} arrays"),
        }];
        if !self.has_real_shapes {
            assumptions.push("chunks compress like the sample's, which are put together from shorter parts".to_owned());
        }
        assumptions
    }
}

/// The stored bytes for each decoded one, where a compressor would leave `compressed` of it.
fn stored_rate(encoding: &Encoding, occupied: f64, compressed: f64) -> f64 {
    // Padding compresses to almost nothing, but is stored as it is without a compressor.
    match encoding.codecs.codecs().iter().any(|codec| codec.is_compressor()) {
        true => compressed.min(padding(encoding) * 1.01),
        false => padding(encoding) * occupied,
    }
}

/// The size of an array's chunks against its own.
fn padding(Encoding { shape, chunks, .. }: &Encoding) -> f64 {
    shape.iter().zip(chunks).map(|(&len, &chunk)| len.next_multiple_of(chunk) as f64 / len.max(1) as f64).product()
}

/// The mean of the arrays that were sampled, by their sizes.
fn usual_rates(measured: &[(usize, Rates)], plan: &Plan, encodings: usize) -> Rates {
    let all: f64 = measured.iter().map(|(number, _)| plan.arrays[*number].moved_bytes as f64).sum();
    let mean = |figure: &dyn Fn(&Rates) -> f64, otherwise: f64| {
        let terms =
            measured.iter().map(|(number, rates)| figure(rates) * plan.arrays[*number].moved_bytes as f64 / all);
        terms.reduce(|a, b| a + b).unwrap_or(otherwise)
    };
    let of_encoding = |at: usize| EncodingRates {
        stored: mean(&|rates| rates.encodings[at].stored, 1.0),
        seconds: mean(&|rates| rates.encodings[at].seconds, 0.0),
    };
    Rates {
        download: mean(&|rates| rates.download, 1.0),
        read_seconds: mean(&|rates| rates.read_seconds, 0.0),
        occupied: mean(&|rates| rates.occupied, 1.0),
        encodings: (0..encodings).map(of_encoding).collect(),
    }
}

/// For an array without a sample: the `usual` rates, in proportion to its size in the source.
fn like(usual: &Rates, weight: Option<&Weight>, target: &Encoding) -> Rates {
    let scale = weight.filter(|_| usual.download > 0.0).map_or(1.0, |weight| weight.ratio / usual.download);
    let scaled =
        |rates: &EncodingRates| EncodingRates { stored: (rates.stored * scale).min(padding(target)), ..*rates };
    let mut encodings: Vec<EncodingRates> = usual.encodings.iter().map(scaled).collect();
    encodings[0].stored = stored_rate(target, usual.occupied, encodings[0].stored);
    Rates { encodings, ..*usual }
}

fn add_loads(loads: &mut [Load], array: &ArrayPlan, target: &Encoding, weight: Option<&Weight>, rates: &Rates) {
    let (moved, fetched) = (array.moved_bytes as f64, array.fetched_bytes as f64);
    let written = array
        .change
        .as_ref()
        .map_or(product(&target.objects()), |change| change.added + change.extended + change.replaced);
    let indexes = target.shards.as_ref().map_or(0.0, |shards| shards.index_len() as f64 * written as f64);
    for (at, (load, encoding)) in loads.iter_mut().zip(&rates.encodings).enumerate() {
        load.read_seconds += fetched * rates.read_seconds;
        load.occupied_bytes += moved * rates.occupied;
        if at == 0 && array.strategy == Strategy::Copy {
            load.stored_bytes += fetched * weight.map_or(rates.download, |weight| weight.ratio) + indexes;
        } else {
            load.encode_seconds += moved * encoding.seconds;
            load.stored_bytes += moved * encoding.stored + indexes;
        }
    }
}
