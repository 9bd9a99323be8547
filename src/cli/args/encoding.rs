//! The options that say how each array is stored.

use std::str::FromStr;

use clap::Args;
use rechunk::{Compressor, FloatType, Job, Keepbits};

use super::values::value;

/// A value, with the arrays that it is for if not all.
type ForArrays<T> = (Option<String>, T);

#[derive(Debug, Args)]
pub struct EncodingArgs {
    /// auto, none, blosc:zstd:5:shuffle, zstd:3, gzip:5, … [default: as the source; for NetCDF, blosc:zstd:2:shuffle:1MiB]
    ///
    /// `auto` chooses for each array from a sample of its data. `rechunk plan --sample` compares several.
    #[arg(long, value_name = "[ARRAY=]CODEC", hide_short_help = true, value_parser = for_arrays::<Compressor>)]
    compressor: Vec<ForArrays<Compressor>>,

    /// Narrow floats to float32 or float16. Coordinates are spared unless they are named
    #[arg(long, value_name = "[ARRAY=]TYPE", hide_short_help = true, value_parser = for_arrays::<FloatType>)]
    dtype: Vec<ForArrays<FloatType>>,

    /// Round floats to this many bits of mantissa, so that they compress better. Coordinates are spared unless they are named
    #[arg(long, value_name = "[ARRAY=]N", allow_negative_numbers = true, hide_short_help = true)]
    #[arg(value_parser = for_arrays::<Keepbits>)]
    keepbits: Vec<ForArrays<Keepbits>>,
}

impl EncodingArgs {
    pub fn apply(&self, job: Job) -> Job {
        let job = set_each(job, &self.compressor, Job::compressor, Job::compressor_for);
        let job = set_each(job, &self.dtype, Job::dtype, Job::dtype_for);
        set_each(job, &self.keepbits, Job::keepbits, Job::keepbits_for)
    }
}

fn set_each<T: Clone>(
    job: Job,
    values: &[ForArrays<T>],
    for_all: fn(Job, T) -> Job,
    for_some: fn(Job, String, T) -> Job,
) -> Job {
    values.iter().cloned().fold(job, |job, (name, value)| match name {
        Some(name) => for_some(job, name, value),
        None => for_all(job, value),
    })
}

fn for_arrays<T: FromStr<Err = rechunk::Error>>(text: &str) -> Result<ForArrays<T>, String> {
    let Some((name, setting)) = text.rsplit_once('=') else { return Ok((None, value(text)?)) };
    if name.contains('=') && name.contains(',') {
        return Err("repeat the option for each array".to_owned());
    }
    Ok((Some(name.trim().to_owned()), value(setting)?))
}
