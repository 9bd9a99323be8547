//! Listings, retried a page at a time.

use std::ops::{ControlFlow, Range};

use futures::TryStreamExt;
use object_store::ListResult;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;

use super::connection::{Connection, entry};
use super::failure::Failure;
use super::retry::GaveUp;
use crate::error::Result;
use crate::key;
use crate::store::backend::Visit;
use crate::store::entry::{Children, Entry};
use crate::store::location::StoreKind;

/// The caller's own store may have no listings.
fn if_supported<T>(listed: object_store::Result<T>) -> Result<Option<T>, Failure> {
    match listed {
        Err(object_store::Error::NotSupported { .. } | object_store::Error::NotImplemented { .. }) => Ok(None),
        listed => Ok(Some(listed?)),
    }
}

impl Connection {
    pub(super) async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        if let Some(pages) = &self.client.pages {
            let each = |page: ListResult| page.objects.into_iter().map(entry).try_for_each(&mut *visit);
            return self.pages(pages.as_ref(), folder, PaginatedListOptions::default(), each).await;
        }
        if matches!(self.kind, StoreKind::Web(_)) {
            return Ok(false);
        }
        // A stream promises no order, so it can be started again only until its first entry.
        let prefix = self.parse(folder)?;
        let start = || async {
            let mut entries = self.client.objects.list(Some(&prefix));
            Ok(if_supported(entries.try_next().await)?.map(|first| (first, entries)))
        };
        let Some((mut next, mut entries)) = self.run(folder, start).await? else { return Ok(false) };
        while next.is_some_and(|meta| visit(entry(meta)).is_continue()) {
            let failed = |error| self.error(folder, GaveUp::at_once(Failure::from(error)));
            next = entries.try_next().await.map_err(failed)?;
        }
        Ok(true)
    }

    pub(super) async fn list_between(&self, folder: &str, paths: &Range<String>, visit: Visit<'_>) -> Result<bool> {
        let Some(pages) = &self.client.pages else { return Ok(false) };
        let mut before_end = |entry: Entry| if entry.key < paths.end { visit(entry) } else { ControlFlow::Break(()) };
        let each = |page: ListResult| page.objects.into_iter().map(entry).try_for_each(&mut before_end);
        let from_start = PaginatedListOptions { offset: Some(paths.start.clone()), ..PaginatedListOptions::default() };
        self.pages(pages.as_ref(), folder, from_start, each).await
    }

    pub(super) async fn children(&self, folder: &str) -> Result<Option<Children>> {
        let mut children = Children::default();
        let name = |path: &Path| key::relative(folder, path.as_ref()).map(str::to_owned).filter(|n| !n.is_empty());
        let add = |page: ListResult| {
            children.folders.extend(page.common_prefixes.iter().filter_map(name));
            children.files.extend(page.objects.iter().filter_map(|object| name(&object.location)));
            ControlFlow::Continue(())
        };
        let listed = match (&self.client.pages, &self.kind) {
            (Some(pages), _) => {
                let one_level = PaginatedListOptions { delimiter: Some("/".into()), ..PaginatedListOptions::default() };
                self.pages(pages.as_ref(), folder, one_level, add).await?
            }
            (None, StoreKind::Web(_)) => false,
            (None, _) => {
                let prefix = self.parse(folder)?;
                let list = || async { if_supported(self.client.objects.list_with_delimiter(Some(&prefix)).await) };
                self.run(folder, list).await?.map(add).is_some()
            }
        };
        Ok(listed.then_some(children))
    }

    /// `false`: listing is not allowed, as in many public buckets, or the store cannot start at an offset.
    async fn pages(
        &self,
        store: &dyn PaginatedListStore,
        folder: &str,
        options: PaginatedListOptions,
        mut each: impl FnMut(ListResult) -> ControlFlow<()>,
    ) -> Result<bool> {
        let prefix = (!folder.is_empty()).then(|| format!("{folder}/"));
        let mut options = PaginatedListOptions { max_keys: Some(1000), ..options };
        loop {
            let request = || async { Ok(store.list_paginated(prefix.as_deref(), options.clone()).await?) };
            let page = match self.retrier.run(request).await {
                Err(gave_up) if gave_up.failure.is_denied() && options.page_token.is_none() => return Ok(false),
                Err(gave_up) if options.offset.is_some() && !gave_up.failure.is_transient() => return Ok(false),
                page => page.map_err(|gave_up| self.error(folder, gave_up))?,
            };
            let token = page.page_token.filter(|token| !token.is_empty());
            if each(page.result).is_break() || token.is_none() {
                return Ok(true);
            }
            if token == options.page_token {
                let failure = Failure::Final("the store gives the same page of its listing again and again".into());
                return Err(self.error(folder, GaveUp::at_once(failure)));
            }
            (options.page_token, options.offset) = (token, None);
        }
    }
}
