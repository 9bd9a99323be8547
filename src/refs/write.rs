//! The steps from a list of parts to references that open. Earlier ones open until the new ones are whole.

use serde::Serialize;

use super::catalog::Catalog;
use super::file::File;
use super::joined::Joined;
use super::opening::{self, Reach};
use super::parts::{join_parts, reach};
use super::replace::{INDEX, Replacement};
use super::rows::{Counts, FillStore};
use super::spec::ReferencesSpec;
use super::{json, parquet};
use crate::error::{Error, Result};
use crate::events::Cancel;
use crate::formats::{self};
use crate::grid::product;
use crate::record::Options;
use crate::runtime::until;
use crate::setup::Limits;
use crate::store::Policy;
use crate::target::{Claim, Sharing};

/// Past this, writing would take days, and no reader could use the result.
const MAX_REFERENCES: u64 = 10_000_000_000;

/// What [`References::write`](crate::References::write) wrote.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ReferencesSummary {
    /// The parts, in the order in which they are joined.
    pub parts: Vec<String>,
    /// How many arrays the joined dataset has.
    pub arrays: u64,
    /// The dimension that they are joined along. `None` if they are only merged, or there is one.
    pub dim: Option<String>,
    /// The length of the joined dimension.
    pub length: u64,
    /// How many chunks have a reference or are held inline.
    pub references: u64,
    /// How many chunks no part stores. They read as the fill value.
    pub absent_chunks: u64,
    /// The name of the catalog's entry, if a catalog was written.
    pub catalog_name: Option<String>,
    /// One line of Python that opens the dataset as `ds`. It holds no secret.
    pub python: String,
    /// What was odd but not wrong. Each is also logged.
    pub warnings: Vec<String>,
}

enum Format {
    Parquet,
    Json,
}

struct Checked {
    source: formats::Joined,
    joined: Joined,
    output: File,
    format: Format,
    /// Whether those who can read the parts reach the output in the same way.
    beside_parts: bool,
    catalog: Option<Catalog>,
    python: String,
}

pub async fn write(spec: &ReferencesSpec) -> Result<ReferencesSummary> {
    let usual = Policy::default();
    let policy = &Policy { retry_for: spec.retry_for.unwrap_or(usual.retry_for), ..usual };
    let mut warnings = Vec::new();
    let (cancel, preparing) = (&spec.cancel, prepare(spec, policy, &mut warnings));
    let Checked { source, joined, output, format, beside_parts, catalog, python } =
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
        parts: source.parts.iter().map(|part| part.place.location.to_string()).collect(),
        arrays: joined.arrays.len() as u64,
        length: source
            .dataset
            .arrays
            .iter()
            .find_map(|array| Some(array.shape[*source.axes.get(&array.path)?]))
            .unwrap_or(0),
        dim: source.dim,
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

async fn prepare(spec: &ReferencesSpec, policy: &Policy, warnings: &mut Vec<String>) -> Result<Checked> {
    if spec.catalog.is_none() && spec.catalog_name.is_some() {
        return Err(Error::Missing { option: "--catalog", reason: "--catalog-name names an entry in it".to_owned() });
    }
    let output = File::open(&spec.output, "output", policy).await?;
    let (stem, format) = match output.name.rsplit_once('.') {
        Some((stem, "json")) => {
            (stem, json::check_replaceable(&output.folder, &output.name).await.map(|()| Format::Json)?)
        }
        Some((stem, "parq" | "parquet")) => {
            (stem, parquet::earlier_files(&output.folder.sub(&output.name)).await.map(|_| Format::Parquet)?)
        }
        _ => return Err(Error::invalid("--output", &spec.output, "its name must end in .parq, .parquet or .json")),
    };
    if matches!(format, Format::Parquet) && output.url().contains(".json") {
        return Err(Error::invalid("--output", output.url(), "fsspec takes any path with '.json' in it for JSON"));
    }
    let limits = Limits::anywhere(&Options::default())?;
    let source = join_parts(spec, &limits, policy, warnings).await?;
    let joined = Joined::new(&source, limits.for_metadata(true) / 2).await?;
    let count = joined.arrays.iter().map(|array| product(&array.grid)).fold(0, u64::saturating_add);
    if count > MAX_REFERENCES {
        return Err(source.parts[0]
            .place
            .refuse(format!("the parts have {count} chunks, and the limit is {MAX_REFERENCES}")));
    }
    let (to_output, to_parts) =
        (Reach::new(&output.folder, spec.catalog_anon), reach(&source.parts, spec.catalog_anon).await?);
    if to_parts.protocol == "file" && to_output.protocol != "file" {
        warnings
            .push("the parts are local files, so the references open only where those have the same paths".to_owned());
    }
    let options = opening::storage_options(&to_output, &to_parts);
    let (catalog, python) = match &spec.catalog {
        None => (None, opening::with_xarray(&output.url(), options)),
        Some(location) => {
            let file = File::open(location, "catalog", policy).await?;
            let name = spec.catalog_name.clone().unwrap_or_else(|| stem.to_owned());
            let python = opening::with_intake(&file.url(), Reach::new(&file.folder, spec.catalog_anon), &name);
            let description = describe(&source);
            let catalog = Catalog::prepare(file, name, description, &output.url(), options).await?;
            catalog.file.folder.check_writable().await?;
            (Some(catalog), python)
        }
    };
    output.folder.check_writable().await?;
    Ok(Checked { beside_parts: to_output == to_parts, source, joined, output, format, catalog, python })
}

fn describe(formats::Joined { parts, dim, .. }: &formats::Joined) -> String {
    let what =
        if parts.iter().any(|part| part.place.is_file() || part.store.is_indexed()) { "files" } else { "Zarr stores" };
    format!("{} {what}{}", parts.len(), dim.as_ref().map(|dim| format!(" joined along {dim}")).unwrap_or_default())
}
