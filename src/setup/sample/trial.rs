//! Encodes a sample with the codecs that a target might have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::take::Sample;
use crate::block;
use crate::error::Result;
use crate::setup::source::Source;
use crate::workers::Workers;
use crate::zarr::{self, Choice, Compressor, Encoding};

/// What some of a sample's chunks came to.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trial {
    /// Their decoded size, with and without their padding.
    pub padded_bytes: u64,
    pub filled_bytes: u64,
    pub stored_bytes: u64,
    /// Of one thread.
    pub seconds: f64,
}

/// The target's encoding of the array with this `number`, if it had this compressor.
pub fn encoding_with(source: &Source, number: usize, compressor: &Compressor) -> Result<Encoding> {
    let choice = Choice { compressor: Some(compressor.clone()), ..source.resolved.choices[number].clone() };
    Ok(zarr::transfer(&source.dataset, &choice, source.format())?.target)
}

/// One for each of `encodings`, unless its codecs take only chunks of the real shape. Each ends with the chunk that
/// outlasts its `patience`.
pub async fn try_out(sample: Arc<Sample>, encodings: Vec<Encoding>, patience: Duration) -> Result<Vec<Option<Trial>>> {
    // The thread takes the codecs' workspaces with it when it ends.
    let (workers, threads) = Workers::new(1)?;
    let trials =
        workers.run(move || Ok(encodings.iter().map(|encoding| encode(&sample, encoding, patience)).collect())).await;
    drop(workers);
    threads.join().await?;
    trials
}

fn encode(sample: &Sample, Encoding { codecs, fill, has_fill, .. }: &Encoding, patience: Duration) -> Option<Trial> {
    let (mut trial, mut encoded, mut scratch) = (Trial::default(), Vec::new(), Vec::new());
    for chunk in sample.chunks() {
        let len = chunk.items.len() as u64;
        encoded.resize(codecs.max_encoded(len) as usize, 1);
        scratch.resize(codecs.encode_scratch(len) as usize, 1);
        let started = Instant::now();
        if !(*has_fill && block::is_filled(chunk.items, fill)) {
            trial.stored_bytes += codecs.encode(chunk.items, &mut encoded, &mut scratch).ok()? as u64;
        }
        trial.seconds += started.elapsed().as_secs_f64();
        trial.padded_bytes += len;
        trial.filled_bytes += chunk.filled_bytes;
        if trial.seconds > patience.as_secs_f64() {
            break;
        }
    }
    Some(trial)
}
