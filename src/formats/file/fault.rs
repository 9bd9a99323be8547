//! Why a file, or one of its variables, cannot be read.

use bytes::Bytes;

use crate::units::Size;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// With its first bytes.
    #[error("it is neither NetCDF nor HDF5")]
    Foreign(Bytes),
    #[error("it is truncated: it has {size} bytes, and its header promises {promised}. Fetch or write it again")]
    Truncated { size: u64, promised: u64 },
    #[error("it is damaged ({0}). Fetch or write the file again")]
    Damaged(String),
    /// With the way round, if there is one.
    #[error("{0}")]
    Unsupported(String),
    #[error(
        "its metadata takes more than the {} that --max-mem leaves for it: raise that, unless the file is damaged",
        Size(*.0)
    )]
    Memory(u64),
    #[error("{0}")]
    Unread(String),
}

pub fn damaged(problem: impl ToString) -> Fault {
    Fault::Damaged(problem.to_string())
}
