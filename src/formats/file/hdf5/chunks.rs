//! The index of a chunked dataset, of any of the six kinds, as a table of slots.

use hdf5_reader::btree_v1::BTreeV1Key;
use hdf5_reader::chunk_index::{ChunkEntry, collect_v2_chunk_entries_storage};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::layout::ChunkIndexing;

use super::file::File;
use crate::formats::file::fault::{Fault, Result, damaged};
use crate::grid::{Region, product, ravel};
use crate::text::tuple;
use crate::zarr::Encoding;
use crate::zarr::members::Slot;

pub struct Index<'a> {
    pub file: File<'a>,
    pub address: u64,
    /// `None` is the v1 B-tree.
    pub kind: Option<ChunkIndexing>,
    /// The dataset's own shape, and the one that it may grow to.
    pub extent: Vec<u64>,
    pub largest_extent: Vec<u64>,
    /// Whether chunks that reach past the extent are stored without the filters.
    pub has_plain_edges: bool,
}

impl Index<'_> {
    /// By ascending position in the grid of `encoding`.
    pub fn slots(&self, encoding: &Encoding) -> Result<Vec<Slot>> {
        let (mut slots, grid) = (Vec::new(), encoding.objects());
        if self.file.has(self.address) && !self.extent.contains(&0) {
            self.visit(encoding, |offsets, address, len, skipped| {
                let Some(slot) = self.slot(encoding, &grid, offsets, (address, len, skipped))? else { return Ok(()) };
                // Once here, and once in the table that is made of them.
                self.file.input.keep(2 * size_of::<Slot>() as u64).map(|()| slots.push(slot))
            })?;
        }
        slots.sort_unstable_by_key(|slot| slot.position);
        if slots.windows(2).any(|pair| pair[0].position == pair[1].position) {
            return Err(damaged("its index has a chunk twice"));
        }
        Ok(slots)
    }

    /// `None` for a chunk outside the extent.
    fn slot(
        &self,
        encoding: &Encoding,
        grid: &[u64],
        offsets: &[u64],
        stored: (u64, u64, u32),
    ) -> Result<Option<Slot>> {
        let (address, len, skipped) = stored;
        let axes =
            || offsets.iter().zip(&encoding.chunks).zip(&self.extent).map(|((&at, &chunk), &end)| (at, chunk, end));
        if offsets.len() < self.extent.len() || axes().any(|(at, chunk, _)| at % chunk != 0) {
            return Err(damaged(format!("its index has a chunk at {}, off its grid", tuple(offsets))));
        }
        if axes().any(|(at, _, end)| at >= end) {
            return Ok(None);
        }
        let is_plain = self.has_plain_edges && axes().any(|(at, chunk, end)| at + chunk > end);
        // The newer indexes give no length where there are no filters.
        let len = if len == 0 { chunk_bytes(encoding) } else { len };
        let too_large = |_| Fault::Unsupported("it has a chunk of over 4 GiB: rewrite it with h5repack".to_owned());
        Ok(Some(Slot {
            position: ravel(&axes().map(|(at, chunk, _)| at / chunk).collect::<Vec<_>>(), grid),
            start: self.file.place(address, len)?,
            len: len.try_into().map_err(too_large)?,
            skipped: if is_plain { u32::MAX } else { skipped },
        }))
    }

    /// Visits where each chunk starts in the dataset, its address, its length, and the filters that it skipped.
    fn visit(&self, encoding: &Encoding, mut visit: impl FnMut(&[u64], u64, u64, u32) -> Result<()>) -> Result<()> {
        let Self { file, address, ref extent, ref largest_extent, .. } = *self;
        let File { offset_size, length_size, .. } = file;
        let (rank, chunks) = (extent.len() as u32, Vec::from_iter(encoding.chunks.iter().map(|&len| len as u32)));
        // The arrays are laid out for the largest extent.
        let entries = match self.kind {
            None => {
                return file.visit_tree(address, Some(rank), |key, address| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        visit(offsets, address, (*chunk_size).into(), *filter_mask)
                    }
                    BTreeV1Key::Group { .. } => Ok(()),
                });
            }
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                return visit(&vec![0; extent.len()], address, filtered_size, filters);
            }
            Some(ChunkIndexing::Implicit) => {
                let (all, len) = (Region::whole(largest_extent).split_counts(&encoding.chunks), chunk_bytes(encoding));
                file.place(address, product(&all).saturating_mul(len))?;
                return Region::whole(extent).cells_touched(&encoding.chunks).indices().try_for_each(|index| {
                    visit(&Region::cell(&index, &encoding.chunks).start(), address + ravel(&index, &all) * len, len, 0)
                });
            }
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                &file,
                address,
                offset_size,
                length_size,
                largest_extent,
                &chunks,
                None,
            ),
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                let largest = Some(&largest_extent[..]);
                collect_extensible_array_chunk_entries_storage(
                    &file,
                    address,
                    offset_size,
                    length_size,
                    extent,
                    largest,
                    &chunks,
                    None,
                )
            }
            Some(ChunkIndexing::BTreeV2) => {
                collect_v2_chunk_entries_storage(&file, address, offset_size, length_size, rank, &chunks, None)
            }
        };
        let each = |ChunkEntry { address, size, filter_mask, offsets }| visit(&offsets, address, size, filter_mask);
        entries?.into_iter().try_for_each(each)
    }
}

fn chunk_bytes(encoding: &Encoding) -> u64 {
    product(&encoding.chunks).saturating_mul(encoding.fill.len() as u64)
}
