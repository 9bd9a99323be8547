//! Objects that are written in parts.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::backend::{Parts, Writing};
use crate::error::Result;

/// Hears of multipart uploads, so that those of a killed run can be aborted.
#[async_trait]
pub(crate) trait UploadLog: Send + Sync {
    async fn opened(&self, key: &str, id: &str) -> Result<()>;
    fn closed(&self, key: &str, id: &str);
}

/// An object on its way.
pub(crate) struct Upload {
    pub(super) parts: Box<dyn Parts>,
    pub(super) writing: Writing,
    pub(super) logged: Option<(Arc<dyn UploadLog>, String)>,
}

impl Upload {
    /// Parts are numbered from 0 without gaps, and may be put concurrently. A part may have to wait until those
    /// before it have been started.
    pub async fn put_part(&self, number: usize, offset: u64, bytes: Bytes) -> Result<()> {
        self.parts.put(number, offset, bytes).await
    }

    pub async fn finish(&self) -> Result<()> {
        self.writing.within_fence(|| async { self.writing.check_fence() }).await?;
        self.parts.finish().await.inspect(|()| self.close())
    }

    pub async fn abort(&self) -> Result<()> {
        self.parts.abort().await.inspect(|()| self.close())
    }

    fn close(&self) {
        if let (Some((log, key)), Some(id)) = (&self.logged, self.parts.id()) {
            log.closed(key, id);
        }
    }
}
