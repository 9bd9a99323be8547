//! Finding the multipart uploads that are open.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::connection::Connection;
use super::failure::Failure;
use crate::key;
use crate::store::backend::Wanted;

/// Tidying must not hold up a job that is done.
const PATIENCE: Duration = Duration::from_secs(20);
/// Any further ones are left to the next run.
const MOST_UPLOADS: usize = 4096;

impl Connection {
    /// The path and the id of each wanted upload under `folder`, as far as the store lists them for this key.
    pub(super) async fn open_uploads(&self, folder: &str, wanted: Wanted<'_>) -> Vec<(String, String)> {
        let Some(lister) = self.client.uploads.as_ref().filter(|lister| !lister.has_failed.load(Relaxed)) else {
            return Vec::new();
        };
        let (mut prefix, mut after, mut found) = (key::prefix(folder), Default::default(), Vec::new());
        let listing = async {
            while found.len() < MOST_UPLOADS {
                // Nothing depends on it, so it waits neither for the store nor for a new key.
                let page = match lister.page(&prefix, &after).await {
                    Err(failure) if failure.is_transient() => lister.page(&prefix, &after).await?,
                    page => page?,
                };
                // MinIO takes a prefix for a whole key, but does list all of a bucket's.
                if page.is_from_minio && page.upload.is_empty() && !prefix.is_empty() {
                    prefix.clear();
                    continue;
                }
                let uploads = page.upload.into_iter().filter(|upload| wanted(&upload.key));
                found.extend(uploads.map(|upload| (upload.key, upload.upload_id)));
                let next = (page.next_key_marker, page.next_upload_id_marker);
                if !page.is_truncated || next.0.is_empty() || next == after {
                    break;
                }
                after = next;
            }
            Ok::<_, Failure>(())
        };
        match tokio::time::timeout(PATIENCE, listing).await {
            Ok(Ok(())) => return found,
            Ok(Err(error)) => tracing::debug!("unfinished uploads cannot be listed: {error}"),
            Err(_) => tracing::debug!("unfinished uploads were not all listed in time"),
        }
        lister.has_failed.store(true, Relaxed);
        found
    }
}
