//! What happens to a decoded source chunk's items before they go into a block. Nothing else changes a value.
//!
//! A member's [`Conversion`] gives them the type of their array, and is where `--unpack` applies. The job's
//! [`Rounding`] follows, for the selected items only.

mod floats;
mod member;
mod rounding;

pub use member::{Conversion, Unpacking};
pub use rounding::{Misfit, Rounding, mantissa_bits};
