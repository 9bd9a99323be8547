//! One download, straight into the caller's memory.

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectStoreExt};

use super::connection::{Connection, unless_absent};
use super::failure::Failure;
use super::retry::Pulse;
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
                let size = self.client.objects.head(object).await?.size;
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
        let range = part.within(self.client.objects.head(object).await?.size).map_err(Failure::Object)?;
        if range.is_empty() { Ok(0) } else { self.download(object, Some(range.into()), part, at, sink).await }
    }

    async fn download(
        &self,
        object: &Path,
        range: Option<GetRange>,
        part: &Part,
        at: u64,
        sink: &Sink,
    ) -> Result<u64, Failure> {
        let answer = self.client.objects.get_opts(object, GetOptions { range, ..GetOptions::default() }).await?;
        let wanted = part.within(answer.meta.size).map_err(Failure::Object)?;
        let expected = wanted.end - wanted.start;
        let (pacer, pulse) = (self.policy.download.as_ref(), Pulse::current());
        pacer.inspect(|pacer| pacer.downloaded(expected));
        let mut body = answer.into_stream();
        let mut len = 0;
        while let Some(bytes) = body.try_next().await? {
            if len + bytes.len() as u64 > part.room() {
                return Err(Failure::Object(format!("it holds more than the {} bytes expected", part.room())));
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
