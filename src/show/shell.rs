//! Words that a shell reads back unchanged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// One bash word, on one line.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(c);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.chars().all(plain) => text.to_owned(),
        Some(text) if !text.contains(char::is_control) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bash_reads_back_any_word() {
        const BYTES: &[u8] = b"a1f -'\"$`\\\n\t\r*?{},~#;&|<>()!=%\xc3\xa9\xff\x01";
        let mut random = fastrand::Rng::with_seed(5);
        let words: Vec<Vec<u8>> =
            (0..500).map(|_| (0..random.usize(..6)).map(|_| BYTES[random.usize(..BYTES.len())]).collect()).collect();
        let quoted: Vec<String> = words.iter().map(|word| quote(OsStr::from_bytes(word))).collect();
        let script = format!(r"printf '%s\0' {}", quoted.join(" "));
        assert!(!script.contains('\n'));
        let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(printed, [words.join(&0), vec![0]].concat());
    }
}
