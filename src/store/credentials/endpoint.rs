//! Server addresses, as people type them.

use url::Url;

use crate::error::Result;
use crate::store::location_text::redact;

/// An endpoint as a URL without a `/` at its end. A bare host name means HTTPS.
pub fn endpoint_url(text: &str) -> Result<String, String> {
    let text = if text.contains("://") { text.trim().to_owned() } else { format!("https://{}", text.trim()) };
    let invalid = |problem: &str| format!("the endpoint {} {problem}", redact(&text));
    if text.contains(['@', '?', '#']) {
        return Err(invalid("must not hold credentials or a query; put keys in a file and name it with --env-file"));
    }
    match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok() => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err(invalid("is not an http(s) URL, such as https://ceph.example")),
    }
}

/// Whether `text` can be part of a host name.
pub fn is_label(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_completed_and_never_hold_a_secret() {
        assert_eq!(endpoint_url(" ceph.example:8443/ ").unwrap(), "https://ceph.example:8443");
        for bad in ["https://me:hunter2@h", "me:hunter2@h", "http://h/?sig=hunter2", "s3://bucket", "http://"] {
            assert!(!endpoint_url(bad).unwrap_err().contains("hunter2"));
        }
        crate::testing::fuzz_text(&["http://127.0.0.1:9000", "host"], |text| endpoint_url(text).is_ok());
    }
}
