//! A store that Python holds, as an `ObjectStore`.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rechunk::object_store::path::Path;
use rechunk::object_store::{
    CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::mailbox::Mailbox;
use crate::request::{Method, Raised, Request};

const DELETES_AT_ONCE: usize = 16;

/// The key, the size and the version of each object, and what gives the next page if there is one.
type Page = (Vec<(String, u64, String)>, Option<Py<PyAny>>);

#[derive(Clone)]
pub struct PythonStore {
    pub number: usize,
    /// Its keys appear in a folder of this name, by which messages and the library tell one store from another.
    pub name: String,
    pub mailbox: Arc<Mailbox>,
}

impl PythonStore {
    async fn ask<T>(&self, path: &Path, method: Method) -> Result<T>
    where
        T: for<'py> FromPyObjectOwned<'py> + Send + 'static,
    {
        let key: Path = path.prefix_match(&Path::from(self.name.as_str())).ok_or_else(|| absent(path))?.collect();
        let (request, answer) = Request::new(self.number, key.into(), method);
        self.mailbox.post(|mail| mail.requests.push(request));
        let dropped = |_| Err(Raised { text: "the request was interrupted".to_owned(), is_transient: false });
        answer.await.unwrap_or_else(dropped).map_err(|Raised { text, is_transient }| {
            // The library retries what looks like a broken connection.
            let kind = if is_transient { io::ErrorKind::ConnectionAborted } else { io::ErrorKind::Other };
            Error::Generic { store: "Python", source: Box::new(io::Error::new(kind, text)) }
        })
    }

    fn path(&self, key: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{key}", self.name))?)
    }
}

fn absent(path: &Path) -> Error {
    Error::NotFound { path: path.to_string(), source: "no such key".into() }
}

fn unsupported(what: &str) -> Error {
    Error::NotSupported { source: what.into() }
}

fn meta(location: Path, size: u64, version: Option<String>) -> ObjectMeta {
    ObjectMeta { location, last_modified: Default::default(), size, e_tag: version, version: None }
}

fn found(meta: ObjectMeta, start: u64, bytes: Bytes) -> GetResult {
    let range = start..start + bytes.len() as u64;
    let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
    GetResult { payload, meta, range, attributes: Default::default(), extensions: Default::default() }
}

#[async_trait]
impl ObjectStore for PythonStore {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let absent = || absent(path);
        if options.head {
            let (size, version) = self.ask::<Option<(u64, String)>>(path, Method::Head).await?.ok_or_else(absent)?;
            return Ok(found(meta(path.clone(), size, Some(version)), 0, Bytes::new()));
        }
        let (start, stop) = match options.range {
            None => (None, None),
            Some(GetRange::Bounded(range)) => (Some(range.start as i64), Some(range.end as i64)),
            Some(GetRange::Offset(start)) => (Some(start as i64), None),
            Some(GetRange::Suffix(len)) => (Some(-(len as i64)), None),
        };
        let bytes = self.ask::<Option<PyBackedBytes>>(path, Method::Get(start, stop)).await?.ok_or_else(absent)?;
        // A Zarr store tells no size with its bytes. The library needs only to see whether they came out short.
        let start = start.unwrap_or(0).max(0) as u64;
        Ok(found(meta(path.clone(), start + bytes.len() as u64, None), start, Bytes::from_owner(bytes)))
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.ask::<Py<PyAny>>(path, Method::Put(payload)).await?;
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    /// The plan leaves room for whole objects, which only a shard of strings can outgrow.
    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported("a Python store takes an object whole, and this one outgrew its room: raise `max_mem`"))
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.ask::<Py<PyAny>>(&path, Method::Delete).await.map(|_| path) }
        };
        paths.map_ok(delete).try_buffered(DELETES_AT_ONCE).boxed()
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, folder) = (self.clone(), folder.cloned().unwrap_or_default());
        let pages = stream::try_unfold(Some(Method::Page(None)), move |next| {
            let (store, folder) = (store.clone(), folder.clone());
            async move {
                let Some(method) = next else { return Ok::<_, Error>(None) };
                let page: Option<Page> = store.ask(&folder, method).await?;
                let (entries, cursor) = page.ok_or_else(|| unsupported("listing"))?;
                let entry =
                    move |(key, size, version): (String, _, _)| Ok(meta(store.path(&key)?, size, Some(version)));
                Ok(Some((stream::iter(entries).map(entry), cursor.map(|cursor| Method::Page(Some(cursor))))))
            }
        });
        pages.try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        let children: Option<(Vec<String>, Vec<String>)> =
            self.ask(&folder.cloned().unwrap_or_default(), Method::Children).await?;
        let (folders, files) = children.ok_or_else(|| unsupported("listing"))?;
        let paths = |keys: Vec<String>| keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>();
        let objects = paths(files)?.into_iter().map(|path| meta(path, 0, None)).collect();
        Ok(ListResult { common_prefixes: paths(folders)?, objects, extensions: Default::default() })
    }

    /// The library then reads the object and writes it again.
    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("copying"))
    }
}

impl fmt::Debug for PythonStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Display for PythonStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
