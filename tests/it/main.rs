//! Tests that drive the real executable, one module for each topic.

mod command;
mod crashes;
mod library;
mod refs;
mod refusals;
mod released;
mod resume;
mod stores;
mod submit;
mod support;
mod tasks;
mod verify;
