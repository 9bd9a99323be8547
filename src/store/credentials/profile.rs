//! Profiles in the files that the AWS tools share.

use std::path::Path;

use ini::{Ini, ParseOption};

/// The settings of one profile by upper-case name, or `None` if the file lacks it.
pub fn read(path: &Path, name: &str) -> Result<Option<Vec<(String, String)>>, String> {
    let text = crate::settings_file::read_file("AWS profile file", path).map_err(|error| error.to_string())?;
    section(&text, name).map_err(|line| format!("{} is malformed near line {line}", path.display()))
}

/// The error is a line number: the parser's own message could quote a secret.
fn section(text: &str, name: &str) -> Result<Option<Vec<(String, String)>>, usize> {
    // Without their indentation, the settings under `s3 =` are the profile's own, and comments among them are comments.
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let options = ParseOption { enabled_escape: false, enabled_quote: false, ..ParseOption::default() };
    let file = Ini::load_from_str_opt(&text, options).map_err(|error| error.line)?;
    let is_wanted = |title: &str| title.strip_prefix("profile ").unwrap_or(title).trim() == name;
    let mut sections = file.iter().filter(|(title, _)| title.is_some_and(is_wanted)).peekable();
    let exists = sections.peek().is_some();
    let values = sections.flat_map(|(_, values)| values.iter());
    let setting = |(name, value): (&str, &str)| {
        let name = name.to_ascii_uppercase();
        // A command's quotes are its own.
        let value = if name == "CREDENTIAL_PROCESS" { value } else { crate::text::unquote(value) };
        (name, value.to_owned())
    };
    Ok(exists.then(|| values.map(setting).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_found_under_either_title() {
        let text = "[default]\nregion=a\n[profile osn]\nregion = b\n";
        assert_eq!(section(text, "osn"), Ok(Some(vec![("REGION".into(), "b".into())])));
        assert_eq!(section(text, "other"), Ok(None));
        crate::testing::fuzz_text(&[text], |text| section(text, "osn").is_ok());
    }

    #[test]
    fn nested_settings_count_and_a_command_keeps_its_quotes() {
        let text =
            "[default]\r\ns3 =\r\n  # mine\r\n\taddressing_style = 'path'\r\ncredential_process = \"/a b\" \"c\"";
        let values = section(text, "default").unwrap().unwrap();
        assert_eq!(values.iter().map(|(_, value)| value).collect::<Vec<_>>(), ["", "path", "\"/a b\" \"c\""]);
    }
}
