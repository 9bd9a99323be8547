//! The steps from a list of parts to references that open. Earlier ones open until the new ones are whole.

use futures::{StreamExt, TryStreamExt, stream};

use super::catalog::Catalog;
use super::joined::Joined;
use super::opening::{self, Reach};
use super::part::Part;
use super::replace::{INDEX, Replacement};
use super::rows::{Counts, FillStore};
use super::{PARTS_AT_ONCE, References, ReferencesSummary, agree, find, json, order, parquet};
use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::grid::product;
use crate::key;
use crate::runtime::until;
use crate::store::{Location, Policy, Store};
use crate::target::{Claim, Sharing};

/// Past this, writing would take days, and no reader could use the result.
const MAX_REFERENCES: u64 = 10_000_000_000;

/// A name in a folder.
pub struct File {
    pub folder: Store,
    pub name: String,
}

impl File {
    async fn open(location: &Location, role: &'static str, policy: &Policy) -> Result<Self> {
        let folder = Store::open(&location.with_path(find::folder_of(location.path())), role, policy).await?;
        Ok(Self { folder, name: key::base_name(location.path()).to_owned() })
    }

    pub fn url(&self) -> String {
        opening::url(&self.folder, &self.name)
    }
}

enum Format {
    Parquet,
    Json,
}

struct Checked {
    joined: Joined,
    output: File,
    format: Format,
    /// Whether those who can read the parts reach the output in the same way.
    beside_parts: bool,
    catalog: Option<Catalog>,
    python: String,
}

pub async fn write(request: &References, policy: &Policy) -> Result<ReferencesSummary> {
    let mut warnings = Vec::new();
    let (cancel, preparing) = (&request.cancel, prepare(request, policy, &mut warnings));
    let Checked { joined, output, format, beside_parts, catalog, python } =
        until(cancel, preparing).await.map_err(Error::into_refusal)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let counts = match format {
        Format::Parquet => write_parquet(&joined, &output, beside_parts, cancel).await?,
        Format::Json => {
            let fills = output.folder.sub(&format!("{}.fill", output.name));
            let fills = beside_parts.then_some(FillStore { written: &fills, read: &fills });
            until(cancel, json::write(&joined, &output.folder, &output.name, fills)).await?
        }
    };
    if let Some(catalog) = &catalog {
        until(cancel, catalog.write()).await?;
    }
    Ok(ReferencesSummary {
        parts: joined.parts.iter().map(|part| part.place.location.to_string()).collect(),
        arrays: joined.arrays.len() as u64,
        length: joined.parts.iter().map(Part::length).fold(0, u64::saturating_add),
        references: counts.references,
        absent_chunks: counts.absent,
        catalog_name: catalog.map(|catalog| catalog.name),
        python,
        warnings,
    })
}

/// The files of Parquet references are many, so two runs at once must not both write them.
async fn write_parquet(joined: &Joined, output: &File, beside_parts: bool, cancel: &Cancel) -> Result<Counts> {
    let claim = Claim::new(&Replacement { folder: &output.folder, name: &output.name }.workplace(), output.url());
    let folder = output.folder.with_fence(claim.fence());
    let (replacement, place) = (Replacement { folder: &folder, name: &output.name }, folder.sub(&output.name));
    let fills = |written| beside_parts.then_some(FillStore { written, read: &place });
    let draft = replacement.draft();
    let writing = async {
        until(cancel, claim.raise(&Sharing::Alone)).await.map_err(Error::into_refusal)?;
        let drafting = async {
            replacement.tidy().await?;
            let earlier = parquet::earlier_files(&place).await?;
            if earlier.iter().any(|key| key == INDEX) {
                return Ok((parquet::write(joined, &draft, fills(&draft)).await?, Some(earlier)));
            }
            place.delete(earlier).await?;
            Ok((parquet::write(joined, &place, fills(&place)).await?, None))
        };
        let outcome = match until(cancel, drafting).await {
            // Not to be cancelled: it is short, and the references are closed for a part of it.
            Ok((counts, Some(earlier))) => replacement.commit(&earlier).await.map(|()| counts),
            outcome => outcome.map(|(counts, _)| counts),
        };
        if !matches!(outcome, Err(Error::Unavailable { .. })) {
            until(cancel, replacement.tidy()).await.unwrap_or_else(|error| tracing::warn!("a draft stays: {error}"));
        }
        outcome
    };
    let outcome = writing.await;
    claim.lower(&outcome).await;
    outcome
}

