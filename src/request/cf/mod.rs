//! What the stored values of a coordinate mean, by the CF conventions and NumPy's types.

mod calendar;
mod coordinate;
mod date;
mod time;

pub use coordinate::{Coordinate, Label};
pub use time::TimeScale;
