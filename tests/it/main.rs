//! Tests that drive the real executable, one module for each topic.
#![allow(dead_code, unused_imports)]

mod stores;
mod support;
