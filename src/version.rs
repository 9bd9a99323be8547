//! The version that reports and job records name.

/// The version of this crate.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The commit that it was built from, or `unknown commit`.
pub const COMMIT: &str = env!("RECHUNK_COMMIT");
