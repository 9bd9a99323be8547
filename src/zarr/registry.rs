//! Looks codecs and data types up in zarrs's registry, which also has those that the calling program registered.

use std::fmt::Display;
use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use serde_json::{Map, Value};
use zarrs::array::codec::BytesCodec;
use zarrs::array::{
    ArrayBytes, ArrayToBytesCodecTraits, BytesRepresentation, Codec, CodecOptions, DataType, FillValue,
};
use zarrs::metadata::v2::{DataTypeMetadataV2, MetadataV2};
use zarrs::metadata::v3::MetadataV3;
use zarrs::plugin::PluginCreateError;

use super::format::ZarrFormat;
use crate::json::excerpt;
use crate::units::{KIB, MIB};

/// The configuration of a codec or a data type.
pub type Config = Map<String, Value>;

/// How many copies of a chunk a codec may hold while it works. zarrs has no way to ask, or to set a limit.
const WORKING_COPIES: u64 = 4;

/// Why a codec that works elsewhere may be missing inside or behind one of the registry's.
pub const FEWER_CODECS: &str = "zarrs runs that part, with only the codecs that it was built with or given: \
    call rechunk from a Rust program whose zarrs has this one";

fn v3_metadata(name: &str, config: &Config) -> MetadataV3 {
    if config.is_empty() { MetadataV3::new(name) } else { MetadataV3::new_with_configuration(name, config.clone()) }
}

pub fn unusable(name: &str, problem: impl Display) -> String {
    format!("its codec '{}' cannot be used: {problem}", excerpt(name))
}

pub fn codec(name: &str, config: &Config, format: ZarrFormat) -> Result<Codec, String> {
    let found = match format {
        ZarrFormat::V2 => {
            let mut entry = config.clone();
            entry.insert("id".to_owned(), name.into());
            let entry: MetadataV2 = serde_json::from_value(entry.into()).map_err(|error| unusable(name, error))?;
            Codec::from_metadata(&entry)
        }
        ZarrFormat::V3 => Codec::from_metadata(&v3_metadata(name, config)),
    };
    found.map_err(|error| match error {
        PluginCreateError::Unsupported(inner) if format == ZarrFormat::V3 && is_registered(name) => {
            unusable(name, format!("inside it, the {}. {FEWER_CODECS}", excerpt(&inner.to_string())))
        }
        PluginCreateError::Unsupported(_) => format!("its codec '{}' is not supported", excerpt(name)),
        other => unusable(name, excerpt(&other.to_string())),
    })
}

/// zarrs gives the same error for a codec that it lacks, and for one whose configuration names such a codec.
fn is_registered(name: &str) -> bool {
    !matches!(Codec::from_metadata(&MetadataV3::new(name)), Err(PluginCreateError::Unsupported(_)))
}

/// TensorStore also uses the names of Zarr v3 in v2.
pub fn data_type(name: &str, config: &Config, format: ZarrFormat) -> Option<DataType> {
    let in_v2 = || DataType::from_metadata(&DataTypeMetadataV2::Simple(name.to_owned())).ok();
    DataType::from_metadata(&v3_metadata(name, config)).ok().or_else(|| (format == ZarrFormat::V2).then(in_v2)?)
}

/// One item, in this machine's byte order, as a big-endian array stores it. Only its type knows where its words are.
pub fn big_endian_item(item: &[u8], data_type: &DataType) -> Result<Vec<u8>, String> {
    let (bytes, fill) = (ArrayBytes::new_flen(item), FillValue::new(item.to_vec()));
    call(|| BytesCodec::big().encode(bytes, &[NonZeroU64::MIN], data_type, &fill, options()).map(Vec::from))
}

/// Runs a codec. One that panics on a damaged chunk fails that chunk, like any other.
pub fn call<T, E: Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|_| "the codec panicked".to_owned())?;
    outcome.map_err(|error| error.to_string())
}

/// The room for what a codec makes of `len` bytes: what it states, or else ample.
pub fn max_encoded(stated: BytesRepresentation, len: u64) -> u64 {
    stated.size().unwrap_or(len.saturating_mul(2).saturating_add(64 * KIB))
}

/// The heap that is set aside for a codec whose input and output are at most `len` bytes.
pub fn workspace(len: u64) -> u64 {
    len.saturating_mul(WORKING_COPIES).saturating_add(4 * MIB)
}

/// One thread for each chunk: the run's own pool has the others at work.
pub fn options() -> &'static CodecOptions {
    static OPTIONS: LazyLock<CodecOptions> = LazyLock::new(one_thread);
    &OPTIONS
}

fn one_thread() -> CodecOptions {
    // A worker must not wait for another pool: it would start its next chunk meanwhile, and so wait for itself.
    if rayon::current_thread_index().is_some() {
        return CodecOptions::default().with_concurrent_target(1);
    }
    // The default asks rayon for its threads, which outside a pool would start the global one.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    pool.map_or_else(|_| CodecOptions::default(), |pool| pool.install(CodecOptions::default))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_worker_starts_no_other_chunk_while_it_makes_the_options() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        for _ in 0..20 {
            pool.install(|| {
                let (sender, started) = channel();
                rayon::spawn_fifo(move || _ = sender.send(()));
                assert_eq!(one_thread().concurrent_target(), 1);
                assert!(started.try_recv().is_err());
            });
        }
    }
}
