//! Finds each cloud's endpoint and keys, and hands them to object_store's builders.
//!
//! Left without keys, those builders ask the cloud's metadata address. So every path here either gives them keys,
//! turns signing off, fails, or was asked to use that address.

mod addressing;
mod azure;
mod endpoint;
mod google;
mod identity;
mod key;
mod key_file;
mod profile;
mod program;
mod renewal;
mod s3;
mod secrets;
mod variables;

pub use azure::azure;
pub use endpoint::endpoint_url;
pub use google::google;
pub use identity::{Identity, Resolved};
pub use renewal::Seen;
pub use s3::s3;
pub use secrets::{RESERVED, strike};
pub use variables::Variables;
