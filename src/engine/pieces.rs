//! Pieces on their way into spill files, and back.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::array::ArrayRun;
use super::packer::Packer;
use super::scope::Pending;
use super::shared::{Shared, Slot};
use super::tile::{Tile, Tiles};
use crate::block::{self, Layout};
use crate::budget::{Buffer, Pool, Reservation, footprint};
use crate::error::{Error, Result};
use crate::events::Meter;
use crate::grid::{Region, product};
use crate::plan::{Route, SharedGrid, SpillGrid};
use crate::spill::{self, Compression, Footer, Piece, PieceCodec};
use crate::store::{Part, Read, Store};

/// Shorter runs than this are quicker to cut out of long rows later.
const SMALLEST_CELL: u64 = 256;

/// How a piece's items are stored: target chunk by target chunk, where it holds whole ones, so that
/// gathering copies long runs. Part of the spill format.
fn piece_layout(array: &ArrayRun, piece: &Region) -> (Layout, Vec<u64>) {
    let cell = Some(array.target_cell(piece)).filter(|cell| product(cell) * array.spec().item >= SMALLEST_CELL);
    let cell = cell.unwrap_or_else(|| piece.shape());
    (Layout::cells(piece, &cell, &array.transfer.target.order, array.item()), cell)
}

/// A file that a read block goes to.
pub struct SpillFile {
    number: u64,
    /// In their order, and how many they are.
    pieces: Box<dyn Iterator<Item = Region> + Send>,
    count: u64,
    store: Store,
    compression: Compression,
    in_parts: bool,
}

/// A piece with its checksum, unless it is all fill or not wanted.
type Cutting = Option<(Pending<Option<(u32, Bytes)>>, Slot)>;

impl SpillFile {
    pub fn local(grid: &SpillGrid, number: u64, store: &Store, compression: Compression) -> Self {
        let pieces = grid.pieces.part(&grid.pieces_of(number));
        let (count, pieces) = (pieces.len(), Box::new(pieces.into_tiles()));
        Self { number, pieces, count, store: store.clone(), compression, in_parts: false }
    }

    pub fn shared(grid: &Arc<SharedGrid>, number: u64, block: Region, store: &Store) -> Self {
        let (count, pieces) = (grid.piece_count(&block), Box::new(grid.clone().pieces(block)));
        let in_parts = store.needs_equal_parts() || grid.is_written_in_parts();
        Self { number, pieces, count, store: store.clone(), compression: Compression::Lz4, in_parts }
    }

    /// Starts each of its pieces on its way from the tiles of its block.
    pub async fn write(
        self,
        shared: &Arc<Shared>,
        array: &Arc<ArrayRun>,
        tiles: &mut Tiles,
        stored: oneshot::Sender<()>,
    ) -> Result<()> {
        let Self { number, pieces: regions, count, store, compression, in_parts } = self;
        let codec = Arc::new(PieceCodec::new(array.item()));
        let open = shared.open_objects.take(in_parts.into()).await?;
        let (key, part_len) = (spill::key(array.number, number), in_parts.then_some(array.step.spill_part));
        let packer = Packer::new(shared, &store, key, part_len, |meter| &meter.scratch);
        let (pieces, cut) = mpsc::unbounded_channel();
        let file = pack(packer, count, cut, shared.meter.clone());
        shared.scope.spawn(async move {
            file.await?;
            drop(open);
            Ok(stored.send(()).ok())
        });

        for region in regions {
            let sources = tiles.take(&region);
            if sources.is_empty() || !array.wants(&region) || !array.has_fresh(&region) {
                pieces.send(None).ok();
                continue;
            }
            let (layout, cell) = piece_layout(array, &region);
            let slot = shared.writes.take(1).await?;
            let encoded_len = codec.room(layout.len());
            let mut room = shared.output.reserve(&[layout.len(), encoded_len]).await?;
            let (workers, array, codec) = (shared.workers.clone(), array.clone(), codec.clone());
            let cut = move || {
                let (mut items, fill) = (room.take(layout.len())?, &array.transfer.target.fill);
                sources.gather(&mut items, &layout, &cell, fill);
                array.count_moved(&region);
                if array.sparse && block::is_filled(&items, fill) {
                    return Ok(None);
                }
                let mut encoded = room.take(encoded_len)?;
                let bytes = match codec.compress(compression, &items, &mut encoded) {
                    Some(len) => encoded.freeze().slice(..len),
                    None => items.freeze(),
                };
                Ok(Some((spill::checksum(&bytes), bytes)))
            };
            pieces.send(Some((shared.scope.spawn(async move { workers.run(cut).await }), slot))).ok();
        }
        Ok(())
    }
}

/// Appends `count` pieces in their order, so that two attempts at a block write the same bytes.
async fn pack(
    mut packer: Packer,
    count: u64,
    mut cut: mpsc::UnboundedReceiver<Cutting>,
    meter: Arc<Meter>,
) -> Result<()> {
    let mut append = async |bytes: Bytes| {
        meter.peak_scratch.raise_to(meter.scratch_in_use.add(bytes.len() as u64));
        packer.append(bytes).await
    };
    let mut footer = Footer::default();
    for _ in 0..count {
        let mut piece = Piece::default();
        if let Some((pending, _slot)) = cut.recv().await.ok_or(Error::Cancelled)?
            && let Some((checksum, bytes)) = pending.get().await?
        {
            piece = Piece { len: bytes.len() as u32, offset: append(bytes).await?, checksum };
        }
        footer.0.push(piece);
    }
    append(footer.encode().into()).await?;
    meter.scratch.requests.add(packer.finish().await?);
    Ok(())
}

