//! Fetches the members of an index, with neighbours in one object joined into one request.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;

use super::backend::Backend;
use super::handle::Store;
use super::span::{MAX_GAP, Part, Sink, Span};
use crate::error::{Error, Result};
use crate::units::MIB;

/// Beyond this, requests side by side are quicker than one.
const MAX_REQUEST: u64 = 16 * MIB;

/// One request, and the members in it.
struct Run {
    span: Span,
    /// The number of each member's span, and its bytes in the object unless it is alone and has no range.
    members: Vec<(usize, Option<Range<u64>>)>,
}

impl Run {
    /// Takes in a member, if its bytes would land no later in the sink than the place where they belong. The joined
    /// request then needs no room beyond that of its members.
    fn absorb(&mut self, number: usize, next: &Span) -> bool {
        let (Part::Range(joined), Part::Range(range)) = (&mut self.span.part, &next.part) else { return false };
        let fits = self.span.path == next.path
            && self.members.last().is_some_and(|(last, _)| last + 1 == number)
            && range.start.checked_sub(joined.end).is_some_and(|gap| gap <= MAX_GAP)
            && range.end - joined.start <= MAX_REQUEST
            && self.span.at + (range.start - joined.start) <= next.at;
        if fits {
            joined.end = range.end;
            self.members.push((number, Some(range.clone())));
        }
        fits
    }

    /// Moves each member from where the request left it to its own place, the last one first.
    fn spread(&self, len: u64, spans: &[Span], sink: &Sink, lens: &mut [Option<u64>]) {
        for (number, range) in self.members.iter().rev() {
            let (Part::Range(joined), Some(range)) = (&self.span.part, range) else {
                lens[*number] = Some(len);
                continue;
            };
            let (from, to, len) =
                (range.start - joined.start, spans[*number].at - self.span.at, range.end - range.start);
            if from != to {
                sink.fill(self.span.at, to + len, |bytes| {
                    bytes.copy_within(from as usize..(from + len) as usize, to as usize)
                });
            }
            lens[*number] = Some(len);
        }
    }
}

/// Copies each of `members` to the place of its span, and gives the lengths. `url` names a span's path in messages.
pub async fn gather(
    spans: &[Span],
    members: Vec<Option<Member>>,
    sink: &Sink,
    url: &(dyn Fn(&str) -> String + Sync),
) -> Result<Vec<Option<u64>>> {
    let faulty = |number: usize, problem: String| Error::chunk(url(&spans[number].path), problem);
    let mut lens = vec![None; spans.len()];
    let mut groups: Vec<(Arc<dyn Backend>, Vec<Run>)> = Vec::new();
    for (number, (Span { part, at, .. }, member)) in spans.iter().zip(members).enumerate() {
        let within = |size: u64| part.within(size).map_err(|problem| faulty(number, problem));
        let (store, key, range) = match member {
            None => continue,
            Some(Member::Inline(bytes)) => {
                let range = within(bytes.len() as u64)?;
                sink.write(*at, &bytes[range.start as usize..range.end as usize]);
                lens[number] = Some(range.end - range.start);
                continue;
            }
            Some(Member::Stored { store, key, range }) => (store, key, range),
        };
        let part = match range {
            None => part.clone(),
            Some(Range { start, end }) => {
                let wanted = within(end.saturating_sub(start))?;
                Part::Range(start + wanted.start..start + wanted.end)
            }
        };
        let span = Span { path: store.resolve(&key)?, part, at: *at };
        let group = groups.iter().position(|(backend, _)| Arc::ptr_eq(backend, &store.backend)).unwrap_or_else(|| {
            groups.push((store.backend, Vec::new()));
            groups.len() - 1
        });
        let runs = &mut groups[group].1;
        if !runs.last_mut().is_some_and(|run| run.absorb(number, &span)) {
            let range = if let Part::Range(range) = &span.part { Some(range.clone()) } else { None };
            runs.push(Run { span, members: vec![(number, range)] });
        }
    }

    let requests =
        groups.iter().map(|(backend, runs)| backend.fetch(runs.iter().map(|run| run.span.clone()).collect(), sink));
    for ((backend, runs), found) in groups.iter().zip(try_join_all(requests).await?) {
        for (run, len) in runs.iter().zip(found) {
            // The index says that the chunk exists, so a missing object is lost data and not fill.
            let lost = || format!("it refers to {}, which does not exist", backend.url(&run.span.path));
            run.spread(len.ok_or_else(|| faulty(run.members[0].0, lost()))?, spans, sink, &mut lens);
        }
    }
    Ok(lens)
}

/// Where the bytes of one key are.
pub(crate) enum Member {
    Inline(Bytes),
    /// In another object, or all of it if there is no range.
    Stored {
        store: Store,
        key: String,
        range: Option<Range<u64>>,
    },
}