async fn prepare(request: &References, policy: &Policy, warnings: &mut Vec<String>) -> Result<Checked> {
    if request.catalog.is_none() && request.catalog_name.is_some() {
        return Err(Error::Missing { option: "--catalog", reason: "--catalog-name names an entry in it".to_owned() });
    }
    let output = File::open(&request.output, "output", policy).await?;
    let (stem, format) = match output.name.rsplit_once('.') {
        Some((stem, "json")) => {
            (stem, json::check_replaceable(&output.folder, &output.name).await.map(|()| Format::Json)?)
        }
        Some((stem, "parq" | "parquet")) => {
            (stem, parquet::earlier_files(&output.folder.sub(&output.name)).await.map(|_| Format::Parquet)?)
        }
        _ => return Err(Error::invalid("--output", &request.output, "its name must end in .parq, .parquet or .json")),
    };
    if matches!(format, Format::Parquet) && output.url().contains(".json") {
        return Err(Error::invalid("--output", output.url(), "fsspec takes any path with '.json' in it for JSON"));
    }
    let joined = Joined::new(open_parts(request, policy, warnings).await?).await?;
    let count = joined.arrays.iter().map(|array| product(&array.grid)).fold(0, u64::saturating_add);
    if count > MAX_REFERENCES {
        return Err(joined.parts[0]
            .place
            .refuse(format!("the parts have {count} chunks, and the limit is {MAX_REFERENCES}")));
    }
    let reach = |store| Reach::new(store, request.catalog_anon);
    let (to_output, to_parts) = (reach(&output.folder), reach(&joined.parts[0].place.store));
    if let Some(part) = joined.parts.iter().find(|part| Reach::new(&part.place.store, request.catalog_anon) != to_parts)
    {
        let first = &joined.parts[0].place.location;
        return Err(part
            .place
            .refuse(format!("it is on another kind of store than {first}, and readers reach only one")));
    }
    if to_parts.protocol == "file" && to_output.protocol != "file" {
        warnings
            .push("the parts are local files, so the references open only where those have the same paths".to_owned());
    }
    let options = opening::storage_options(&to_output, &to_parts);
    let (catalog, python) = match &request.catalog {
        None => (None, opening::with_xarray(&output.url(), options)),
        Some(location) => {
            let file = File::open(location, "catalog", policy).await?;
            let name = request.catalog_name.clone().unwrap_or_else(|| stem.to_owned());
            let python = opening::with_intake(&file.url(), Reach::new(&file.folder, request.catalog_anon), &name);
            let description = format!("{} Zarr stores joined along {}", joined.parts.len(), request.dim);
            let catalog = Catalog::prepare(file, name, description, &output.url(), options).await?;
            catalog.file.folder.check_writable().await?;
            (Some(catalog), python)
        }
    };
    output.folder.check_writable().await?;
    Ok(Checked { beside_parts: to_output == to_parts, joined, output, format, catalog, python })
}

/// The parts in order, each with the list of its objects.
async fn open_parts(request: &References, policy: &Policy, warnings: &mut Vec<String>) -> Result<Vec<Part>> {
    let places = find::parts(&request.parts, &request.output, policy).await?;
    let output = ("the output", &request.output);
    let catalog = request.catalog.as_ref().map(|catalog| ("the catalog", catalog));
    let kept = places.iter().map(|place| ("the part", &place.location));
    let pairs = kept.flat_map(|part| catalog.into_iter().chain([output]).map(move |written| (written, part)));
    if let Some((written, kept)) = pairs.chain(catalog.zip(Some(output))).find(|(a, b)| a.1.overlaps(b.1)) {
        let [written, kept] = [written, kept].map(|(role, location)| format!("{role} {location}"));
        return Err(Error::Overlap { written, kept });
    }
    let open = |place| Part::open(place, &request.dim);
    let mut parts: Vec<Part> = stream::iter(places.clone()).map(open).buffered(PARTS_AT_ONCE).try_collect().await?;
    warnings.extend(find::check_against_records(&places, policy).await?);
    parts.iter().try_for_each(|part| agree::structure(&parts[0], part))?;
    if parts.iter().any(|part| part.length() > 0) {
        parts.retain(|part| part.length() > 0);
    }
    let parts = order::sort(parts, &request.dim, warnings).await?;
    stream::iter(parts).map(Part::list).buffered(PARTS_AT_ONCE).try_collect().await
}
