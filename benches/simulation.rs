//! A simulation of 64 cores on any machine: `cargo bench --bench simulation`.
//!
//! The codec and the stores sleep in proportion to their bytes, and the rest is the real program. So it shows how much
//! of a job cannot be done side by side. It says nothing of caches, memory bandwidth or contended locks.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rechunk::object_store::memory::InMemory;
use rechunk::object_store::throttle::{ThrottleConfig, ThrottledStore};
use rechunk::object_store::{ObjectStore, ObjectStoreExt};
use rechunk::zarrs::array::codec::api::{
    CodecRuntimePluginV2, PartialDecoderCapability, PartialEncoderCapability, register_codec_v2,
};
use rechunk::zarrs::array::{
    BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecOptions, CodecTraits,
    RecommendedConcurrency,
};
use rechunk::zarrs::metadata::Configuration;
use rechunk::zarrs::plugin::{ExtensionName, ZarrVersion};
use rechunk::{Job, Location, Size};
use serde_json::json;

const NAME: &str = "simulation.sleep";
/// Bytes a second. Slow enough that two real cores can do the copying for 64 such threads.
const CODEC_RATE: f64 = 8e6;
/// A store serves any number of requests at once, each after this delay and with so long for each byte.
const LATENCY: Duration = Duration::from_millis(5);
const STORED_BYTE: Duration = Duration::from_nanos(50);
/// The codec keeps one byte in so many, so that the stores stay small.
const RATIO: usize = 8;
const THREADS: usize = 64;
/// So many threads with a codec from the registry need about this much.
const CAP: Size = Size(3_400_000_000);
const MAP: [usize; 2] = [240, 480];
const CHUNK_BYTES: usize = MAP[0] * MAP[1] * 4;
/// The counts of maps in a job that fits the cap, and in one that needs scratch.
const HOURS: [usize; 2] = [1800, 7200];

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Outcome<()> {
    register_codec_v2(CodecRuntimePluginV2::new(|name| name == NAME, |_| Ok(Codec::BytesToBytes(Arc::new(Sleeping)))));
    let mut together = Vec::new();
    for hours in HOURS {
        let mut runs = (0..3).map(|_| run(hours, THREADS)).collect::<Outcome<Vec<_>>>()?;
        runs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let asleep = 2.0 * (hours * CHUNK_BYTES) as f64 / CODEC_RATE;
        eprintln!("{runs:.2?}, of which each thread sleeps for {:.2} s", asleep / THREADS as f64);
        together.push(runs.swap_remove(1));
    }
    // Side by side, for they hardly use a core, and take a quarter of an hour.
    let alone = HOURS.map(|hours| std::thread::spawn(move || run(hours, 1)));
    println!("| data | strategy | 1 thread | {THREADS} threads, median of 3 | speed-up |\n|---|---|---|---|---|");
    for ((hours, alone), (strategy, together)) in HOURS.into_iter().zip(alone).zip(together) {
        let (data, (_, alone)) = (Size((hours * CHUNK_BYTES) as u64), alone.join().expect("it does not panic")?);
        println!("| {data} | {strategy} | {alone:.0} s | {together:.2} s | {:.1} |", alone / together);
    }
    Ok(())
}

/// Turns maps into time series, in chunks of the same size. Returns the strategy and the seconds.
fn run(hours: usize, threads: usize) -> Outcome<(String, f64)> {
    let (store, scratch) = (Arc::new(sleeping_store(hours)?), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?);
    let job = Job::new(Location::in_store(store.clone(), "in"), Location::in_store(store, "out"));
    let chunks = format!("-1,4,{}", MAP[0] * MAP[1] / 4 / hours).parse()?;
    let job = job.chunks(chunks).max_mem(CAP).threads(threads).scratch(scratch.path());
    let plan = job.plan()?;
    assert_eq!(plan.threads, threads, "the cap has no room for them");
    let started = Instant::now();
    assert!(job.run()?.complete);
    Ok((plan.arrays[0].strategy.to_string(), started.elapsed().as_secs_f64()))
}

fn sleeping_store(hours: usize) -> Outcome<impl ObjectStore> {
    let (store, stored) = (InMemory::new(), CHUNK_BYTES / RATIO);
    let put = |key: String, bytes: Vec<u8>| futures::executor::block_on(store.put(&key.into(), bytes.into()));
    let metadata = json!({
        "zarr_format": 2, "shape": [hours, MAP[0], MAP[1]], "chunks": [1, MAP[0], MAP[1]], "dtype": "<u4", "order": "C",
        "fill_value": 0, "filters": null, "compressor": {"id": NAME},
    });
    put("in/.zarray".to_owned(), metadata.to_string().into())?;
    for hour in 0..hours {
        put(format!("in/{hour}.0.0"), vec![1 + (hour % 255) as u8; stored])?;
    }
    let delays = ThrottleConfig {
        wait_get_per_call: LATENCY,
        wait_get_per_byte: STORED_BYTE,
        wait_put_per_call: LATENCY + STORED_BYTE * stored as u32,
        wait_list_per_call: LATENCY,
        ..ThrottleConfig::default()
    };
    Ok(ThrottledStore::new(store, delays))
}

fn sleep_for(bytes: usize) {
    std::thread::sleep(Duration::from_secs_f64(bytes as f64 / CODEC_RATE));
}

#[derive(Debug)]
struct Sleeping;

impl BytesToBytesCodecTraits for Sleeping {
    fn encode<'a>(&self, bytes: Cow<'a, [u8]>, _: &CodecOptions) -> Result<Cow<'a, [u8]>, CodecError> {
        sleep_for(bytes.len());
        Ok(bytes[..bytes.len() / RATIO].to_vec().into())
    }

    fn decode<'a>(
        &self,
        bytes: Cow<'a, [u8]>,
        _: &BytesRepresentation,
        _: &CodecOptions,
    ) -> Result<Cow<'a, [u8]>, CodecError> {
        sleep_for(bytes.len() * RATIO);
        Ok(bytes.repeat(RATIO).into())
    }

    fn encoded_representation(&self, decoded: &BytesRepresentation) -> BytesRepresentation {
        decoded.size().map_or(BytesRepresentation::UnboundedSize, BytesRepresentation::BoundedSize)
    }

    fn recommended_concurrency(&self, _: &BytesRepresentation) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }

    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }
}

impl ExtensionName for Sleeping {
    fn name(&self, _: ZarrVersion) -> Option<Cow<'static, str>> {
        Some(NAME.into())
    }
}

impl CodecTraits for Sleeping {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        Some(Configuration::default())
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}
