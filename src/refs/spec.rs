//! What the caller said of the references.

use std::time::Duration;

use crate::events::Cancel;
use crate::request::Joining;
use crate::store::Location;

#[derive(Debug, Clone)]
pub struct ReferencesSpec {
    pub parts: Vec<Location>,
    pub joining: Joining,
    pub vars: Vec<String>,
    pub drop: Vec<String>,
    pub output: Location,
    pub catalog: Option<Location>,
    pub catalog_name: Option<String>,
    pub catalog_anon: bool,
    pub retry_for: Option<Duration>,
    pub cancel: Cancel,
}
