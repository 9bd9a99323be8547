//! From a store's answer to its likely cause.

use super::answer::Answer;
use super::failure::Failure;
use crate::store::credentials::Identity;

impl Identity {
    pub fn describe(&self) -> String {
        let in_host = self.bucket_url.as_ref().filter(|url| !url.starts_with(&format!("{}/", self.endpoint)));
        let server = in_host.unwrap_or(&self.endpoint);
        match &self.origin {
            _ if self.endpoint.is_empty() => "the caller's object store".into(),
            Some(origin) => format!("{server}, with the key from {origin}"),
            None => format!("{server}, without credentials"),
        }
    }

    /// The likely cause, the store's own words, which store it is and where its key came from.
    pub fn explain(&self, role: &str, failure: &Failure, writing: bool) -> String {
        let what = match failure.answer().and_then(|answer| self.cause(answer, writing)) {
            Some(cause) => format!("{cause} ({failure})"),
            None => failure.to_string(),
        };
        let renewal = self.keys.as_ref().filter(|_| failure.blames_key()).map(|keys| match keys.problem() {
            Some(problem) => format!(", and {problem}"),
            None if !keys.can_change() && failure.answer().is_some_and(Answer::is_expiry) => {
                ". A key in an --env-file or a profile can be renewed while a job runs".to_owned()
            }
            None => String::new(),
        });
        self.scrub(format!("{what}{}. The {role} is at {}", renewal.unwrap_or_default(), self.describe()))
    }

    fn cause(&self, answer: &Answer, writing: bool) -> Option<String> {
        let elsewhere = answer.region.as_ref().filter(|&region| Some(region) != self.region.as_ref());
        let cause = match (answer.status, answer.code.as_str()) {
            _ if answer.lacks_bucket() => "there is no such bucket: check its name and the endpoint, or create it",
            _ if answer.is_full() => "the store or its quota is full: free some space or objects, and run it again",
            (_, "SignatureDoesNotMatch") if !self.secrets().iter().all(|secret| secret.is_ascii()) => {
                "the secret key is wrong: it holds a character outside ASCII, perhaps an invisible one. Type it again"
            }
            (_, "SignatureDoesNotMatch") => "the secret key is wrong: it does not match the access key id",
            (_, "InvalidAccessKeyId") if self.own_endpoint => "the access key id is unknown to this store",
            (_, "InvalidAccessKeyId") => "the access key id is unknown to AWS: for another store, give its --endpoint",
            _ if answer.is_expiry() => "the session token has expired: get new credentials",
            (_, "InvalidToken" | "InvalidTokenId") => "the session token is wrong or has expired: get new credentials",
            (_, "RequestTimeTooSkewed") => "this machine's clock is too far from the store's: set the time",
            (_, "AuthenticationFailed" | "InvalidAuthenticationInfo" | "AuthorizationFailure") => {
                "the secret key or token is wrong or has expired, or this machine's clock is off"
            }
            (
                _,
                "PathStyleRequestNotAllowed"
                | "VirtualHostDomainRequired"
                | "SecondLevelDomainForbidden"
                | "PathStyleDomainForbidden",
            ) => "this store wants the bucket's name in the host: use --addressing-style virtual",
            (301, _) | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException" | "InvalidRegion") => {
                return Some(match elsewhere {
                    Some(region) => format!("the bucket is in another region: use --region {region}"),
                    None => "the region or the endpoint is wrong for this bucket: set --region".into(),
                });
            }
            (300..=399, _) => "the store redirects elsewhere: check the endpoint and the region",
            (401 | 403, _) => match (self.origin.is_some(), writing) {
                (true, true) => "this key has no write permission here",
                (true, false) => "this key has no permission to read here",
                (false, true) => "there is no write permission without credentials",
                (false, false) => "it is not public, or it does not exist and the store will not say so",
            },
            (404, "") => "the server does not know this bucket or path: check the endpoint, and --addressing-style",
            (_, "EntityTooLarge") => "the object is larger than the store accepts: choose smaller chunks",
            _ => return None,
        };
        Some(cause.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_cause_the_store_and_the_source_of_the_key() {
        let (origin, other_secrets) = (Some("the environment".into()), vec!["hunter2hunter2".into()]);
        let identity = Identity { endpoint: "https://ceph".into(), origin, other_secrets, ..Identity::default() };
        for (status, code, cause) in [
            (403, "SignatureDoesNotMatch", "secret"),
            (403, "InvalidAccessKeyId", "unknown"),
            (400, "ExpiredToken", "expired"),
            (403, "RequestTimeTooSkewed", "clock"),
            (301, "PermanentRedirect", "--region eu-west-2"),
            (400, "PathStyleRequestNotAllowed", "--addressing-style virtual"),
            (404, "NoSuchBucket", "no such bucket"),
            (403, "AccessDenied", "no write permission"),
            (403, "QuotaExceeded", "quota"),
        ] {
            let (message, region) = ("you sent hunter2hunter2".into(), Some("eu-west-2".into()));
            let failure = Failure::Answer(Answer { status, code: code.into(), message, region, retry_after: None });
            let text = identity.explain("target", &failure, true);
            assert!(text.contains(cause) && !text.contains("hunter2") && !failure.is_transient(), "{text}");
            assert!(text.ends_with("The target is at https://ceph, with the key from the environment"), "{text}");
        }
    }
}
