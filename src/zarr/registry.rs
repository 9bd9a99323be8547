//! Looks codecs and data types up in zarrs's registry, which also has those that the calling program registered.

use std::sync::LazyLock;

use zarrs::array::CodecOptions;

/// One thread for each chunk: the run's own pool has the others at work.
pub fn options() -> &'static CodecOptions {
    // The default asks rayon for its threads, which outside a pool would start the global one.
    static OPTIONS: LazyLock<CodecOptions> = LazyLock::new(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
        pool.map_or_else(|_| CodecOptions::default(), |pool| pool.install(CodecOptions::default))
    });
    &OPTIONS
}
