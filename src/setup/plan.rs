//! What a job is going to cost, as its caller is told.

use serde::Serialize;

use crate::plan::Strategy;
use crate::request::Suggestion;
use crate::zarr::Compressor;

/// A job's predicted costs. Requests are counted as if every chunk existed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// How many tasks the job has.
    pub tasks: u32,
    /// 2 with a shared intermediate, else 1.
    pub stages: u32,
    /// The most memory that any task uses.
    pub peak_memory_bytes: u64,
    /// The most local scratch that any task uses.
    pub scratch_bytes: u64,
    /// The size of the shared intermediate.
    pub shared_scratch_bytes: u64,
    /// How often the source is read by all tasks together. At 1.0, each chunk that is needed is read once.
    pub source_read_factor: f64,
    /// Reads of the source, by all tasks.
    pub read_requests: u64,
    /// Writes to the target, by all tasks.
    pub write_requests: u64,
    /// Reads and writes of scratch, local or shared, by all tasks.
    pub scratch_requests: u64,
    /// The memory cap that the plan was made for.
    pub max_mem_bytes: u64,
    /// The most threads that any task uses.
    pub threads: usize,
    /// The decoded size of the target.
    pub data_bytes: u64,
    /// The decoded size of the source chunks that are read, each time that they are read.
    pub fetched_bytes: u64,
    /// Their stored size. `None` where only a sample could tell, and from [`init`](crate::Job::init).
    pub download_bytes: Option<u64>,
    /// The bytes a second that the throttles allow all tasks together to download.
    pub download_rate: Option<u64>,
    /// The same for uploads.
    pub upload_rate: Option<u64>,
    /// The least time that those allow, as far as the sizes are known.
    pub least_seconds: Option<f64>,
    /// The files beside the arrays, which are copied as they are. The other figures leave them out.
    pub files: u64,
    /// Their size.
    pub file_bytes: u64,
    /// The arrays of the target.
    pub arrays: Vec<ArrayPlan>,
    /// What the user should know before running it.
    pub warnings: Vec<String>,
    /// For an update of a target that exists, or an append: whether it has nothing to do.
    pub up_to_date: Option<bool>,
    /// Layouts to start from, for a job that has been given none.
    pub suggestions: Vec<Suggestion>,
    /// Only from a job that has a [`sample`](crate::Job::sample). In JSON its fields are the plan's.
    #[serde(flatten)]
    pub forecast: Option<Forecast>,
}

/// How one array is moved. Where tasks differ, strategy and blocks are those of the task that reads the most.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ArrayPlan {
    /// Its path in the dataset. Empty for an array at the root.
    pub path: String,
    /// The names of its dimensions, where it has them.
    pub dims: Vec<Option<String>>,
    /// Its data type in the target, as NumPy writes it.
    pub dtype: String,
    /// The size of a stored item there, unless that varies.
    pub item_bytes: Option<u64>,
    /// Its data type in the source.
    pub source_dtype: String,
    /// The size of a stored item there.
    pub source_item_bytes: Option<u64>,
    /// The bits of mantissa that its floats are rounded to.
    pub keepbits: Option<u8>,
    /// The compressor that it is given, unless it keeps the source's. `auto` has been chosen only after a sample.
    pub compressor: Option<Compressor>,
    /// The shape of the selection.
    pub shape: Vec<u64>,
    /// The source's chunks.
    pub source_chunks: Vec<u64>,
    /// The source's shards.
    pub source_shards: Option<Vec<u64>>,
    /// The target's chunks.
    pub chunks: Vec<u64>,
    /// The target's shards.
    pub shards: Option<Vec<u64>>,
    /// How it gets from the one to the other.
    pub strategy: Strategy,
    /// What is read into memory at once.
    pub read_block: Vec<u64>,
    /// What is written from memory at once.
    pub write_block: Vec<u64>,
    /// The largest piece of the intermediate, if there is one.
    pub piece: Option<Vec<u64>>,
    /// How many regions pass through scratch, one after another.
    pub waves: u64,
    /// How often its source is read by all tasks together.
    pub source_read_factor: f64,
    /// The decoded size of what is written of it.
    pub moved_bytes: u64,
    /// The decoded size of the source chunks that are read for it, each time that they are read.
    pub fetched_bytes: u64,
    /// Reads of the source.
    pub read_requests: u64,
    /// Writes to the target.
    pub write_requests: u64,
    /// Reads and writes of scratch.
    pub scratch_requests: u64,
    /// The most local scratch that a task uses for it.
    pub scratch_bytes: u64,
    /// What an update or an append does to it.
    pub change: Option<ArrayChange>,
}

/// What becomes of an array's objects, which are its chunks or its shards. Each counts once.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ArrayChange {
    /// The shape that the target has now. `None` if the array is new.
    pub shape_before: Option<Vec<u64>>,
    /// Objects that hold only new steps.
    pub added: u64,
    /// Objects that get new steps, and keep their values.
    pub extended: u64,
    /// Objects whose source has changed. Each is compared, and replaced if its values differ.
    pub replaced: u64,
    /// Objects that are neither read nor written.
    pub left: u64,
}

/// What a sample of the data foretells.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The size of all that is written to the target.
    pub stored_bytes: u64,
    /// From the start of the first task to the end of the last.
    pub seconds: f64,
    /// The same with other compressors, each for all arrays.
    pub compressors: Vec<CompressorForecast>,
    /// The stored bytes that were read for the sample.
    pub sample_bytes: u64,
    /// What the figures rest on.
    pub assumptions: Vec<String>,
}

/// The job with one compressor for all arrays.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the figures are those of `Forecast`")]
pub struct CompressorForecast {
    pub compressor: Compressor,
    pub stored_bytes: u64,
    pub seconds: f64,
}

impl Plan {
    /// `upload_bytes` is the size of the target's chunks, if that is known.
    pub(super) fn set_least_seconds(&mut self, upload_bytes: Option<u64>) {
        let sides = [self.download_bytes.zip(self.download_rate), upload_bytes.zip(self.upload_rate)];
        self.least_seconds =
            sides.into_iter().flatten().map(|(bytes, rate)| bytes as f64 / rate as f64).reduce(f64::max);
    }
}
