//! The calling program's own zarrs storage.

use std::fmt;
use std::sync::Arc;

use zarrs::storage::{ReadableListableStorage, WritableStorage};

#[derive(Clone)]
pub struct ZarrsStorage {
    pub readable: ReadableListableStorage,
    pub writable: Option<WritableStorage>,
}

impl ZarrsStorage {
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.readable, &other.readable)
    }
}

impl fmt::Debug for ZarrsStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ZarrsStorage")
    }
}
