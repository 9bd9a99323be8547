//! The parts that references join, and how readers reach them.

use super::numbering;
use super::opening::Reach;
use super::spec::ReferencesSpec;
use crate::error::{Error, Result};
use crate::formats::{self, Part, Place, SourceSpec, Usage};
use crate::setup::Limits;
use crate::store::{Location, Policy, Store};
use crate::target::check_against_records;
use crate::units::Size;

pub async fn join_parts(
    spec: &ReferencesSpec,
    limits: &Limits,
    policy: &Policy,
    warnings: &mut Vec<String>,
) -> Result<formats::Joined> {
    if spec.parts.is_empty() {
        return Err(Error::Missing { option: "a part", reason: "name the stores or files to join".to_owned() });
    }
    let ReferencesSpec { parts: locations, joining, vars, drop, output, .. } = spec;
    let (memory, too_small) = (limits.for_metadata(true), &|needed| Error::Missing {
        option: "more memory",
        reason: format!("the parts' indexes take up to {}. Join fewer at a time", Size(needed)),
    });
    let source =
        SourceSpec { locations, joining, vars, drop, usage: Usage::References { output }, memory, too_small, policy };
    let mut places = Vec::new();
    let check = |found: &[Place]| {
        places = found.to_vec();
        keep_apart(spec, found)
    };
    let joined = formats::join_parts(&source, check).await?;
    warnings.extend(joined.dataset.all_warnings().into_iter().chain(check_against_records(&places, policy).await?));
    if !joined.parts.iter().any(|part| part.place.is_file() || part.store.is_indexed()) {
        numbering::check(&joined.parts, &joined.runs_on)?;
    }
    Ok(joined)
}

fn keep_apart(spec: &ReferencesSpec, places: &[Place]) -> Result<()> {
    let output = ("the output", &spec.output);
    let catalog = spec.catalog.as_ref().map(|catalog| ("the catalog", catalog));
    let kept = places.iter().map(|place| ("the part", &place.location));
    let pairs = kept.flat_map(|part| catalog.into_iter().chain([output]).map(move |written| (written, part)));
    pairs.chain(catalog.zip(Some(output))).find(|(a, b)| a.1.overlaps(b.1)).map_or(Ok(()), |(written, kept)| {
        let [written, kept] = [written, kept].map(|(role, location)| format!("{role} {location}"));
        Err(Error::Overlap { written, kept })
    })
}

/// How readers reach the bytes of all `parts`. Those of references are where the references point.
pub async fn reach(parts: &[Part], anon: bool) -> Result<Reach> {
    let mut first: Option<(Reach, &Part)> = None;
    for part in parts {
        for store in origins(part).await? {
            let own = Reach::new(&store, anon);
            match &first {
                None => first = Some((own, part)),
                Some((reach, _)) if *reach == own => {}
                Some((_, other)) => {
                    let other = &other.place.location;
                    return Err(part
                        .place
                        .refuse(format!("it is on another kind of store than {other}, and readers reach only one")));
                }
            }
        }
    }
    Ok(first.map_or_else(|| Reach::new(&parts[0].place.store(), anon), |(reach, _)| reach))
}

/// One store of each disk, bucket or host that the bytes of `part` are in.
async fn origins(part: &Part) -> Result<Vec<Store>> {
    let mut locations: Vec<Location> = Vec::new();
    if part.store.is_indexed() {
        let mut visit = |origin: Location| {
            if !locations.iter().any(|known| known.shares_store(&origin)) {
                locations.push(origin);
            }
            Ok(())
        };
        part.store.origins(&mut visit).await?;
    }
    let mut stores = Vec::from_iter(locations.is_empty().then(|| part.place.store()));
    for location in &locations {
        stores.extend(part.store.open_origin(location).await?);
    }
    Ok(stores)
}
