//! When the blocks of one chunk are spread over several threads.

/// Below this, sharing a chunk between threads costs more than it saves.
pub const SHARED_FROM: usize = 4 << 20;

/// Whether to spread `len` bytes over the pool that this thread belongs to. Outside a pool, rayon would start its
/// global one.
pub fn is_worth_sharing(len: usize) -> bool {
    len >= SHARED_FROM && rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1
}
