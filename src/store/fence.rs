//! Stops the writes of a process that may have lost its right to a store.

use async_trait::async_trait;

use crate::error::Result;

/// A right to write that lapses unless it is renewed.
#[async_trait]
pub(crate) trait Fence: Send + Sync {
    /// Fails with [`Displaced`](crate::Error::Displaced) once the right has lapsed. It is asked before every single
    /// change, so it does no I/O.
    fn check(&self) -> Result<()>;

    /// Wins back a right that has lapsed, or fails because it is lost.
    async fn renew(&self) -> Result<()>;
}
