//! Whether an S3 bucket is named in the path of a URL, or in its host.

use percent_encoding::utf8_percent_encode;
use url::{Host, Url};

use super::secrets::RESERVED;
use super::variables::{Layer, Variables};
use crate::store::access::Access;

const STYLE: &[&str] = &["AWS_S3_ADDRESSING_STYLE", "ADDRESSING_STYLE", "S3.ADDRESSING_STYLE"];
/// object_store's switch. By its convention the endpoint names the bucket already.
const SWITCH: &[&str] = &["AWS_VIRTUAL_HOSTED_STYLE_REQUEST"];

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Path,
    Virtual,
    /// Virtual, unless the endpoint's host starts with the bucket.
    VirtualOnce,
}

/// Where a bucket's keys start.
pub struct Address {
    pub url: String,
    pub is_virtual: bool,
}

/// The bucket's name in a path. Ceph checks the signature of `tenant:bucket` over the escaped colon.
pub fn escaped(bucket: &str) -> String {
    utf8_percent_encode(bucket, RESERVED).to_string()
}

pub fn address(
    endpoint: &str,
    bucket: &str,
    access: &Access,
    variables: &Variables,
    profile: &Layer,
) -> Result<Address, String> {
    let in_path = Address { url: format!("{endpoint}/{}", escaped(bucket)), is_virtual: false };
    let style = match access.virtual_hosted {
        Some(true) => Style::Virtual,
        Some(false) => Style::Path,
        None => {
            let mut styles = variables.layers().into_iter().chain([profile]).filter_map(style_in);
            styles.next().transpose()?.unwrap_or(Style::Path)
        }
    };
    if style == Style::Path {
        return Ok(in_path);
    }
    let (scheme, rest) = endpoint.split_once("://").unwrap_or(("https", endpoint));
    let has_name = Url::parse(endpoint).is_ok_and(|url| matches!(url.host(), Some(Host::Domain(_))));
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    let obstacle = match () {
        () if !has_name => Some("the endpoint is an IP address"),
        () if !bucket.split('.').all(is_label) => Some("the bucket's name cannot be part of a host's"),
        () => None,
    };
    // A certificate for `*.host` does not cover a name with a dot.
    let fails_tls = scheme == "https" && bucket.contains('.');
    match (obstacle, access.virtual_hosted) {
        (Some(obstacle), Some(_)) => Err(format!("{obstacle}, so it needs --addressing-style path")),
        _ if style == Style::VirtualOnce && has_name && rest.starts_with(&format!("{bucket}.")) => {
            Ok(Address { url: endpoint.to_owned(), is_virtual: true })
        }
        // A setting serves many buckets, and the AWS tools pass over it for these too.
        (_, None) if obstacle.is_some() || fails_tls => Ok(in_path),
        _ => Ok(Address { url: format!("{scheme}://{bucket}.{rest}"), is_virtual: true }),
    }
}

fn style_in(layer: &Layer) -> Option<Result<Style, String>> {
    let wrong = |name: &str, choices: &str| Err(format!("{name} from {} must be {choices}", layer.origin));
    if let Some(style) = layer.get(STYLE) {
        return Some(match style.to_ascii_lowercase().as_str() {
            "virtual" => Ok(Style::Virtual),
            "path" | "auto" => Ok(Style::Path),
            _ => wrong("the addressing style", "virtual, path or auto"),
        });
    }
    Some(match layer.get(SWITCH)?.to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" | "y" => Ok(Style::VirtualOnce),
        "false" | "0" | "off" | "no" | "n" => Ok(Style::Path),
        _ => wrong(SWITCH[0], "true or false"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_goes_where_the_settings_say_and_where_it_can() {
        let url = |endpoint, bucket, option: Option<bool>, file| {
            let access = option.into_iter().fold(Access::default(), Access::virtual_hosted);
            address(endpoint, bucket, &access, &Variables::of(file, ""), &Layer::default()).map(|found| found.url)
        };
        let (style, switch) = ("addressing_style=Virtual", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST=TRUE");
        for (endpoint, bucket, option, file, expected) in [
            ("https://h:8", "b", None, "", "https://h:8/b"),
            ("https://h:8/x", "b", Some(true), "", "https://b.h:8/x"),
            ("https://h", "b", Some(false), style, "https://h/b"),
            ("https://b.h", "b", None, style, "https://b.b.h"),
            ("https://b.h", "b", None, switch, "https://b.h"),
            ("https://h", "b", None, switch, "https://b.h"),
            ("https://h", "a.b", None, style, "https://h/a.b"),
            ("http://h", "a.b", None, style, "http://a.b.h"),
            ("https://h", "t:b", None, style, "https://h/t%3Ab"),
            ("http://127.0.0.1:9", "b", None, switch, "http://127.0.0.1:9/b"),
        ] {
            assert_eq!(url(endpoint, bucket, option, file).unwrap(), expected);
        }
        assert!(url("https://h", "t:b", Some(true), "").unwrap_err().contains("--addressing-style path"));
        assert!(url("https://h", "b", None, "addressing_style=vhost").unwrap_err().contains("virtual, path or auto"));
    }
}
