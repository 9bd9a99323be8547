//! Which part of an array may differ from what an earlier job read of it.

use std::collections::HashSet;

use super::coordinates::is_known_by_values;
use super::objects::Objects;
use super::source::Source;
use super::stretches;
use crate::error::Result;
use crate::grid::{Ranges, ranges_of, whole_ranges};
use crate::record::{ArrayPrint, SlabDigests};
use crate::zarr::Transfer;

/// What a job knows of an array's source.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub print: &'a ArrayPrint,
    pub slabs: Option<&'a SlabDigests>,
}

/// The positions of the earlier target whose source has changed, as sets of boxes. It errs towards more.
pub async fn changed(
    source: &Source,
    number: usize,
    transfer: &Transfer,
    was: Known<'_>,
    now: Known<'_>,
) -> Result<Vec<Ranges>> {
    let (Some(selection), Some(shape)) = (was.print.selection(), was.print.shape()) else {
        return Ok(vec![whole_ranges(&transfer.target.shape)]);
    };
    let everything = vec![whole_ranges(&shape)];
    if let (Some(members), Some(SlabDigests::Stretches(before)), Some(SlabDigests::Stretches(after))) =
        (&transfer.members, was.slabs, now.slabs)
    {
        let before: HashSet<&u64> = before.iter().collect();
        let stretches = stretches::used(members, &transfer.picks).into_iter().zip(after);
        return Ok(stretches
            .filter(|(_, digest)| !before.contains(digest))
            .map(|((.., placed), _)| ranges_of(&placed))
            .collect());
    }
    if was.print == now.print {
        return Ok(Vec::new());
    }
    let starts_alike = |axis: usize| transfer.picks[axis].slice(&(0..shape[axis])) == selection[axis];
    let is_comparable = transfer.members.is_none()
        && !is_known_by_values(source.array(number), transfer)
        && was
            .print
            .agrees_on(now.print, &["source chunks", "source shards", "source codecs", "the options for joining"])
        && (0..shape.len()).all(starts_alike);
    if !is_comparable {
        return Ok(everything);
    }

    // The objects of the earlier selection alone, so that those which were added do not count.
    let objects = Objects::new(&source.store, &transfer.path, &transfer.source, &selection);
    let earlier = match was.slabs {
        Some(SlabDigests::Objects(axes)) if axes.len() == shape.len() => &axes[..],
        _ => &[],
    };
    let tally = objects.in_slabs_like(earlier).survey(0).await?;
    let found = match tally.slabs {
        _ if Some(tally.digest.versions) == was.print.contents() => return Ok(Vec::new()),
        Some(SlabDigests::Objects(found)) if !found.is_empty() => found,
        _ => return Ok(everything),
    };
    let along = |axis: usize| {
        let (rows, object) = (earlier[axis].differing(&found[axis]), transfer.source.object()[axis]);
        let indices = rows.iter().map(|rows| rows.start.saturating_mul(object)..rows.end.saturating_mul(object));
        indices.flat_map(|indices| selection[axis].positions_of(&indices)).collect()
    };
    let slabs: Ranges = (0..shape.len()).map(along).collect();
    // The sum of all differs, so no slab can have stayed the same on every axis unless the file is damaged.
    Ok(if slabs.iter().any(Vec::is_empty) { everything } else { vec![slabs] })
}
