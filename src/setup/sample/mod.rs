//! A little of the source's data, encoded as the target would have it: to choose compressors, and to foretell the job.

mod auto;
mod duration;
mod foretell;
mod screen;
mod sites;
mod take;
mod trial;

pub use auto::choose_compressors;
pub use foretell::foretell;