/// Reads the pieces of some files.
pub struct SpillReader {
    files: Arc<Files>,
    grid: Arc<SpillGrid>,
    footers: HashMap<u64, Footer>,
    reading: TaskTracker,
}

struct Files {
    shared: Arc<Shared>,
    array: Arc<ArrayRun>,
    store: Store,
    codec: PieceCodec,
}

impl Files {
    fn error(&self, file: u64, problem: &str) -> Error {
        let remedy = match self.array.step.route {
            Route::Own(_) => "run the same command again",
            _ => "delete it if it is there, and run the scatter stage again",
        };
        let location = self.store.url(&spill::key(self.array.number, file));
        Error::Store { location, problem: format!("{problem}; {remedy}") }
    }

    async fn read(&self, file: u64, part: Part, buffer: Buffer) -> Result<Bytes> {
        let traffic = &self.shared.meter.scratch;
        let _waiting = traffic.waiting.hold();
        let fetched = self.store.read(vec![Read { key: spill::key(self.array.number, file), part }], buffer).await?;
        traffic.count(fetched.requests, fetched.bytes);
        fetched
            .parts
            .into_iter()
            .flatten()
            .next()
            .ok_or_else(|| self.error(file, "this part of the intermediate is gone"))
    }

    /// The `len` bytes of a piece's items, in a buffer from `room`.
    async fn piece(self: Arc<Self>, file: u64, piece: Piece, len: u64, mut room: Reservation) -> Result<Bytes> {
        let is_compressed = u64::from(piece.len) < len;
        let buffer = if is_compressed { self.shared.input.buffer(len).await? } else { room.take(len)? };
        let stored = self.read(file, Part::Range(piece.range()), buffer).await?;
        let workers = self.shared.workers.clone();
        let unpack = move || {
            if spill::checksum(&stored) != piece.checksum {
                return Err(self.error(file, "a piece fails its checksum"));
            }
            if !is_compressed {
                return Ok(stored);
            }
            let mut items = room.take(len)?;
            let restored = self.codec.restore(&stored, &mut items);
            restored.map(|()| items.freeze()).ok_or_else(|| self.error(file, "its pieces are not those of this job"))
        };
        workers.run(unpack).await
    }

    /// The entries of a file for the pieces of `grid`.
    async fn footer(&self, file: u64, grid: &SpillGrid) -> Result<(u64, Footer)> {
        let (block, own) = (grid.files.tile(file), grid.pieces_of(file).len());
        let (pieces, places) = match &self.array.step.route {
            Route::Gather(sections, share) => (sections.piece_count(&block), sections.places(&block, share)),
            _ => (own, 0..own),
        };
        let len = Footer::encoded_len(pieces);
        let bytes = self.read(file, Part::Last(len), Pool::new(footprint(len)).buffer(len).await?).await?;
        Ok((file, Footer::decode(&bytes, pieces, places).map_err(|problem| self.error(file, &problem))?))
    }
}

impl SpillReader {
    /// Reads the footers of these files. The pieces of any other file are taken for fill.
    pub async fn open(
        shared: &Arc<Shared>,
        array: &Arc<ArrayRun>,
        grid: &Arc<SpillGrid>,
        numbers: &[u64],
        store: &Store,
    ) -> Result<Self> {
        let codec = PieceCodec::new(array.item());
        let files = Arc::new(Files { shared: shared.clone(), array: array.clone(), store: store.clone(), codec });
        let footers = futures::stream::iter(numbers.to_vec()).map(|file| files.footer(file, grid));
        let footers = footers.buffer_unordered(SpillGrid::FOOTERS_AT_ONCE as usize).try_collect().await?;
        Ok(Self { files, grid: grid.clone(), footers, reading: TaskTracker::new() })
    }

    /// Waits for room for the piece at `index`, and starts to read it, unless it is fill or not wanted.
    pub async fn start(&self, index: &[u64]) -> Result<Option<Pending<Tile>>> {
        let Files { shared, array, .. } = &*self.files;
        let ((file, place), region) = (self.grid.locate(index), self.grid.pieces.tile_at(index));
        let piece = self.footers.get(&file).map(|footer| footer.0[place as usize]);
        let Some(piece) = piece.filter(|piece| piece.len > 0 && array.wants(&region)) else { return Ok(None) };
        let layout = piece_layout(array, &region).0;
        if layout.len() < u64::from(piece.len) {
            return Err(self.files.error(file, "its pieces are not those of this job"));
        }
        let slot = shared.reads.take(1).await?;
        let room = shared.hold.reserve(&[layout.len()]).await?;
        let files = self.files.clone();
        Ok(Some(shared.scope.spawn(self.reading.track_future(async move {
            let bytes = files.piece(file, piece, layout.len(), room).await?;
            drop(slot);
            Ok(Tile::Items { layout, bytes })
        }))))
    }

    /// Waits until every piece that was started has been read.
    pub async fn close(&self) {
        self.reading.close();
        self.reading.wait().await;
    }

    /// Deletes the files, once they have been read.
    pub async fn delete(self) -> Result<()> {
        self.close().await;
        let Files { shared, array, store, .. } = &*self.files;
        store.delete(self.footers.keys().map(|&file| spill::key(array.number, file)).collect()).await?;
        shared.meter.scratch_in_use.subtract(self.footers.values().map(Footer::file_len).sum());
        Ok(())
    }
}
