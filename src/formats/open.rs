//! Opens a source, whatever it is.

use std::sync::Arc;

use bytes::Bytes;

use super::archive::Archive;
use super::concat::{self, Joined};
use super::file::{self, Fault};
use super::find::find;
use super::pattern::is_netcdf_name;
use super::place::Place;
use super::problems::Problems;
use super::room::Room;
use super::saved;
use super::scan::scan;
use super::spec::SourceSpec;
use crate::error::{Error, Result};
use crate::machine::release_free_heap;
use crate::store::{Location, Store};
use crate::units::MIB;
use crate::zarr::Dataset;

pub struct Opened {
    pub store: Store,
    pub dataset: Dataset,
    /// Its arrays are all made of members, and `--vars` and `--drop` have been applied to it.
    pub archive: Option<Arc<Archive>>,
}

/// [`Error::BudgetTooSmall`] counts only the metadata of one Zarr dataset.
pub async fn open(spec: &SourceSpec<'_>) -> Result<Opened> {
    let may_stay_zarr = spec.joining.concat.is_none() && !spec.joining.unpack;
    let mut no_dataset = None;
    if let ([only], true) = (spec.locations, may_stay_zarr)
        && !is_netcdf_name(only.path())
        && !only.path().contains('*')
    {
        match open_dataset(only, spec).await {
            Err(error @ Error::NoDataset { .. }) => no_dataset = Some((only.path(), error)),
            outcome => return outcome,
        }
    }
    let mut problems = Problems::default();
    let places = find(spec, &mut problems).await?;
    // Its name was misleading, as that of a group in a zip, or of a store on a web server, may be.
    if let ([only], [], true) = (spec.locations, &places[..], may_stay_zarr && no_dataset.is_none())
        && let Ok(opened) = open_dataset(only, spec).await
    {
        return Ok(opened);
    }
    if let ([only], true) = (&places[..], may_stay_zarr && problems.is_empty()) {
        match no_dataset.filter(|(path, _)| *path == only.location.path()) {
            Some((_, error)) if !only.is_file() || is_foreign(only).await => return Err(error),
            None if !only.is_file() => return open_dataset(&only.location, spec).await,
            _ => {}
        }
    }
    let opened = open_archive(places, spec, problems).await;
    release_free_heap();
    opened
}

async fn open_dataset(location: &Location, spec: &SourceSpec<'_>) -> Result<Opened> {
    let store = Store::open_source(location, spec.policy).await?;
    store.check_readable().await?;
    // An index may have taken its floor, and the planner then has the better advice.
    let memory = spec.memory.saturating_sub(store.resident_bytes()).max(spec.memory / 2);
    Ok(Opened { dataset: Dataset::open(&store, memory).await?, store, archive: None })
}

async fn is_foreign(place: &Place) -> bool {
    let size = place.stamp.as_ref().map_or(0, |stamp| stamp.size);
    let found = file::with_input(&place.store(), size, MIB, |input| file::read(input, |_| Vec::new())).await;
    matches!(found, Ok(Err(Fault::Foreign(_))))
}

async fn open_archive(places: Vec<Place>, spec: &SourceSpec<'_>, mut problems: Problems) -> Result<Opened> {
    let are_files = problems.is_empty() && places.iter().all(Place::is_file);
    let loaded = match spec.usage.saved().index {
        Some(file) if are_files => saved::load(file, &places, spec).await?,
        _ => None,
    };
    let mut warnings = std::mem::take(&mut problems.warnings);
    let (mut dataset, datasets, unsaved, scans) = match loaded {
        Some(dataset) => (dataset, Vec::new(), None, None),
        None => {
            let (Joined { dataset, parts, .. }, scans) = join_places(&places, spec, problems).await?;
            let datasets = parts.into_iter().filter(|part| !part.place.is_file()).map(|part| part.store).collect();
            (dataset, datasets, are_files.then(|| saved::rules(spec)), scans)
        }
    };
    warnings.retain(|warning| !dataset.warnings.contains(warning));
    dataset.warnings.extend(warnings);
    let archive = Arc::new(Archive::new(places, datasets, &dataset, unsaved, scans));
    Ok(Opened { store: archive.store(spec.locations[0].to_string()), dataset, archive: Some(archive) })
}

/// Finds and joins the parts, even if there is only one. `check` sees their places before any is read.
pub async fn join_parts(spec: &SourceSpec<'_>, check: impl FnOnce(&[Place]) -> Result<()>) -> Result<Joined> {
    let mut problems = Problems::default();
    let places = find(spec, &mut problems).await?;
    check(&places)?;
    Ok(join_places(&places, spec, problems).await?.0)
}

/// Also returns the scans to save.
async fn join_places(
    places: &[Place],
    spec: &SourceSpec<'_>,
    mut problems: Problems,
) -> Result<(Joined, Option<Bytes>)> {
    let mut room = Room::new(spec);
    // If these do not fit, the scan finds out how much all of it needs.
    room.fits(places.iter().map(Place::resident_bytes).sum());
    let mut scan = scan(places, spec, &mut room, &mut problems).await?;
    let to_save = scan.to_save.take();
    spec.policy.meter.enter("joining");
    Ok((concat::join(scan, spec, &mut room, problems).await?, to_save))
}
