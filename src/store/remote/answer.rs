//! What a server says when it refuses.

use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use http::HeaderMap;

#[derive(Debug, Clone, Default)]
pub struct Answer {
    pub status: u16,
    /// The store's name for the error, such as `NoSuchKey`.
    pub code: String,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The region that the bucket is said to be in.
    pub region: Option<String>,
}

impl Answer {
    pub fn parse(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
        let code = element("Code").or_else(|| header("x-ms-error-code")).or_else(|| header("x-minio-error-code"));
        let retry_after = header("retry-after").and_then(|text| match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
        });
        let region = header("x-amz-bucket-region").or_else(|| element("Region")).filter(|region| !region.is_empty());
        let message = printable(element("Message").unwrap_or_default());
        Self { status, code: printable(code.unwrap_or_default()), message, retry_after, region: region.map(printable) }
    }

    pub fn lacks_bucket(&self) -> bool {
        matches!(self.code.as_str(), "NoSuchBucket" | "ContainerNotFound" | "InvalidBucketName")
    }

    pub fn is_expiry(&self) -> bool {
        matches!(self.code.as_str(), "ExpiredToken" | "TokenRefreshRequired")
    }

    pub fn is_full(&self) -> bool {
        // As a 429, a quota is one of requests, and passes.
        self.status == 507 || (self.status != 429 && self.code.contains("Quota")) || self.code.contains("StorageFull")
    }
}

/// The start of a server's text, fit for a terminal.
fn printable(text: &str) -> String {
    let line: String = text.chars().take_while(|c| !c.is_control()).take(300).collect();
    [("&#39;", "'"), ("&apos;", "'"), ("&#34;", "\""), ("&quot;", "\"")]
        .iter()
        .fold(line, |line, (entity, character)| line.replace(entity, character))
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = http::StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        write!(f, "{} {}", self.status, if self.code.is_empty() { reason.unwrap_or("") } else { &self.code })?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message.trim_end_matches('.')) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_document_and_its_headers_are_read() {
        let body = "<Error><Code>SlowDown</Code><Message>Don&#39;t.\nRequestId:1</Message><Region>eu</Region></Error>";
        let after = |text: &str| HeaderMap::from_iter(text.parse().ok().map(|v| (http::header::RETRY_AFTER, v)));
        let answer = Answer::parse(503, &after("2"), body);
        assert_eq!(answer.to_string(), "503 SlowDown: Don't");
        assert_eq!((answer.retry_after, answer.region.as_deref()), (Some(Duration::from_secs(2)), Some("eu")));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(1));
        assert!(Answer::parse(429, &after(&date), "").retry_after > Some(Duration::from_mins(50)));
        crate::testing::fuzz_text(&[body], |text| !Answer::parse(500, &HeaderMap::new(), text).code.is_empty());
        crate::testing::fuzz_text(&["1.5", &date], |text| Answer::parse(500, &after(text), "").retry_after.is_some());
    }
}
