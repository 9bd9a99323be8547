//! Cuts JSON references into members as they arrive, so that the file is never in memory whole.

use super::table::over_cap;

const MALFORMED: &str = "it is not a JSON object, so it holds no kerchunk references";

/// One member of the outer object, or of its `refs`. The value is JSON text.
pub struct Pair<'a> {
    pub in_refs: bool,
    pub key: String,
    pub value: &'a str,
}

#[derive(Default)]
pub struct Splitter {
    /// The most bytes of one member.
    limit: u64,
    member: Vec<u8>,
    depth: usize,
    in_refs: bool,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Splitter {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(Pair<'_>) -> Result<(), String>) -> Result<(), String> {
        for &byte in bytes {
            let between_members = self.depth == 1 + usize::from(self.in_refs);
            match byte {
                _ if self.in_string => {
                    self.in_string = self.escaped || byte != b'"';
                    self.escaped = !self.escaped && byte == b'\\';
                    self.member.push(byte);
                }
                b'{' if self.depth == 0 && !self.closed => self.depth = 1,
                // With the bytes of a byte order mark.
                b' ' | b'\t' | b'\r' | b'\n' | 0xef | 0xbb | 0xbf if self.depth == 0 => {}
                _ if self.depth == 0 => return Err(MALFORMED.to_owned()),
                b'{' if self.depth == 1
                    && self.pair().is_some_and(|pair| pair.key == "refs" && pair.value.is_empty()) =>
                {
                    self.member.clear();
                    (self.depth, self.in_refs) = (2, true);
                }
                b',' | b'}' if between_members => {
                    if !self.member.trim_ascii().is_empty() {
                        take(self.pair().ok_or(MALFORMED)?)?;
                    }
                    self.member.clear();
                    if byte == b'}' {
                        self.depth -= 1;
                        (self.in_refs, self.closed) = (false, self.depth == 0);
                    }
                }
                b']' if between_members => return Err(MALFORMED.to_owned()),
                _ => {
                    self.in_string = byte == b'"';
                    self.depth = self.depth + usize::from(matches!(byte, b'{' | b'['))
                        - usize::from(matches!(byte, b'}' | b']'));
                    self.member.push(byte);
                }
            }
            if self.member.len() as u64 > self.limit {
                return Err(over_cap(self.limit));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), String> {
        if self.closed { Ok(()) } else { Err("its JSON is cut short".to_owned()) }
    }

    fn pair(&self) -> Option<Pair<'_>> {
        let text = str::from_utf8(&self.member).ok()?;
        let mut keys = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = keys.next()?.ok()?;
        let value = text[keys.byte_offset()..].trim_ascii_start().strip_prefix(':')?.trim_ascii();
        Some(Pair { in_refs: self.in_refs, key, value })
    }
}
