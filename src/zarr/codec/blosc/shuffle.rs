//! The reordering of a block's bytes or bits that comes before compression.

use std::ffi::c_int;
use std::str::FromStr;

use crate::block::shuffle::{shuffle, unshuffle};

type BitKernel = unsafe extern "C" fn(usize, usize, *const u8, *mut u8, *mut u8) -> c_int;

unsafe extern "C" {
    fn blosc_internal_bitshuffle(item: usize, len: usize, from: *const u8, to: *mut u8, spare: *mut u8) -> c_int;
    fn blosc_internal_bitunshuffle(item: usize, len: usize, from: *const u8, to: *mut u8, spare: *mut u8) -> c_int;
}

/// The numbers are those of Zarr v2.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shuffle {
    /// Bits for items of one byte, and bytes for wider ones.
    Auto = -1,
    None = 0,
    Bytes = 1,
    Bits = 2,
}

impl Shuffle {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::None => "noshuffle",
            Self::Bytes => "shuffle",
            Self::Bits => "bitshuffle",
        }
    }

    pub(super) fn for_items(self, item_size: usize) -> Self {
        match self {
            Self::Auto if item_size == 1 => Self::Bits,
            Self::Auto => Self::Bytes,
            chosen => chosen,
        }
    }

    /// What happens to a block of `len` bytes: Blosc shuffles bits only when the items come in eights.
    pub(super) fn for_block(self, item_size: usize, len: usize) -> Self {
        match self.for_items(item_size) {
            Self::Bytes if item_size > 1 => Self::Bytes,
            Self::Bits if len >= item_size && (len / item_size).is_multiple_of(8) => Self::Bits,
            _ => Self::None,
        }
    }

    /// The room that [`Shuffle::apply`] needs for a block of `len` bytes.
    pub(super) fn room(self, len: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Auto | Self::Bytes => len,
            Self::Bits => 2 * len,
        }
    }

    /// The shuffled block. `self` comes from [`Shuffle::for_block`].
    pub(super) fn apply<'a>(self, item_size: usize, block: &'a [u8], room: &'a mut [u8]) -> &'a [u8] {
        if self == Self::None {
            return block;
        }
        let (shuffled, spare) = room.split_at_mut(block.len());
        match self {
            Self::Bits => move_bits(blosc_internal_bitshuffle, item_size, block, shuffled, spare),
            _ => shuffle(block, shuffled, item_size),
        }
        shuffled
    }

    /// Restores `block` from the start of `room`. `self` comes from [`Shuffle::for_block`], and is not `None`.
    pub(super) fn undo(self, item_size: usize, room: &mut [u8], block: &mut [u8]) {
        let (shuffled, spare) = room.split_at_mut(block.len());
        match self {
            Self::Bits => move_bits(blosc_internal_bitunshuffle, item_size, shuffled, block, spare),
            _ => unshuffle(shuffled, block, item_size),
        }
    }
}

fn move_bits(kernel: BitKernel, item_size: usize, from: &[u8], to: &mut [u8], spare: &mut [u8]) {
    assert!(item_size > 0 && from.len() <= i32::MAX as usize && to.len() >= from.len() && spare.len() >= from.len());
    // SAFETY: both kernels read `from.len()` bytes of `from`, and write as many of `to` and `spare`, at any alignment.
    // Their one error, a count of items that is no multiple of eight, is caught inside and becomes a plain copy.
    unsafe { kernel(item_size, from.len(), from.as_ptr(), to.as_mut_ptr(), spare.as_mut_ptr()) };
}

impl FromStr for Shuffle {
    type Err = String;

    /// Takes the words of Zarr v3 and of GDAL, and the numbers of Zarr v2.
    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "auto" | "-1" => Ok(Self::Auto),
            "noshuffle" | "none" | "false" | "0" => Ok(Self::None),
            "shuffle" | "byte" | "true" | "1" => Ok(Self::Bytes),
            "bitshuffle" | "bit" | "2" => Ok(Self::Bits),
            _ => Err(format!("Blosc has no shuffle '{name}': it has noshuffle, shuffle and bitshuffle")),
        }
    }
}
