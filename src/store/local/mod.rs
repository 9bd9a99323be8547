//! Files on a local or a shared disk.

mod disk;
mod files;
mod unnamed;
mod walk;
mod write;
mod write_back;

pub use disk::Disk;
pub use files::nearest_existing;
pub use write::exchange;
pub use write_back::mount_id;
