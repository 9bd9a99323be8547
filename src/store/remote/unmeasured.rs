//! Objects whose length shows only when they are read, and that have no ranges.
//!
//! Google's store lists an object with `Content-Encoding: gzip` by its stored size, and serves all of it decompressed,
//! or else, under `Cache-Control: no-transform`, as it is stored. Its readers see the decompressed bytes either way.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;
use futures::TryStreamExt;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use object_store::GetResult;

use super::failure::Failure;
use super::retry::Pulse;
use crate::store::pacer::Pacer;
use crate::store::span::{Part, Sink};

const STORED_ENCODING: &str = "x-goog-stored-content-encoding";
const STORED_LENGTH: &str = "x-goog-stored-content-length";

/// Marks an answer about such an object.
#[derive(Clone, Copy)]
pub struct Unmeasured {
    is_compressed: bool,
}

pub fn is_from_google(headers: &HeaderMap) -> bool {
    [STORED_ENCODING, STORED_LENGTH, "x-guploader-uploadid"].iter().any(|name| headers.contains_key(*name))
}

/// Marks the answer if it is about such an object, and says whether it is.
pub fn mark(head: &mut Parts, is_google: bool) -> bool {
    let is_gzip =
        |name: &str| head.headers.get(name).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"gzip"));
    // Elsewhere the header is as often put on chunks whose own codec is gzip.
    let is_compressed = is_google && is_gzip(CONTENT_ENCODING.as_str());
    let lacks_length = head.status == StatusCode::OK && !head.headers.contains_key(CONTENT_LENGTH);
    let is_unmeasured = is_compressed || is_gzip(STORED_ENCODING) || lacks_length;
    if is_unmeasured {
        head.extensions.insert(Unmeasured { is_compressed });
    }
    is_unmeasured
}

/// Gives a marked answer of a bucket the size and the version that a listing shows. object_store needs both.
pub fn as_listed(headers: &mut HeaderMap) {
    if let Some(stored) = headers.get(STORED_LENGTH).cloned() {
        headers.insert(CONTENT_LENGTH, stored);
    }
    let version =
        [ETAG.as_str(), "x-goog-generation", LAST_MODIFIED.as_str()].iter().find_map(|name| headers.get(*name));
    let strong = version.map(HeaderValue::as_bytes).map(|tag| tag.strip_prefix(b"W/").unwrap_or(tag));
    if let Some(tag) = strong.and_then(|tag| HeaderValue::from_bytes(tag).ok()) {
        headers.insert(ETAG, tag);
    }
}

/// Keeps one part of an object that is written to it from its start.
pub struct Cut<'a> {
    part: &'a Part,
    sink: &'a Sink,
    at: u64,
    seen: u64,
}

impl<'a> Cut<'a> {
    pub fn new(part: &'a Part, sink: &'a Sink, at: u64) -> Self {
        Self { part, sink, at, seen: 0 }
    }

    /// Whether further bytes would change nothing. The last of none of them is the way to count them all.
    fn has_enough(&self) -> bool {
        match self.part {
            Part::Whole { limit } => self.seen > *limit,
            Part::Range(range) => self.seen >= range.end,
            Part::First(len) => self.seen >= *len,
            Part::Last(_) => false,
        }
    }

    /// Reads an answer with all of the object as far as the part needs, and returns how many bytes it saw.
    pub async fn read(&mut self, answer: GetResult, pacer: Option<&Pacer>) -> Result<u64, Failure> {
        let is_compressed = answer.extensions.get::<Unmeasured>().is_some_and(|mark| mark.is_compressed);
        let (mut body, pulse, mut received) = (answer.into_stream(), Pulse::current(), 0);
        let mut next = async || {
            let bytes = body.try_next().await?;
            if let Some((pacer, bytes)) = pacer.zip(bytes.as_ref()) {
                received += bytes.len() as u64;
                pacer.downloaded(received);
                pulse.excuse(pacer.pass(bytes.len())).await;
            }
            Ok::<_, Failure>(bytes)
        };
        if !is_compressed {
            while !self.has_enough()
                && let Some(bytes) = next().await?
            {
                self.take(&bytes);
            }
            return Ok(self.seen);
        }
        let (mut decoder, mut outcome) = (MultiGzDecoder::new(&mut *self), Ok(()));
        while outcome.is_ok() {
            let Some(bytes) = next().await? else { break };
            outcome = decoder.write_all(&bytes);
        }
        let outcome = outcome.and_then(|()| decoder.try_finish());
        drop(decoder);
        match outcome {
            Err(error) if !self.has_enough() => Err(Failure::Object(format!("its gzip encoding is damaged: {error}"))),
            _ => Ok(self.seen),
        }
    }

    /// The length of the part, which is then in its place.
    pub fn finish(self) -> Result<u64, Failure> {
        if let Part::Whole { limit } = self.part
            && self.seen > *limit
        {
            return Err(too_long(*limit));
        }
        let kept = self.part.within(self.seen).map_err(Failure::Object)?;
        if let Part::Last(len @ 1..) = *self.part
            && self.seen > len
        {
            self.sink.fill(self.at, len, |ring| ring.rotate_left((self.seen % len) as usize));
        }
        Ok(kept.end - kept.start)
    }

    fn take(&mut self, bytes: &[u8]) {
        let (start, end) = (self.seen, self.seen + bytes.len() as u64);
        self.seen = end;
        let wanted = match self.part {
            Part::Whole { limit: len } | Part::First(len) => 0..*len,
            Part::Range(range) => range.clone(),
            Part::Last(len) => end.saturating_sub(*len)..end,
        };
        let (mut from, to) = (wanted.start.max(start), wanted.end.min(end));
        while from < to {
            // The last bytes go round and round in their room.
            let place = if let Part::Last(len) = self.part { from % len } else { from - wanted.start };
            let len = (to - from).min(self.part.room() - place);
            self.sink.write(self.at + place, &bytes[(from - start) as usize..][..len as usize]);
            from += len;
        }
    }
}

impl Write for Cut<'_> {
    /// Takes nothing once it has enough, which stops a decoder.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.has_enough() {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.take(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn too_long(room: u64) -> Failure {
    Failure::Object(format!("it holds more than the {room} bytes expected"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_is_cut_out_of_any_pieces() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let object: Vec<u8> = (0..random.u8(..40)).collect();
            let (a, b) = (random.u64(..45), random.u64(..45));
            let parts = [Part::Whole { limit: a }, Part::Range(a.min(b)..a.max(b)), Part::First(a), Part::Last(a)];
            let (part, sink) = (&parts[random.usize(..4)], Sink::growing());
            let mut cut = Cut::new(part, &sink, 3);
            object.chunks(random.usize(1..20)).for_each(|piece| cut.take(piece));
            let found = cut.finish().ok().map(|len| sink.fill(3, len, |bytes| bytes.to_vec()));
            let expected = part.within(object.len() as u64).ok();
            assert_eq!(
                found,
                expected.map(|range| object[range.start as usize..range.end as usize].to_vec()),
                "{part:?}"
            );
        }
    }
}
