//! Runs a parser, which blocks, on a thread of its own, and fetches what it asks for.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::fault::{self, Fault, damaged};
use super::input::{Fetch, Input};
use crate::error::{Error, Result};
use crate::store::{Part, Store};
use crate::workers::STACK_SIZE;

type Request = (Range<u64>, oneshot::Sender<Bytes>);

/// Gives `parse` the `size` bytes of `file`, and `memory`. The outer error is the store's.
pub async fn with_input<T: Send + 'static>(
    file: &Store,
    size: u64,
    memory: u64,
    parse: impl FnOnce(&Input) -> fault::Result<T> + Send + 'static,
) -> Result<fault::Result<T>> {
    let (requests, mut requested) = mpsc::channel::<Request>(1);
    let (done, outcome) = oneshot::channel();
    let path = file.local_path().map(PathBuf::from);
    let scan = move || {
        // An empty file is not opened: it may be a pipe, which would wait for a writer.
        let fetch = match path.filter(|_| size > 0) {
            Some(path) => from_disk(File::open(path).map_err(unread)?, requests),
            None => from_store(requests),
        };
        let input = Input::new(fetch, size, memory);
        let parsed = catch_unwind(AssertUnwindSafe(|| input.step(|| parse(&input))));
        parsed.unwrap_or_else(|_| Err(damaged("its structures contradict each other")))
    };
    let thread = std::thread::Builder::new().name("rechunk-scan".to_owned()).stack_size(STACK_SIZE);
    thread.spawn(move || drop(done.send(scan()))).map_err(|error| Error::system("start a thread", error))?;
    while let Some((range, answer)) = requested.recv().await {
        match file.get_part("", Part::Range(range)).await? {
            Some(bytes) => drop(answer.send(bytes)),
            None => return Ok(Err(unread("it was deleted while it was being read"))),
        }
    }
    outcome.await.map_err(|_| Error::Cancelled)
}

fn unread(problem: impl ToString) -> Fault {
    Fault::Unread(problem.to_string())
}

/// `requests` only tells whether anyone still waits.
fn from_disk(file: File, requests: mpsc::Sender<Request>) -> Fetch {
    Box::new(move |range| {
        if requests.is_closed() {
            return Err(unread(Error::Cancelled));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).map_err(unread)?;
        Ok(bytes.into())
    })
}

fn from_store(requests: mpsc::Sender<Request>) -> Fetch {
    Box::new(move |range| {
        let (answer, answered) = oneshot::channel();
        requests.blocking_send((range, answer)).ok();
        answered.blocking_recv().map_err(|_| unread(Error::Cancelled))
    })
}
