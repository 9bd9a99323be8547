//! What the parts of an archive hold inside a selection, and in which versions.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::objects::{Digest, Objects};
use crate::engine::Stored;
use crate::error::Result;
use crate::formats::Stamp;
use crate::grid::Region;
use crate::store::SMALL_REQUESTS;
use crate::zarr::Transfer;
use crate::zarr::members::{Member, Members, Places};

/// Takes no request: the index of a file says which chunks it has, and those of a store are taken to exist.
pub fn stored(members: &Members, transfer: &Transfer) -> Stored {
    Stored { present: members.present(&transfer.source.fill), ..Stored::default() }
}

/// `stamps` are those of the parts, by their numbers.
pub async fn digest(members: &Members, transfer: &Transfer, stamps: &[Option<Stamp>]) -> Result<Digest> {
    let boxes = transfer.source_boxes(&Region::whole(&transfer.target.shape));
    let used: Vec<(&Member, Region)> = boxes
        .iter()
        .flat_map(|(region, _)| members.within(region))
        .map(|(stretch, own)| (&stretch.member, own))
        .collect();
    let of_stretch = |at: usize| of_member(used[at].0, &used[at].1, stamps);
    let mut digests = stream::iter(0..used.len()).map(of_stretch).buffered(SMALL_REQUESTS);
    let (mut versions, mut sizes) = (Xxh3::new(), Xxh3::new());
    while let Some(digest) = digests.try_next().await? {
        versions.update(&digest.versions.to_le_bytes());
        sizes.update(&digest.sizes.to_le_bytes());
    }
    Ok(Digest { versions: versions.digest128(), sizes: sizes.digest() })
}

async fn of_member(member: &Member, own: &Region, stamps: &[Option<Stamp>]) -> Result<Digest> {
    let (mut versions, stamp) = (Xxh3::new(), &stamps[member.part]);
    // What a number means may change without its chunk, as when a store gets another scale_factor.
    versions.update(serde_json::json!([own.0, member.conversion]).to_string().as_bytes());
    let sizes = match &member.places {
        Places::Objects => {
            let ranges: Vec<Vec<Range<u64>>> = own.0.iter().map(|range| vec![range.clone()]).collect();
            let objects = Objects::new(&member.store, &member.path, &member.encoding, &ranges).survey(0).await?.digest;
            versions.update(&objects.versions.to_le_bytes());
            objects.sizes
        }
        Places::Held(items) => {
            versions.update(items);
            xxh3_64(items)
        }
        Places::Table { .. } | Places::Rows { .. } => {
            versions.update(serde_json::json!(stamp).to_string().as_bytes());
            stamp.as_ref().map_or(0, |stamp| stamp.size)
        }
    };
    Ok(Digest { versions: versions.digest128(), sizes })
}
