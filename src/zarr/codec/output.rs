//! How a step writes into its caller's buffer, and how it fails.

use std::fmt::Display;
use std::io::Read;

/// Why a step did not finish.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// The result is longer than the buffer given for it.
    Overflow,
    Invalid(String),
}

/// How many bytes a step wrote.
pub type Written = Result<usize, Failure>;

impl Failure {
    pub(super) fn invalid(problem: impl Display) -> Self {
        Self::Invalid(problem.to_string())
    }

    pub(super) fn truncated() -> Self {
        Self::invalid("it is cut short")
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::WriteZero => Self::Overflow,
            std::io::ErrorKind::UnexpectedEof => Self::truncated(),
            _ => Self::invalid(error),
        }
    }
}

/// The first `len` bytes of an output buffer.
pub fn first(output: &mut [u8], len: usize) -> Result<&mut [u8], Failure> {
    output.get_mut(..len).ok_or(Failure::Overflow)
}

pub fn same_length(input: &[u8], output: &mut [u8], step: impl FnOnce(&[u8], &mut [u8])) -> Written {
    step(input, first(output, input.len())?);
    Ok(input.len())
}

pub fn copy(input: &[u8], output: &mut [u8]) -> Written {
    same_length(input, output, |from, to| to.copy_from_slice(from))
}

/// Reads a stream to its end, which is where it checks its own sums.
pub fn read_all(mut stream: impl Read, output: &mut [u8]) -> Written {
    let mut done = 0;
    while done < output.len() {
        match stream.read(&mut output[done..])? {
            0 => return Ok(done),
            more => done += more,
        }
    }
    if stream.read(&mut [0])? == 0 { Ok(done) } else { Err(Failure::Overflow) }
}

/// The little-endian number at `at`, if `bytes` reaches that far.
pub fn u32_at(bytes: &[u8], at: usize) -> Result<usize, Failure> {
    let number = bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(Failure::truncated)?;
    Ok(u32::from_le_bytes(*number) as usize)
}

pub(super) fn undecodable(codec: &str, problem: impl Display) -> String {
    format!("it is not valid {codec} data ({problem}); restore it from the original")
}

/// `found` is `None` when decoding stopped at `expected` bytes.
pub(super) fn wrong_length(found: Option<usize>, expected: u64) -> String {
    let found = found.map_or("more than".to_owned(), |found| format!("{found} bytes, not"));
    format!(
        "it decodes to {found} the {expected} bytes that the array's metadata declares; restore it from the original"
    )
}
