//! Why an attempt failed, and whether another is worth making.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::time::Duration;

use object_store::client::HttpError;

use super::answer::Answer;
use crate::error::Error;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The server answered with an error.
    #[error("{0}")]
    Answer(Answer),
    /// No connection was made, or it broke.
    #[error("{0}")]
    Connection(String),
    #[error("no data moved for {:.0?}", .0)]
    Stalled(Duration),
    /// The object is not what the read expects.
    #[error("{0}")]
    Object(String),
    /// A range was asked of an object that can only be read from its start.
    #[error("the store serves no ranges of it")]
    NoRanges,
    /// Something that no retry will change.
    #[error("{0}")]
    Final(String),
    /// The store's fence kept the request from being made.
    #[error("{0}")]
    Fenced(Error),
}

impl Failure {
    pub fn answer(&self) -> Option<&Answer> {
        if let Self::Answer(answer) = self { Some(answer) } else { None }
    }

    pub fn has_status(&self, status: u16) -> bool {
        self.answer().is_some_and(|answer| answer.status == status)
    }

    /// The object does not exist. A missing bucket is not that.
    pub fn is_absent(&self) -> bool {
        self.answer().is_some_and(|answer| answer.status == 404 && !answer.lacks_bucket())
    }

    /// The credentials are good, or there are none, and they do not allow this.
    pub fn is_denied(&self) -> bool {
        self.answer().is_some_and(|answer| {
            let codes = ["", "AccessDenied", "AuthorizationPermissionMismatch", "AuthorizationResourceTypeMismatch"];
            matches!(answer.status, 401 | 403) && codes.contains(&answer.code.as_str())
        })
    }

    /// The key has expired, is unknown or is wrong.
    pub fn blames_key(&self) -> bool {
        const CODES: [&str; 7] = [
            "ExpiredToken",
            "TokenRefreshRequired",
            "InvalidToken",
            "InvalidTokenId",
            "InvalidAccessKeyId",
            "SignatureDoesNotMatch",
            "AuthenticationFailed",
        ];
        let blames = |answer: &Answer| answer.status == 401 || CODES.contains(&answer.code.as_str());
        self.is_unexplained() || self.answer().is_some_and(blames)
    }

    /// The answer to a HEAD has no body, so its 400 may be a time-out as well as a token that has expired.
    pub fn is_unexplained(&self) -> bool {
        self.answer().is_some_and(|answer| answer.status == 400 && answer.code.is_empty())
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Answer(answer) if answer.is_full() => false,
            Self::Answer(Answer { status, code, .. }) => {
                let codes = ["RequestTimeout", "IncompleteBody", "OperationAborted", "SlowDown", "BadDigest"];
                matches!(status, 408 | 429 | 499 | 500 | 502..=504 | 509 | 520..) || codes.contains(&code.as_str())
            }
            Self::Connection(_) | Self::Stalled(_) => true,
            Self::Object(_) | Self::NoRanges | Self::Final(_) | Self::Fenced(_) => false,
        }
    }

    /// Whether fewer requests at once may help.
    pub fn is_overload(&self) -> bool {
        match self {
            Self::Answer(Answer { status, code, .. }) => {
                matches!(status, 408 | 429 | 503 | 504 | 509) || matches!(code.as_str(), "SlowDown" | "RequestTimeout")
            }
            _ => matches!(self, Self::Stalled(_)),
        }
    }
}

/// An error and the errors behind it.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => error.source(),
    })
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        if let Some(failure) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return failure.clone();
        }
        // The rest did not come from our own HTTP client.
        let text = error.to_string();
        let answer = |status, message| Self::Answer(Answer { status, message, ..Answer::default() });
        let broke = |cause: &(dyn StdError + 'static)| {
            use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, TimedOut};
            let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
            cause.is::<HttpError>()
                || matches!(kind, Some(BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset | TimedOut))
        };
        let says = |code: &str| text.contains(&format!("<Code>{code}</Code>"));
        match &error {
            _ if says("NoSuchBucket") || says("ContainerNotFound") => Self::Final(text),
            object_store::Error::NotFound { .. } => answer(404, String::new()),
            // S3 can report these inside a 200 answer.
            _ if says("InternalError") => answer(500, "InternalError".into()),
            _ if says("SlowDown") => answer(503, "SlowDown".into()),
            _ if causes(&error).any(broke) => Self::Connection(text),
            _ => Self::Final(text),
        }
    }
}
