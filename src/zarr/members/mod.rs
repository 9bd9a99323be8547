//! An array that is not one grid of objects: it is made of *members*, each an array of one part of the source, with
//! its own chunks, codecs, byte order and packing.

mod joined;
mod member;
mod places;
mod read;

pub use joined::{Crop, Load, Members, Stretch};
pub use member::Member;
pub use places::{Places, Slot};
pub use read::{read_items, read_memory, read_strings, read_values};
