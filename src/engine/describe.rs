//! From an array's encodings to the few numbers that the planner wants.

use crate::budget::footprint;
use crate::grid::{ChunkSet, SourceAxis, product};
use crate::plan::{ArraySpec, Coding, Content, Grain};
use crate::units::MIB;
use crate::zarr::members::{Members, Stretch};
use crate::zarr::{Encoding, Transfer};

/// What a string is taken to need, with its length and its handle, until it has been read.
const STRING_GUESS: u64 = 24;

/// What a survey of the source found.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    /// The source objects that exist, if that is known.
    pub present: Option<ChunkSet>,
    /// The size of the largest.
    pub largest: Option<u64>,
    /// How many objects were looked for, if not all. Nothing is known of the others, which the task does not read.
    pub looked_for: Option<u64>,
}

/// Whether what is absent in the source can stay absent in the target.
pub(super) fn stays_sparse(transfer: &Transfer) -> bool {
    transfer.target.has_fill && transfer.keeps_fill()
}

pub(super) fn chunk_bytes(encoding: &Encoding) -> u64 {
    product(&encoding.chunks).saturating_mul(encoding.item.map_or(STRING_GUESS, |item| item as u64))
}

/// The length to size codec workspaces for. Chunks of strings can be far longer than the guess.
fn coded_len(encoding: &Encoding) -> u64 {
    chunk_bytes(encoding).max(if encoding.item.is_none() { 8 * MIB } else { 0 })
}

pub(super) fn decoding(encoding: &Encoding) -> Coding {
    let (codecs, len) = (&encoding.codecs, chunk_bytes(encoding));
    Coding {
        encoded: encoding.stored_limit(len),
        scratch: codecs.decode_scratch(len),
        workspace: codecs.decode_workspace(coded_len(encoding)),
        index: encoding.shards.as_ref().map_or(0, |shards| shards.index_len()),
        earlier: 0,
    }
}

/// The same for the most demanding of an array's members. The planner adds one chunk of `grid`.
fn decoding_members(members: &Members, grid: &Encoding) -> Coding {
    let room = members.most(|stretch| stretch.member.decoding_room());
    let workspace =
        |stretch: &Stretch| stretch.member.encoding.codecs.decode_workspace(coded_len(&stretch.member.encoding));
    Coding {
        encoded: members.most(Stretch::largest).max(1),
        scratch: room.saturating_sub(chunk_bytes(grid)),
        workspace: members.most(workspace),
        index: members.most(|stretch| stretch.member.index_len()),
        earlier: 0,
    }
}

/// How a chunk can be read in part, if it can.
fn grain(transfer: &Transfer) -> Option<Grain> {
    let source = &transfer.source;
    let can = source.codecs.decodes_ranges() && source.shards.is_none() && is_as_stored(transfer);
    let axis = source.order.iter().copied().find(|&axis| source.chunks[axis] > 1).filter(|_| can)?;
    Some(match source.codecs.blosc() {
        Some(blosc) => Grain { axis, bytes: blosc.block_size_for(chunk_bytes(source) as usize) as u64, requests: 2 },
        None => Grain { axis, bytes: 0, requests: 1 },
    })
}

fn encoding(encoding: &Encoding) -> Coding {
    let (codecs, len) = (&encoding.codecs, chunk_bytes(encoding));
    Coding {
        encoded: codecs.max_encoded(len),
        scratch: codecs.encode_scratch(len),
        workspace: codecs.encode_workspace(coded_len(encoding)),
        ..decoding(encoding)
    }
}

/// Whether the items that move are those of the source's own objects.
fn is_as_stored(transfer: &Transfer) -> bool {
    transfer.rewrite.is_none() && transfer.members.is_none()
}

/// Whether each target chunk is, byte for byte, a chunk of the source.
fn chunks_stay(transfer: &Transfer) -> bool {
    let Transfer { source, target, picks, .. } = transfer;
    let on_chunks = picks.iter().zip(&source.chunks).zip(&source.shape).all(|((picks, &chunk), &len)| {
        matches!(picks.as_range(), Some(range) if range.start.is_multiple_of(chunk) && (range.end.is_multiple_of(chunk) || range.end == len))
    });
    on_chunks
        && transfer.base.is_none()
        && transfer.rounding.is_none()
        && is_as_stored(transfer)
        && (&source.chunks, &source.order, &source.codecs) == (&target.chunks, &target.order, &target.codecs)
        && (stays_sparse(transfer) || (source.has_fill, &source.fill) == (target.has_fill, &target.fill))
}

