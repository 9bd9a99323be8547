//! Copies between boxes of bytes. Knows item sizes, never data types.

mod fill;
mod items;
mod layout;
mod part;
mod rows;
pub mod shuffle;
mod strided;
mod transpose;

pub use fill::{fill, is_filled};
pub use layout::{Layout, copy};
pub use part::Part;
