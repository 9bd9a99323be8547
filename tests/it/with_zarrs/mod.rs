//! zarrs as the reader of what is written, as the source of codecs and types, and as the caller's storage.

mod arrays;
mod plugins;
mod reading;
mod registry;
mod storage;