/// Describes an array that is to be written.
pub fn describe(transfer: &Transfer, stored: &Stored) -> ArraySpec {
    let Transfer { source, target, members, .. } = transfer;
    let mut spec = ArraySpec {
        axes: transfer.axes(&source.chunks),
        item: target.item.map_or(STRING_GUESS, |item| item as u64),
        source_item: source.item.map_or(STRING_GUESS, |item| item as u64),
        content: match source.item {
            None => Content::Strings,
            Some(_) if chunks_stay(transfer) => Content::Chunks,
            Some(_) => Content::Items,
        },
        source_shape: source.shape.clone(),
        source_shards: source.shards.as_ref().map(|shards| shards.shape.clone()),
        source_order: source.order.clone(),
        grain: None,
        can_hold_chunks: false,
        holds_chunks: false,
        decode_effort: source.codecs.decode_effort(),
        present: None,
        chunks: target.chunks.clone(),
        shards: target.shards.as_ref().map(|shards| shards.shape.clone()),
        has_index_first: target.shards.as_ref().is_some_and(|shards| !shards.index_at_end),
        decode: decoding(source),
        encode: encoding(target),
    };
    if let Some(members) = members {
        spec.decode = decoding_members(members, source);
        spec.decode_effort = members.most(|stretch| stretch.member.encoding.codecs.decode_effort());
    }
    spec.grain = grain(transfer).filter(|_| spec.content == Content::Items);
    spec.can_hold_chunks = members.is_none() && spec.content == Content::Items;
    if spec.content == Content::Chunks {
        spec.encode = Coding { index: spec.encode.index, encoded: spec.decode.encoded, ..Coding::default() };
    }
    // A few absent chunks do not change the plan, so that a run does what `plan` printed from metadata alone.
    let present = stored.present.as_ref().filter(|_| stays_sparse(transfer));
    let (in_object, all) = (product(source.object()) / product(&source.chunks), spec.steps(&spec.whole()).len());
    // What was not surveyed is taken to be like the rest.
    let stands_for = stored.looked_for.map_or(0, |objects| all.div_ceil(objects.max(1))).max(in_object);
    // A chunk that lies across the seam is two steps.
    let is_met_twice = |axis: &&SourceAxis| {
        members.is_none() && SourceAxis::new(axis.chunk(), &axis.picks().sorted()).step_count() < axis.step_count()
    };
    let stands_for = stands_for.saturating_mul(1 << spec.axes.iter().filter(is_met_twice).count());
    spec.present = present.map(|present| present.len().saturating_mul(stands_for)).filter(|&chunks| chunks <= all / 2);
    if let Some(base) = transfer.base.as_ref().filter(|base| !base.is_recast) {
        let fresh =
            base.fresh_boxes(&target.shape).iter().map(|region| spec.steps(region).len()).fold(0, u64::saturating_add);
        spec.present = Some(spec.present.map_or(fresh, |present| present.min(fresh)));
        // The earlier chunk is decoded beside the one that is gathered.
        let (earlier, chunk) = (decoding(target), chunk_bytes(target));
        spec.encode.earlier = earlier.encoded;
        spec.encode.scratch =
            [spec.encode.scratch, earlier.scratch, chunk].map(footprint).into_iter().fold(0, u64::saturating_add);
        spec.encode.workspace = spec.encode.workspace.saturating_add(earlier.workspace);
    }
    spec
}

/// Describes an array that is to be compared with its target.
pub fn describe_check(transfer: &Transfer, stored: &Stored) -> ArraySpec {
    let mut spec = describe(transfer, stored);
    spec.encode = decoding(&transfer.target);
    // The target's chunk is decoded beside the one gathered from the source.
    spec.encode.scratch = footprint(spec.encode.scratch).saturating_add(chunk_bytes(&transfer.target));
    if spec.content == Content::Chunks {
        spec.content = Content::Items;
    }
    spec
}

/// Describes an array that is only to be read.
pub fn describe_sample(transfer: &Transfer) -> ArraySpec {
    let spec = describe(transfer, &Stored::default());
    let content = if spec.content == Content::Chunks { Content::Items } else { spec.content };
    ArraySpec { content, ..spec }
}
