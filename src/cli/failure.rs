//! Why a command did not succeed.

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Library(#[from] rechunk::Error),
    /// Nothing was written.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    /// The command has already said what is missing.
    #[error("the job is incomplete")]
    Incomplete,
    #[error("stopped by {}; run the same command again to resume", .0.name)]
    Signalled(Signal),
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug, Clone, Copy)]
pub struct Signal {
    pub name: &'static str,
    pub number: u8,
}
