//! Keeping secrets out of what a server or a program says.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What a URL's query, and a signature's, escape.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Shorter secrets are not real, and would strike out parts of ordinary words.
const SHORTEST: usize = 8;
/// So much of a secret's start is taken for the secret, because servers cut long values short.
const RECOGNISED: usize = 16;

/// `text` without `secrets`, whether they are whole or cut short, and as they are or escaped for a URL.
pub fn strike(secrets: &[String], text: String) -> String {
    let real = secrets.iter().filter(|secret| secret.len() >= SHORTEST);
    let forms = real.flat_map(|secret| [secret.clone(), utf8_percent_encode(secret, RESERVED).to_string()]);
    let mut struck = vec![false; text.len()];
    for form in forms {
        for (at, _) in text.match_indices(&form[..form.floor_char_boundary(RECOGNISED)]) {
            let len = text[at..].bytes().zip(form.bytes()).take_while(|(a, b)| a == b).count();
            struck[at..at + len].fill(true);
        }
    }
    let kept = text.char_indices().filter_map(|(at, c)| match struck[at] {
        false => Some(c),
        true => (at == 0 || !struck[at - 1]).then_some('…'),
    });
    kept.collect()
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
            ("IQoJb3JpZ2luX2Vj/ol...", "…..."),
        ] {
            assert_eq!(strike(&secrets, text.to_owned()), left);
        }
        crate::testing::fuzz_text(&[&secrets[1]], |text| strike(&secrets, text.to_owned()) != text);
    }
}
