//! Encodes a sample with the codecs that a target might have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::take::Sample;
use crate::block;
use crate::error::Result;
use crate::setup::source::Source;
use crate::workers::Workers;
use crate::zarr::{self, Choice, Compressor, Encoding};

/// What the screened chunks of a sample would come to.
#[derive(Debug, Clone, Copy)]
pub struct Trial {
    pub stored_bytes: f64,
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
    let (mut encoded, mut scratch) = (Vec::new(), Vec::new());
    let (mut stored_bytes, mut seconds, mut share, mut spent) = (0.0, 0.0, 0.0, Duration::ZERO);
    for chunk in sample.chunks() {
        let len = chunk.items.len() as u64;
        encoded.resize(codecs.max_encoded(len) as usize, 1);
        scratch.resize(codecs.encode_scratch(len) as usize, 1);
        let started = Instant::now();
        if !(*has_fill && block::is_filled(chunk.items, fill)) {
            stored_bytes += codecs.encode(chunk.items, &mut encoded, &mut scratch).ok()? as f64 * chunk.count;
        }
        let taken = started.elapsed();
        seconds += taken.as_secs_f64() * chunk.count;
        share += chunk.share;
        spent += taken;
        if spent > patience {
            break;
        }
    }
    Some(Trial { stored_bytes: stored_bytes / share, seconds: seconds / share })
}
