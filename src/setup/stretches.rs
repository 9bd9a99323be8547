//! What the parts of an archive hold inside a selection, and in which versions.

use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::objects::{Digest, Objects};
use crate::engine::Stored;
use crate::error::Result;
use crate::formats::Stamp;
use crate::grid::{Picked, Picks, Region};
use crate::record::SlabDigests;
use crate::store::SMALL_REQUESTS;
use crate::zarr::Transfer;
use crate::zarr::members::{Member, Members, Places};

/// Takes no request: the index of a file says which chunks it has, and those of a store are taken to exist.
pub fn stored(members: &Members, transfer: &Transfer) -> Stored {
    Stored { present: members.present(&transfer.source.fill), ..Stored::default() }
}

/// Each stretch that a selection of these `picks` meets: its member, the picks of that, and where they go.
pub fn used<'a>(members: &'a Members, picks: &[Picks]) -> Vec<(&'a Member, Vec<Picks>, Region)> {
    let mut used = Vec::new();
    for picked in Picked::all(picks) {
        used.extend(members.supplying(&picked).map(|(stretch, own, placed)| (&stretch.member, own, placed)));
    }
    used
}

/// That of all of the selection, and the versions of each stretch in it. `stamps` are the parts', by their numbers.
pub async fn digest(members: &Members, picks: &[Picks], stamps: &[Option<Stamp>]) -> Result<(Digest, Vec<u128>)> {
    let used = used(members, picks);
    let of_stretch = |at: usize| of_member(used[at].0, &used[at].1, stamps);
    let mut digests = stream::iter(0..used.len()).map(of_stretch).buffered(SMALL_REQUESTS);
    let (mut versions, mut sizes, mut each) = (Xxh3::new(), Xxh3::new(), Vec::new());
    while let Some(digest) = digests.try_next().await? {
        versions.update(&digest.versions.to_le_bytes());
        sizes.update(&digest.sizes.to_le_bytes());
        each.push(digest.versions);
    }
    Ok((Digest { versions: versions.digest128(), sizes: sizes.digest() }, each))
}

/// Makes those `versions` tell also which part each stretch is from, what its absent chunks hold, and where it
/// goes. `names` are the parts'.
pub fn slab_digests(members: &Members, picks: &[Picks], versions: &[u128], names: &[String]) -> SlabDigests {
    let digest = |((member, _, placed), version): ((&Member, Vec<Picks>, Region), &u128)| {
        xxh3_64(format!("{version} {:?} {:?} {}", placed.0, member.fill(), names[member.part]).as_bytes())
    };
    SlabDigests::Stretches(used(members, picks).into_iter().zip(versions).map(digest).collect())
}

async fn of_member(member: &Member, own: &[Picks], stamps: &[Option<Stamp>]) -> Result<Digest> {
    let (mut versions, stamp) = (Xxh3::new(), &stamps[member.part]);
    // What a number means may change without its chunk, as when a store gets another scale_factor.
    let hull: Region = own.iter().map(Picks::hull).collect();
    versions.update(serde_json::json!([hull, member.conversion]).to_string().as_bytes());
    own.iter().filter(|picks| picks.has_gaps()).for_each(|picks| versions.update(picks.to_string().as_bytes()));
    let sizes = match &member.places {
        Places::Objects => {
            let objects = Objects::new(&member.store, &member.path, &member.encoding, own).survey(0).await?.digest;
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
