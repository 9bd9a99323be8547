//! Finding the multipart uploads that are open.

use std::time::Duration;

use super::connection::Connection;
use crate::key;
use crate::store::backend::Wanted;

/// Tidying must not hold up a job that is done.
const PATIENCE: Duration = Duration::from_secs(20);
/// Any further ones are left to the next run.
const MOST_UPLOADS: usize = 4096;

impl Connection {
    /// The path and the id of each wanted upload under `folder`, as far as the store lists them for this key.
    pub(super) async fn open_uploads(&self, folder: &str, wanted: Wanted<'_>) -> Vec<(String, String)> {
        let Some(lister) = &self.client.uploads else { return Vec::new() };
        let (mut prefix, mut after, mut found) = (key::prefix(folder), Default::default(), Vec::new());
        let listing = async {
            while found.len() < MOST_UPLOADS {
                let page = self.run(folder, || lister.page(&prefix, &after)).await?;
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
            crate::error::Result::<()>::Ok(())
        };
        match tokio::time::timeout(PATIENCE, listing).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!("unfinished uploads cannot be listed: {error}"),
            Err(_) => tracing::debug!("unfinished uploads were not all listed in time"),
        }
        found
    }
}
