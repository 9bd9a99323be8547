//! From names, folders and patterns to the parts that they mean.

use std::collections::HashSet;

use super::candidates::{Candidate, Seen, candidates};
use super::classify::{Found, classify};
use super::pattern::{is_dataset_name, is_netcdf_name, is_parquet_name, plain_start};
use super::place::Place;
use super::problems::Problems;
use super::spec::SourceSpec;
use crate::error::{Error, Result};
use crate::key;
use crate::store::Store;
use crate::text::join;

const NAMED: usize = 5;

/// The parts in the order given; those of one pattern or folder in the order of their names and numbers.
pub async fn find(spec: &SourceSpec<'_>, problems: &mut Problems) -> Result<Vec<Place>> {
    let candidates = candidates(spec).await?;
    let mut by_location: Vec<Vec<Place>> = vec![Vec::new(); spec.locations.len()];
    let mut is_explained = vec![false; spec.locations.len()];
    for (given, found) in candidates.iter().map(|candidate| candidate.given).zip(classify(&candidates).await?) {
        match found {
            Found::Nothing => {}
            Found::Part(place) => by_location[given].push(place),
            Found::Files(files, others) => {
                let folder = key::parent(&files[0].location.to_string()).to_owned();
                problems.warnings.extend(left_out(&others, &format!("{folder} also holds")));
                let file = |place| Candidate { place, given, seen: Seen::File };
                for found in classify(&files.into_iter().map(file).collect::<Vec<_>>()).await? {
                    match found {
                        Found::Part(place) => by_location[given].push(place),
                        Found::Unusable(error) => problems.add(error),
                        Found::Nothing | Found::Files(..) => {}
                    }
                }
                is_explained[given] = true;
            }
            Found::Unusable(error) => {
                problems.add(error);
                is_explained[given] = true;
            }
        }
    }
    let (mut places, mut seen) = (Vec::new(), HashSet::new());
    for ((location, mut found), is_explained) in spec.locations.iter().zip(by_location).zip(is_explained) {
        if found.is_empty() && !is_explained {
            let top = location.with_path(plain_start(location.path()));
            Store::open(&top, "source", spec.policy).await?.check_readable().await?;
            problems
                .add(Error::Part { part: location.to_string(), problem: "nothing matches this pattern".to_owned() });
        }
        if spec.usage.is_references() && found.len() > 1 {
            problems.warnings.extend(keep_to_stores(&mut found));
        }
        for place in found {
            match seen.insert(place.location.canonical()) {
                true => places.push(place),
                false => problems.add(place.refuse("it is given twice, so its coordinates overlap")),
            }
        }
    }
    Ok(places)
}

fn left_out(names: &[String], lead: &str) -> Option<String> {
    let rest = names.len().checked_sub(NAMED + 1).map(|more| format!("and {} more", more + 1));
    let shown = join(names.iter().take(NAMED).cloned().chain(rest), ", ");
    (!names.is_empty()).then(|| format!("{lead} what is not a part, and is left out: {shown}"))
}

/// `refs 'DIR/*'` also matches the references and catalogs that were written beside the stores.
fn keep_to_stores(found: &mut Vec<Place>) -> Option<String> {
    let is_store = |place: &Place| {
        let path = place.location.path();
        !place.is_file() && !is_dataset_name(path) && !is_parquet_name(path)
    };
    found.iter().any(is_store).then_some(())?;
    let others = found.extract_if(.., |place| !is_store(place) && !is_netcdf_name(place.location.path()));
    left_out(&others.map(|place| place.location.to_string()).collect::<Vec<_>>(), "the pattern also matches")
}
