//! Profiles in the files that the AWS tools share.

use std::path::PathBuf;

use ini::{Ini, ParseOption};

use super::variables::{Layer, Variables};

/// The settings of one profile, or `None` if neither file has it.
pub fn load(name: &str, variables: &Variables) -> Result<Option<Layer>, String> {
    let mut profile = None;
    // The credentials file comes last, and so wins.
    for (variable, default) in [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
    {
        let path = variables.get(&[variable]).map(PathBuf::from).or_else(|| variables.in_home(default));
        let Some(path) = path.filter(|path| path.exists()) else { continue };
        let text = crate::settings_file::read_file("AWS profile file", &path).map_err(|error| error.to_string())?;
        let found = section(&text, name).map_err(|line| format!("{} is malformed near line {line}", path.display()))?;
        if let Some(values) = found {
            let layer: &mut Layer = profile.get_or_insert_default();
            layer.origin = format!("the profile '{name}' in {}", path.display());
            layer.values.extend(values);
        }
    }
    Ok(profile)
}

/// The error is a line number: the parser's own message could quote a secret.
fn section(text: &str, name: &str) -> Result<Option<Vec<(String, String)>>, usize> {
    let options = ParseOption { enabled_escape: false, ..ParseOption::default() };
    let file = Ini::load_from_str_opt(text, options).map_err(|error| error.line)?;
    let is_wanted = |title: &str| title.strip_prefix("profile ").unwrap_or(title).trim() == name;
    let mut sections = file.iter().filter(|(title, _)| title.is_some_and(is_wanted)).peekable();
    let exists = sections.peek().is_some();
    let values = sections.flat_map(|(_, values)| values.iter());
    Ok(exists.then(|| values.map(|(name, value)| (name.to_ascii_uppercase(), value.to_owned())).collect()))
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
}
