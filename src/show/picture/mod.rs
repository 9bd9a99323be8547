//! A plan's picture: the source, intermediate and target layouts side by side, with the job's costs.

mod draw;
mod solid;
mod svg;
