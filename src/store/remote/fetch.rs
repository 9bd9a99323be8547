//! One download, straight into the caller's memory.

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResult, ObjectStoreExt};

use super::connection::{Connection, unless_absent};
use super::failure::Failure;
use super::retry::Pulse;
use super::unmeasured::{Cut, Unmeasured, too_long};
use crate::error::Result;
use crate::store::location::{Cloud, StoreKind};
use crate::store::span::{Part, Sink, Span};

impl Connection {
    pub(super) async fn fetch(&self, span: &Span, sink: &Sink) -> Result<Option<u64>> {
        let object = self.parse(&span.path)?;
        let _turn = match &self.policy.download {
            Some(pacer) => pacer.admit_download().await,
            None => None,
        };
        self.run(&span.path, || async { unless_absent(self.fetch_once(&object, span, sink).await) }).await
    }

    /// How many bytes a read of the whole object gives. Where the store does not say, they are counted.
    pub(super) async fn length(&self, path: &str) -> Result<Option<u64>> {
        let object = self.parse(path)?;
        let measure = || async {
            if let Some(size) = self.size(&object).await? {
                return Ok(size);
            }
            let answer = self.client.objects.get(&object).await?;
            Cut::new(&Part::Last(0), &Sink::growing(), 0).read(answer, self.policy.download.as_ref()).await
        };
        self.run(path, || async { unless_absent(measure().await) }).await
    }

    /// `None` for an object that is [`Unmeasured`].
    async fn size(&self, object: &Path) -> Result<Option<u64>, Failure> {
        let answer = self.client.objects.get_opts(object, GetOptions { head: true, ..GetOptions::default() }).await?;
        Ok(answer.extensions.get::<Unmeasured>().is_none().then_some(answer.meta.size))
    }

    async fn fetch_once(&self, object: &Path, Span { part, at, .. }: &Span, sink: &Sink) -> Result<u64, Failure> {
        let range = match part {
            Part::Whole { .. } => None,
            _ if part.room() == 0 => return self.fetch_by_size(object, part, *at, sink).await,
            // Azure has no suffix ranges.
            Part::Last(_) if matches!(self.kind, StoreKind::Bucket(Cloud::Azure, _)) => {
                return self.fetch_by_size(object, part, *at, sink).await;
            }
            Part::First(len) => Some(GetRange::Bounded(0..*len)),
            Part::Last(len) => Some(GetRange::Suffix(*len)),
            Part::Range(range) => Some(GetRange::Bounded(range.clone())),
        };
        let is_ranged = range.is_some();
        match self.download(object, range, part, *at, sink).await {
            // Stores refuse a range past the end in many ways. The object's size says what is wrong.
            Err(failure) if is_ranged && (failure.has_status(416) || matches!(failure, Failure::Final(_))) => {
                let Some(size) = self.size(object).await? else {
                    return self.read_through(object, part, *at, sink).await;
                };
                match (part, part.within(size).map_err(Failure::Object)?) {
                    (_, range) if range.is_empty() => Ok(0),
                    (Part::Last(_), range) => self.download(object, Some(range.into()), part, *at, sink).await,
                    _ => Err(failure),
                }
            }
            result => result,
        }
    }

    async fn fetch_by_size(&self, object: &Path, part: &Part, at: u64, sink: &Sink) -> Result<u64, Failure> {
        let Some(size) = self.size(object).await? else { return self.read_through(object, part, at, sink).await };
        let range = part.within(size).map_err(Failure::Object)?;
        if range.is_empty() { Ok(0) } else { self.download(object, Some(range.into()), part, at, sink).await }
    }

    /// Reads an object from its start for the sake of a part.
    async fn read_through(&self, object: &Path, part: &Part, at: u64, sink: &Sink) -> Result<u64, Failure> {
        self.cut(self.client.objects.get(object).await?, part, at, sink).await
    }

    async fn cut(&self, answer: GetResult, part: &Part, at: u64, sink: &Sink) -> Result<u64, Failure> {
        let mut cut = Cut::new(part, sink, at);
        Box::pin(cut.read(answer, self.policy.download.as_ref())).await?;
        cut.finish()
    }

    async fn download(
        &self,
        object: &Path,
        range: Option<GetRange>,
        part: &Part,
        at: u64,
        sink: &Sink,
    ) -> Result<u64, Failure> {
        let answer = self.client.objects.get_opts(object, GetOptions { range, ..GetOptions::default() }).await;
        let answer = match answer.map_err(Failure::from) {
            Err(Failure::NoRanges) => return self.read_through(object, part, at, sink).await,
            answer => answer?,
        };
        if answer.extensions.get::<Unmeasured>().is_some() {
            return self.cut(answer, part, at, sink).await;
        }
        let wanted = part.within(answer.meta.size).map_err(Failure::Object)?;
        let expected = wanted.end - wanted.start;
        let (pacer, pulse) = (self.policy.download.as_ref(), Pulse::current());
        pacer.inspect(|pacer| pacer.downloaded(expected));
        let mut body = answer.into_stream();
        let mut len = 0;
        while let Some(bytes) = body.try_next().await? {
            if len + bytes.len() as u64 > part.room() {
                return Err(too_long(part.room()));
            }
            sink.write(at + len, &bytes);
            len += bytes.len() as u64;
            if let Some(pacer) = pacer {
                pulse.excuse(pacer.pass(bytes.len())).await;
            }
        }
        if len < expected {
            return Err(Failure::Connection(format!("the answer ended after {len} of {expected} bytes")));
        }
        Ok(len)
    }
}
