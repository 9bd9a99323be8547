//! The store behind a name that leads outside its parent: it answers everything with one error.

use async_trait::async_trait;

use super::backend::{Backend, Visit, VisitOrigin};
use super::entry::{Children, Entry};
use super::span::{Sink, Span};
use crate::error::{Error, Result};
use crate::key;

pub struct Refusing(pub Error);

#[async_trait]
impl Backend for Refusing {
    fn url(&self, path: &str) -> String {
        key::join("a name that leads outside the store", path)
    }

    fn describe(&self) -> String {
        String::new()
    }

    fn is_remote(&self) -> bool {
        false
    }

    async fn fetch(&self, _spans: Vec<Span>, _sink: &Sink) -> Result<Vec<Option<u64>>> {
        Err(self.0.clone())
    }

    async fn head(&self, _path: &str) -> Result<Option<Entry>> {
        Err(self.0.clone())
    }

    async fn list(&self, _folder: &str, _visit: Visit<'_>) -> Result<bool> {
        Err(self.0.clone())
    }

    async fn children(&self, _folder: &str) -> Result<Option<Children>> {
        Err(self.0.clone())
    }

    async fn origins(&self, _visit: VisitOrigin<'_>) -> Result<()> {
        Err(self.0.clone())
    }
}
