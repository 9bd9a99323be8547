//! Files of `NAME=value` lines, as shells, editors and web portals write them.
//!
//! Nothing is expanded or unescaped, because a secret may hold `$` or `\`. Errors never quote the file.

use std::collections::HashMap;

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// The values by upper-case name. As in a shell, the last of a name counts.
pub fn parse(text: &str) -> Result<HashMap<String, String>, String> {
    let mut values = HashMap::new();
    let mut sections = 0;
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)) {
        if line.starts_with('[') && line.ends_with(']') {
            sections += 1;
            if sections > 1 {
                return Err(format!(
                    "line {number} starts a second section; for a file of profiles, \
                     set AWS_SHARED_CREDENTIALS_FILE and choose one with --profile"
                ));
            }
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (name, value) = assignment(line).map_err(|problem| format!("line {number} {problem}"))?;
            values.insert(name.to_ascii_uppercase(), value.to_owned());
        }
    }
    Ok(values)
}

fn assignment(line: &str) -> Result<(&str, &str), &'static str> {
    const MALFORMED: &str = "is not of the form NAME=value, in plain UTF-8 text";
    let line = match line.split_once(char::is_whitespace) {
        Some((word, rest)) if ["export", "set"].iter().any(|known| word.eq_ignore_ascii_case(known)) => rest,
        _ => line.strip_prefix("$env:").or_else(|| line.strip_prefix("$Env:")).unwrap_or(line),
    };
    let (name, value) = line.split_once(['=', ':']).ok_or(MALFORMED)?;
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Err(MALFORMED);
    }
    let Some((rest, close)) =
        QUOTES.iter().find_map(|&(open, close)| Some((value.trim_start().strip_prefix(open)?, close)))
    else {
        let comment = value.match_indices('#').find(|&(at, _)| value[..at].ends_with(char::is_whitespace));
        return Ok((name, value[..comment.map_or(value.len(), |(at, _)| at)].trim()));
    };
    let ends_here = |after: &str| {
        let after = after.trim_start().trim_start_matches(';').trim_start();
        after.is_empty() || after.starts_with('#')
    };
    let end = rest.match_indices(close).find(|(at, quote)| ends_here(&rest[at + quote.len()..]));
    end.map(|(at, _)| (name, &rest[..at])).ok_or("has a quote that does not close at the end of its value")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_value_reads_alike() {
        for text in [
            "KEY=a/b+$c#d==",
            "  export\tKEY = \"a/b+$c#d==\"  # mine",
            "# keys\n\n[default]\nkey = a/b+$c#d== # mine\n",
            "KEY=old\nSET KEY='a/b+$c#d==';",
            "$env:KEY=“a/b+$c#d==”",
            "KEY: \u{a0}a/b+$c#d==",
            "# keys\rKEY=a/b+$c#d==\r\nOTHER=1\r",
        ] {
            assert_eq!(parse(text).unwrap()["KEY"], "a/b+$c#d==", "{text}");
        }
        assert_eq!(parse("KEY= # none").unwrap()["KEY"], "");
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        for text in ["A=1\nhunter2", "A=1\nB=\"hunter2", "[a]\n[hunter2]", "\nmy key=hunter2"] {
            let problem = parse(text).unwrap_err();
            assert!(problem.starts_with("line 2") && !problem.contains("hunter2"), "{problem}");
        }
        crate::testing::fuzz_text(&["export A=\"b\" # c\nD=“é”\n"], |text| parse(text).is_ok());
    }
}
