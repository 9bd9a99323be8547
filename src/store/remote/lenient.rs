//! Makes the answers of plain web servers look as object_store expects them to.

use std::future::ready;
use std::ops::Range;

use bytes::Bytes;
use futures::future::Either;
use futures::{Stream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE};
use http::response::Parts;
use http::{HeaderValue, StatusCode};

/// Gives a length to an answer that has none, and cuts the range out of one that ignored it.
pub fn adapt<E, S>(range: Option<&HeaderValue>, head: &mut Parts, body: S) -> impl Stream<Item = S::Item> + use<E, S>
where
    S: Stream<Item = Result<Bytes, E>>,
{
    let size = head.headers.get(CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
    // A download of such an object checks its own limit as bytes arrive.
    head.headers.entry(CONTENT_LENGTH).or_insert(0.into());
    let ignored = range.zip(size).filter(|_| head.status == StatusCode::OK);
    let Some((wanted, header)) = ignored.and_then(|(range, size)| content_range(range.to_str().ok()?, size)) else {
        return Either::Left(body);
    };
    head.status = StatusCode::PARTIAL_CONTENT;
    head.headers.insert(CONTENT_RANGE, header);
    Either::Right(body.scan(0, move |seen, bytes| {
        ready((*seen < wanted.end).then(|| {
            bytes.map(|bytes| {
                let within = |offset: u64| offset.saturating_sub(*seen).min(bytes.len() as u64) as usize;
                let kept = bytes.slice(within(wanted.start)..within(wanted.end));
                *seen += bytes.len() as u64;
                kept
            })
        }))
    }))
}

fn content_range(asked: &str, size: u64) -> Option<(Range<u64>, HeaderValue)> {
    let range = match asked.strip_prefix("bytes=")?.split_once('-')? {
        ("", len) => size.saturating_sub(len.parse().ok()?)..size,
        (first, last) => first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(size),
    };
    if range.is_empty() {
        return None;
    }
    let header = format!("bytes {}-{}/{size}", range.start, range.end - 1).parse().ok()?;
    Some((range, header))
}
