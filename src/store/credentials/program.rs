//! A profile's `credential_process`: a command that prints a key as JSON.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::key::{Key, Lease, parse_time};
use super::secrets::strike;

/// Long enough to answer a prompt for a second factor.
const PATIENCE: Duration = Duration::from_mins(2);
const MAX_OUTPUT: u64 = 256 << 10;

#[derive(PartialEq)]
pub struct Program {
    /// Messages show only the first: an argument may be a secret.
    words: Vec<String>,
    pub origin: String,
}

impl Program {
    /// The command is split as a shell would split it, and nothing in it is expanded.
    pub fn new(command: &str, profile: &str) -> Result<Self, String> {
        let origin = format!("the credential_process of {profile}");
        match shlex::split(command).filter(|words| !words.is_empty()) {
            Some(words) => Ok(Self { words, origin }),
            None => Err(format!("{origin} is no command: check its quotes")),
        }
    }

    /// `secrets` are kept out of the error.
    pub async fn run(&self, secrets: &[String]) -> Result<Lease, String> {
        let failed = |problem: String| format!("{}, {}, {problem}", self.origin, self.words[0]);
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let running = async {
            let mut child = command.spawn()?;
            let (printed, said) = tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
            std::io::Result::Ok((child.wait().await?, printed, said))
        };
        match tokio::time::timeout(PATIENCE, running).await {
            Err(_) => Err(failed(format!("gave no answer in {} s", PATIENCE.as_secs()))),
            Ok(Err(error)) => Err(failed(format!("cannot be run: {error}. Give its full path, without ~ or $"))),
            Ok(Ok((status, printed, _))) if status.success() => parse(&printed).map_err(failed),
            Ok(Ok((status, _, said))) => {
                let said = plain_words(&strike(secrets, said));
                Err(failed(format!("failed ({status}){said}. Run it yourself to see all that it says")))
            }
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The last line of a complaint, without the words that could be a secret that we have never seen.
fn plain_words(said: &str) -> String {
    let is_plain = |word: &str| {
        let word = word.trim_matches(|c: char| ".,:;!?'\"`()[]".contains(c));
        let is_prose = word.len() <= 14 && word.chars().skip(1).all(|c| c.is_ascii_lowercase() || "'-".contains(c));
        is_prose || word.len() <= 4 && word.chars().all(|c| c.is_ascii_alphanumeric())
    };
    let Some(line) = said.lines().rfind(|line| !line.trim().is_empty()) else { return String::new() };
    let words: Vec<&str> =
        line.split_whitespace().take(40).map(|word| if is_plain(word) { word } else { "…" }).collect();
    format!(", saying \"{}\"", words.join(" "))
}

/// The error never quotes the output.
fn parse(printed: &str) -> Result<Lease, String> {
    let answer: Value = serde_json::from_str(printed)
        .map_err(|_| "did not print JSON alone, as `aws configure export-credentials` does".to_owned())?;
    if answer["Version"] != 1 {
        return Err("did not print \"Version\": 1".to_owned());
    }
    let field = |name: &str| match &answer[name] {
        Value::Null => Ok(None),
        Value::String(text) if text.chars().all(|c| c.is_ascii_graphic()) => {
            Ok(Some(text.clone()).filter(|text| !text.is_empty()))
        }
        _ => Err(format!("printed a {name} that is not ASCII text without spaces")),
    };
    let needed = |name: &str| field(name)?.ok_or_else(|| format!("printed no {name}"));
    let key =
        Key::Aws { id: needed("AccessKeyId")?, secret: needed("SecretAccessKey")?, token: field("SessionToken")? };
    // Without a time that can be read, the key is renewed when it is refused.
    Ok(Lease { key, expires: answer["Expiration"].as_str().and_then(parse_time) })
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_answer_is_read_and_never_quoted() {
        let answer =
            |more: &str| format!(r#"{{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "hunter2"{more}}}"#);
        for time in ["1970-01-01T01:00:00Z", "1970-01-01T03:00:00.000+02:00", "1970-01-01 01:00:00"] {
            let lease = parse(&answer(&format!(r#", "Expiration": "{time}""#))).unwrap();
            assert_eq!(lease.expires, Some(SystemTime::UNIX_EPOCH + Duration::from_hours(1)), "{time}");
        }
        for (printed, cause) in [
            (answer(r#", "SessionToken": "hunter2\n""#), "SessionToken"),
            (answer("").replace('1', "2"), "Version"),
            (answer("").replace("AccessKeyId", "Id"), "no AccessKeyId"),
            ("secret=hunter2".to_owned(), "JSON"),
        ] {
            let problem = parse(&printed).err().unwrap();
            assert!(problem.contains(cause) && !problem.contains("hunter2"), "{problem}");
        }
        crate::testing::fuzz_text(&[&answer("")], |text| parse(text).is_ok());
    }

    #[test]
    fn a_complaint_keeps_only_its_prose() {
        let said = "trace\nError: the SSO session of key=abc (wJalrXUtnFEMI/K7MDENG) has expired.\n\n";
        assert_eq!(plain_words(said), ", saying \"Error: the SSO session of … … has expired.\"");
    }
}
