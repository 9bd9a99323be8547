//! The codecs of one array, applied in turn.

use std::fmt::{self, Display};
use std::ops::Range;

use super::blosc::Blosc;
use super::checksum::{self, Checksum};
use super::kinds::Codec;
use super::output::{Failure, Written, copy, first, undecodable, wrong_length};

/// Codecs in encoding order. Throughout, `len` is the decoded length of a chunk.
///
/// On a rayon worker, a large Blosc chunk is shared with the pool's other threads. The calling thread may run other
/// jobs of the pool meanwhile, so it must hold no lock.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Chain {
    codecs: Vec<Codec>,
    /// How many codecs come before the closing checksums, which work in place.
    moving: usize,
}

impl Chain {
    pub fn new(codecs: Vec<Codec>) -> Self {
        let moving = codecs.iter().rposition(|codec| !codec.is_checksum()).map_or(0, |last| last + 1);
        Self { codecs, moving }
    }

    pub fn codecs(&self) -> &[Codec] {
        &self.codecs
    }

    /// The room that [`Chain::encode`] needs, and the most that other writers store.
    pub fn max_encoded(&self, len: u64) -> u64 {
        self.codecs.iter().fold(len, |len, codec| codec.max_encoded(len))
    }

    /// Room for the results between steps: none for one compressor with checksums after it.
    pub fn decode_scratch(&self, len: u64) -> u64 {
        self.widest_between(len).saturating_mul(if self.moving > 2 { 2 } else { 1 })
    }

    pub fn encode_scratch(&self, len: u64) -> u64 {
        self.decode_scratch(len)
    }

    /// The most heap that a thread holds during and after decoding.
    pub fn decode_workspace(&self, len: u64) -> u64 {
        let outputs = std::iter::once(len).chain(std::iter::repeat(self.widest_between(len)));
        self.codecs.iter().zip(outputs).map(|(codec, len)| codec.decode_workspace(len)).fold(0, u64::saturating_add)
    }

    /// The most heap that a thread holds during and after encoding.
    pub fn encode_workspace(&self, len: u64) -> u64 {
        self.inputs(len).map(|(codec, len)| codec.encode_workspace(len)).fold(0, u64::saturating_add)
    }

    /// Decodes a chunk that must fill `decoded` exactly.
    pub fn decode(&self, encoded: &[u8], decoded: &mut [u8], scratch: &mut [u8]) -> Result<(), String> {
        match self.decode_capped(encoded, decoded, scratch)? {
            Some(len) if len == decoded.len() => Ok(()),
            len => Err(wrong_length(len, decoded.len() as u64)),
        }
    }

