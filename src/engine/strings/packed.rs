//! The tiles of a block of strings. Small ones share buffers, because a buffer takes whole pages.

use crate::budget::Buffer;

pub enum Loaded {
    Small(Vec<u8>),
    Large(Buffer),
}

#[derive(Default)]
pub struct Packed {
    buffers: Vec<Buffer>,
    /// For each tile, its buffer and its offset there.
    places: Vec<(usize, usize)>,
    /// The buffer that takes the next small tile, and how much of it is used.
    open: Option<(usize, usize)>,
}

impl Packed {
    pub fn has_room_for(&self, tile: &[u8]) -> bool {
        self.open.is_some_and(|(buffer, used)| used + tile.len() <= self.buffers[buffer].len())
    }

    pub fn open(&mut self, buffer: Buffer) {
        self.open = Some((self.buffers.len(), 0));
        self.buffers.push(buffer);
    }

    /// A small tile must have room.
    pub fn push(&mut self, tile: Loaded) {
        match (tile, &mut self.open) {
            (Loaded::Large(buffer), _) => {
                self.places.push((self.buffers.len(), 0));
                self.buffers.push(buffer);
            }
            (Loaded::Small(bytes), Some((buffer, used))) => {
                self.buffers[*buffer][*used..][..bytes.len()].copy_from_slice(&bytes);
                self.places.push((*buffer, *used));
                *used += bytes.len();
            }
            (Loaded::Small(_), None) => unreachable!("a buffer is opened first"),
        }
    }

    /// The tile, and whatever follows it.
    pub fn get(&self, number: u64) -> &[u8] {
        let (buffer, offset) = self.places[number as usize];
        &self.buffers[buffer][offset..]
    }
}
