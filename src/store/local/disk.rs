//! The back end of a disk. A batch of files takes one trip to the blocking pool.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio_util::task::TaskTracker;

use super::files::{failed, is_absent, nearest_existing};
use super::walk;
use super::write::{self, Draft};
use super::write_back::WriteBack;
use crate::error::{Error, Result};
use crate::store::backend::{Backend, Parts, Visit, Writing};
use crate::store::entry::{Children, Entry};
use crate::store::pacer::{Pacer, pace};
use crate::store::policy::Policy;
use crate::store::span::{Sink, Span};

pub struct Disk {
    upload: Option<Pacer>,
    download: Option<Pacer>,
    write_back: Arc<WriteBack>,
    writes: TaskTracker,
}

impl Disk {
    pub fn new(policy: &Policy) -> Self {
        Self {
            upload: policy.upload.clone(),
            download: policy.download.clone(),
            write_back: Arc::default(),
            writes: policy.meter.writes.clone(),
        }
    }
}

fn read(Span { path, part, at }: &Span, sink: &Sink) -> Result<Option<u64>> {
    // Without the flag, opening a named pipe would wait for ever.
    let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Ok(file) => file,
        Err(error) if !is_absent(&error) => return Err(failed(path, error)),
        Err(_) if Path::new(path).is_symlink() => return Err(Error::chunk(path, "it is a link to a missing file")),
        Err(_) => return Ok(None),
    };
    let metadata = file.metadata().map_err(|error| failed(path, error))?;
    if !metadata.is_file() {
        return Err(Error::chunk(path, "it is not a regular file"));
    }
    let range = part.within(metadata.len()).map_err(|problem| Error::chunk(path, problem))?;
    let len = range.end - range.start;
    sink.fill(*at, len, |room| file.read_exact_at(room, range.start)).map_err(|error| failed(path, error))?;
    Ok(Some(len))
}

#[async_trait]
impl Backend for Disk {
    fn url(&self, path: &str) -> String {
        path.to_owned()
    }

    fn describe(&self) -> String {
        "local files".into()
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn is_disk(&self) -> bool {
        true
    }

    async fn check_readable(&self, root: &str) -> Result<()> {
        let root = root.to_owned();
        spawn_blocking(move || match Path::new(&root).join(".").metadata() {
            Err(error) if !is_absent(&error) => Err(failed(&root, error)),
            _ => Ok(()),
        })
        .await?
    }

    async fn check_writable(&self, root: &str) -> Result<()> {
        let root = root.to_owned();
        spawn_blocking(move || {
            let folder = nearest_existing(&root);
            let problem = match tempfile::tempfile_in(folder) {
                Ok(_) => return Ok(()),
                Err(_) if folder.is_file() => format!("{} is a file, where a folder is needed", folder.display()),
                Err(error) => format!("nothing can be written in {}: {}", folder.display(), error.kind()),
            };
            Err(Error::Access { location: root, problem })
        })
        .await?
    }

    async fn fetch(&self, spans: Vec<Span>, sink: &Sink) -> Result<Vec<Option<u64>>> {
        let sink = sink.clone();
        let read_all = move || spans.iter().map(|span| read(span, &sink)).collect::<Result<Vec<_>>>();
        let lens = spawn_blocking(read_all).await??;
        pace(self.download.as_ref(), lens.iter().flatten().sum::<u64>() as usize).await;
        Ok(lens)
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        let path = path.to_owned();
        spawn_blocking(move || match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => Ok(None),
            Ok(metadata) => Ok(Some(walk::entry(path.clone(), &metadata, Path::new(&path).is_symlink()))),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(failed(path, error)),
        })
        .await?
    }

    async fn list(&self, folder: &str, visit: Visit<'_>) -> Result<bool> {
        let mut walk = walk::Walk::new(folder);
        loop {
            let batch;
            (batch, walk) = spawn_blocking(move || (walk.next_batch(), walk)).await?;
            if batch?.into_iter().try_for_each(&mut *visit).is_break() || walk.is_over() {
                return Ok(true);
            }
        }
    }

    async fn children(&self, folder: &str) -> Result<Option<Children>> {
        let folder = folder.to_owned();
        spawn_blocking(move || walk::children(&folder).map(Some).map_err(|error| failed(&folder, error))).await?
    }

    async fn put(&self, objects: Vec<(String, Bytes)>, writing: &Writing) -> Result<()> {
        pace(self.upload.as_ref(), objects.iter().map(|(_, bytes)| bytes.len()).sum()).await;
        let (writing, write_back) = (writing.clone(), self.write_back.clone());
        let put = move |(path, bytes): (String, Bytes)| {
            writing.check_fence()?;
            let draft = Draft::create(&path, &writing, &write_back).map_err(|error| failed(&path, error))?;
            draft.write(0, &bytes).map_err(|error| failed(&path, error))?;
            writing.check_fence()?;
            draft.publish().map_err(|error| failed(&path, error))
        };
        self.writes.spawn_blocking(move || objects.into_iter().try_for_each(put)).await?
    }

    async fn delete(&self, paths: Vec<String>, root: &str, writing: &Writing) -> Result<()> {
        let (root, writing) = (root.to_owned(), writing.clone());
        self.writes.spawn_blocking(move || write::delete(&paths, Path::new(&root), &writing)).await?
    }

    async fn relocate(&self, from: &str, to: &str, _writing: &Writing) -> Result<bool> {
        let (from, to) = (from.to_owned(), to.to_owned());
        self.writes.spawn_blocking(move || write::rename(&from, &to).map(|()| true)).await?
    }

    async fn sync(&self, root: &str) -> Result<()> {
        let (root, write_back) = (root.to_owned(), self.write_back.clone());
        spawn_blocking(move || write_back.sync(&root)).await?
    }

    async fn upload(&self, path: &str, writing: &Writing) -> Result<Box<dyn Parts>> {
        let (owned, writing, write_back) = (path.to_owned(), writing.clone(), self.write_back.clone());
        let draft = self.writes.spawn_blocking(move || Draft::create(&owned, &writing, &write_back)).await?;
        let draft = draft.map_err(|error| failed(path, error))?;
        Ok(Box::new(FileParts { draft: Arc::new(draft), pacer: self.upload.clone(), writes: self.writes.clone() }))
    }
}

struct FileParts {
    draft: Arc<Draft>,
    pacer: Option<Pacer>,
    writes: TaskTracker,
}

impl FileParts {
    async fn run(&self, step: impl FnOnce(&Draft) -> io::Result<()> + Send + 'static) -> Result<()> {
        let draft = self.draft.clone();
        self.writes.spawn_blocking(move || step(&draft).map_err(|error| failed(draft.path(), error))).await?
    }
}

#[async_trait]
impl Parts for FileParts {
    async fn put(&self, _number: usize, offset: u64, bytes: Bytes) -> Result<()> {
        pace(self.pacer.as_ref(), bytes.len()).await;
        self.run(move |draft| draft.write(offset, &bytes)).await
    }

    async fn finish(&self) -> Result<()> {
        self.run(Draft::publish).await
    }

    async fn abort(&self) -> Result<()> {
        self.run(Draft::discard).await
    }
}