    /// Decodes a chunk of unknown length. `None`: it does not fit in `decoded`.
    pub fn decode_capped(
        &self,
        encoded: &[u8],
        decoded: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<Option<usize>, String> {
        let steps = self.codecs[..self.moving].iter().rev();
        let scratch = self.enough(scratch, decoded.len())?;
        let step =
            |codec: &Codec, input: &[u8], output: &mut [u8]| codec.decode(input, output).map_err(in_codec(codec));
        match self.strip_checksums(encoded).and_then(|input| pipe(steps, input, decoded, scratch, step)) {
            Ok(len) => Ok(Some(len)),
            Err(Failure::Overflow) => Ok(None),
            Err(Failure::Invalid(problem)) => Err(problem),
        }
    }

    /// Roughly how long a byte takes to read from a local file and decode, where LZ4 takes 1.
    pub fn decode_effort(&self) -> u64 {
        self.codecs.iter().map(Codec::decode_effort).max().unwrap_or(1)
    }

    /// Whether [`Chain::decode_range`] works, at a cost in proportion to the range.
    pub fn decodes_ranges(&self) -> bool {
        matches!(self.codecs[..], [] | [Codec::Blosc(_)])
    }

    /// The Blosc settings, if a stored chunk is one Blosc frame and so can be read block by block.
    pub fn blosc(&self) -> Option<&Blosc> {
        match &self.codecs[..] {
            [Codec::Blosc(blosc)] => Some(blosc),
            _ => None,
        }
    }

    /// Writes the bytes `range` of the decoded chunk to the start of `decoded`.
    pub fn decode_range(
        &self,
        encoded: &[u8],
        len: u64,
        range: Range<u64>,
        decoded: &mut [u8],
        scratch: &mut [u8],
    ) -> Result<(), String> {
        let wanted = range.end.checked_sub(range.start).filter(|_| range.end <= len);
        let Some(decoded) = wanted.and_then(|wanted| decoded.get_mut(..wanted as usize)) else {
            return Err(format!("bytes {range:?} do not fit the chunk or the buffer (this is a bug in rechunk)"));
        };
        match self.blosc() {
            _ if range == (0..len) => self.decode(encoded, decoded, scratch),
            Some(blosc) => blosc.decode_range(encoded, len, range.start as usize, decoded),
            None if !self.codecs.is_empty() => Err(format!("{self} cannot decode a part (this is a bug in rechunk)")),
            None if encoded.len() as u64 != len => Err(wrong_length(Some(encoded.len()), len)),
            None => {
                decoded.copy_from_slice(&encoded[range.start as usize..range.end as usize]);
                Ok(())
            }
        }
    }

    /// Returns the encoded length.
    pub fn encode(&self, decoded: &[u8], encoded: &mut [u8], scratch: &mut [u8]) -> Result<usize, String> {
        let scratch = self.enough(scratch, decoded.len())?;
        self.encode_and_seal(decoded, encoded, scratch).map_err(|failure| match failure {
            Failure::Overflow => format!("it outgrew its buffer in {self} (this is a bug in rechunk)"),
            Failure::Invalid(problem) => format!("it cannot be encoded with {self}: {problem}"),
        })
    }

    fn encode_and_seal(&self, decoded: &[u8], encoded: &mut [u8], scratch: &mut [u8]) -> Written {
        let mut start = self.closing_checksums().map(Checksum::bytes_before).sum();
        let body = encoded.get_mut(start..).ok_or(Failure::Overflow)?;
        let mut len = pipe(self.codecs[..self.moving].iter(), decoded, body, scratch, Codec::encode)?;
        for checksum in self.closing_checksums() {
            start -= checksum.bytes_before();
            len += checksum::LEN;
            checksum.seal(first(&mut encoded[start..], len)?);
        }
        Ok(len)
    }

    fn strip_checksums<'a>(&self, encoded: &'a [u8]) -> Result<&'a [u8], Failure> {
        self.closing_checksums().try_rfold(encoded, |sealed, checksum| {
            checksum.strip(sealed).map_err(in_codec(&Codec::Checksum(*checksum)))
        })
    }

    fn closing_checksums(&self) -> impl DoubleEndedIterator<Item = &Checksum> {
        self.codecs[self.moving..].iter().filter_map(|codec| match codec {
            Codec::Checksum(checksum) => Some(checksum),
            _ => None,
        })
    }

    /// Each codec that moves bytes, with the most that it is given to encode.
    fn inputs(&self, len: u64) -> impl Iterator<Item = (&Codec, u64)> {
        let advance = |len: &mut u64, codec| Some((codec, std::mem::replace(len, Codec::max_encoded(codec, *len))));
        self.codecs[..self.moving].iter().scan(len, advance)
    }

    fn widest_between(&self, len: u64) -> u64 {
        self.inputs(len).skip(1).map(|(_, len)| len).max().unwrap_or(0)
    }

    /// Exactly the scratch that was promised, since the workspace bounds follow from the size of each buffer.
    fn enough<'a>(&self, scratch: &'a mut [u8], len: usize) -> Result<&'a mut [u8], String> {
        let needed = self.decode_scratch(len as u64) as usize;
        scratch.get_mut(..needed).ok_or_else(|| format!("{self} has too little scratch (this is a bug in rechunk)"))
    }
}

/// Runs `codecs` from `input` to `output`, through the halves of `scratch` by turns.
fn pipe<'a>(
    mut codecs: impl DoubleEndedIterator<Item = &'a Codec> + ExactSizeIterator,
    input: &[u8],
    output: &mut [u8],
    scratch: &mut [u8],
    step: impl Fn(&Codec, &[u8], &mut [u8]) -> Written,
) -> Written {
    let Some(last) = codecs.next_back() else { return copy(input, output) };
    let Some(opening) = codecs.next() else { return step(last, input, output) };
    let (mut full, mut free) = scratch.split_at_mut(scratch.len() / if codecs.len() > 0 { 2 } else { 1 });
    let mut len = step(opening, input, full)?;
    for codec in codecs {
        len = step(codec, &full[..len], free)?;
        std::mem::swap(&mut full, &mut free);
    }
    step(last, &full[..len], output)
}

fn in_codec(codec: &Codec) -> impl Fn(Failure) -> Failure {
    move |failure| match failure {
        Failure::Invalid(problem) => Failure::Invalid(undecodable(codec.name(), problem)),
        Failure::Overflow => Failure::Overflow,
    }
}

impl Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.codecs.is_empty() { f.write_str("none") } else { f.write_str(&crate::text::join(&self.codecs, " + ")) }
    }
}
