//! `--update` and `--append`.

mod command;
mod histories;
mod model;
mod sweeps;
mod world;
