//! Files on a local or a shared disk. A batch of them takes one trip to the blocking pool.

mod unnamed;
mod walk;
mod write;
mod write_back;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;

use self::write::Draft;
pub use self::write::exchange;
use self::write_back::WriteBack;
pub use self::write_back::mount_id;
use super::backend::{Backend, Parts, Visit, Writing};
use super::read::{Sink, Span};
use super::{Children, Entry, Pacer, Policy};
use crate::error::{Error, Result};

pub struct Disk {
    upload: Option<Pacer>,
    download: Option<Pacer>,
    write_back: Arc<WriteBack>,
}

impl Disk {
    pub fn new(policy: &Policy) -> Self {
        Self { upload: policy.upload.clone(), download: policy.download.clone(), write_back: Arc::default() }
    }
}

fn failed(path: impl AsRef<Path>, error: io::Error) -> Error {
    let problem = match error.kind() {
        ErrorKind::StorageFull => format!("the disk is full ({error}); free some space and run the same command again"),
        ErrorKind::QuotaExceeded => format!("{error}; free some space or files and run the same command again"),
        ErrorKind::FileTooLarge => format!("{error}; raise `ulimit -f`, or choose smaller chunks or shards"),
        _ if error.raw_os_error() == Some(libc::EMFILE) => format!("{error}; raise `ulimit -n`"),
        _ => error.to_string(),
    };
    Error::Store { location: path.as_ref().display().to_string(), problem }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether `file` is on ext4, XFS, Btrfs or tmpfs, and so not across a network.
#[cfg(target_os = "linux")]
fn is_on_own_disk(file: &File) -> bool {
    const KINDS: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];
    rustix::fs::fstatfs(file).is_ok_and(|fs| KINDS.contains(&(fs.f_type as u32)))
}

/// The path itself, or else the nearest folder above it that exists.
pub fn nearest_existing(path: &(impl AsRef<Path> + ?Sized)) -> &Path {
    let exists = |path: &&Path| !path.symlink_metadata().is_err_and(|error| is_absent(&error));
    path.as_ref().ancestors().find(exists).unwrap_or(Path::new("."))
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

async fn pace(pacer: Option<&Pacer>, bytes: usize) {
    if let Some(pacer) = pacer {
        pacer.pass(bytes).await;
    }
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
            let draft = Draft::create(&path, &writing, &write_back).map_err(|error| failed(&path, error))?;
            draft.write(0, &bytes).map_err(|error| failed(&path, error))?;
            writing.check_fence()?;
            draft.publish().map_err(|error| failed(&path, error))
        };
        spawn_blocking(move || objects.into_iter().try_for_each(put)).await?
    }

    async fn delete(&self, paths: Vec<String>, root: &str, writing: &Writing) -> Result<()> {
        let (root, writing) = (root.to_owned(), writing.clone());
        spawn_blocking(move || write::delete(&paths, Path::new(&root), &writing)).await?
    }

    async fn sync(&self, root: &str) -> Result<()> {
        let (root, write_back) = (root.to_owned(), self.write_back.clone());
        spawn_blocking(move || write_back.sync(&root)).await?
    }

    async fn upload(&self, path: &str, writing: &Writing) -> Result<Box<dyn Parts>> {
        let (owned, writing, write_back) = (path.to_owned(), writing.clone(), self.write_back.clone());
        let draft = spawn_blocking(move || Draft::create(&owned, &writing, &write_back)).await?;
        let draft = draft.map_err(|error| failed(path, error))?;
        Ok(Box::new(FileParts { draft: Arc::new(draft), pacer: self.upload.clone() }))
    }
}

struct FileParts {
    draft: Arc<Draft>,
    pacer: Option<Pacer>,
}

impl FileParts {
    async fn run(&self, step: impl FnOnce(&Draft) -> io::Result<()> + Send + 'static) -> Result<()> {
        let draft = self.draft.clone();
        spawn_blocking(move || step(&draft).map_err(|error| failed(draft.path(), error))).await?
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
