//! Keeping secrets out of what a server or a program says.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What a URL's query, and a signature's, escape.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Shorter secrets are not real, and would strike out parts of ordinary words.
const SHORTEST: usize = 8;
/// So much of a secret's start is taken for the secret, because servers cut long values short.
const RECOGNISED: usize = 16;

/// `text` without `secrets`, whether they are whole or cut short, and however their characters are escaped.
pub fn strike(secrets: &[String], text: String) -> String {
    let mut struck = vec![false; text.len()];
    for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST) {
        for (at, _) in text.char_indices() {
            let mut len = 0;
            let count = secret.chars().map_while(|c| spelling(&text[at + len..], c).map(|spelt| len += spelt)).count();
            if count >= RECOGNISED.min(secret.chars().count()) {
                struck[at..at + len].fill(true);
            }
        }
    }
    let kept = text.char_indices().filter_map(|(at, c)| match struck[at] {
        false => Some(c),
        true => (at == 0 || !struck[at - 1]).then_some('…'),
    });
    kept.collect()
}

/// The length of `c` at the start of `text`: as it is, or escaped for a URL, for XML or for JSON.
fn spelling(text: &str, c: char) -> Option<usize> {
    let plain = text.starts_with(c).then_some(c.len_utf8());
    if !text.starts_with(['%', '&', '\\']) {
        return plain;
    }
    let (code, in_url) = (u32::from(c), utf8_percent_encode(&c.to_string(), NON_ALPHANUMERIC).to_string());
    let in_xml = quick_xml::escape::escape(c.to_string()).into_owned();
    let forms =
        [in_url, in_xml, format!("&#{code};"), format!("&#x{code:x};"), format!("\\u{code:04x}"), format!("\\{c}")];
    let is_there = |form: &&String| text.get(..form.len()).is_some_and(|start| start.eq_ignore_ascii_case(form));
    forms.iter().filter(is_there).map(String::len).max().or(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_struck_in_every_form() {
        let secrets = ["IQoJb3JpZ2luX2Vj/old+token", "IQoJb3JpZ2luX2Vj/new+tokén", "a"].map(String::from);
        for (text, left) in [
            ("a IQoJb3JpZ2luX2Vj/new+tokén, é", "a …, é"),
            ("?t=IQoJb3JpZ2luX2Vj%2Fold%2Btoken&u", "?t=…&u"),
            ("IQoJb3JpZ2luX2Vj/old%2btoken IQoJb3JpZ2luX2Vj&#x2F;new&#43;tok\\u00e9n", "… …"),
            ("IQoJb3JpZ2luX2Vj/ol...", "…..."),
        ] {
            assert_eq!(strike(&secrets, text.to_owned()), left);
        }
        crate::testing::fuzz_text(&[&secrets[1]], |text| strike(&secrets, text.to_owned()) != text);
    }
}
