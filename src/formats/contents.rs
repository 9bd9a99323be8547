//! Reads what one part declares, be it a file or a dataset.

use std::sync::Arc;

use super::file::{self, CACHE_BYTES, Detail, Fault, FileDataset};
use super::place::Place;
use crate::error::{Error, Result};
use crate::store::{Policy, Store};
use crate::zarr::members::Places;
use crate::zarr::{Array, Dataset, foreign_file};

/// All that a part declares.
pub struct Contents {
    pub store: Arc<Store>,
    pub dataset: Dataset,
    /// One for each array.
    pub details: Vec<Detail>,
}

/// Finds the chunks of the arrays that `choose` gives. [`Error::BudgetTooSmall`] says that `memory` was too little.
pub async fn read_contents(
    place: &Place,
    choose: impl FnOnce(&Dataset) -> Vec<usize> + Send + 'static,
    memory: u64,
    policy: &Policy,
) -> Result<Contents> {
    let Some(stamp) = &place.stamp else { return read_dataset(place, memory, policy).await };
    let (store, for_parsing) = (place.store(), memory.saturating_sub(CACHE_BYTES));
    let length = if store.may_understate_sizes() { store.length("").await? } else { None };
    match file::with_input(&store, length.unwrap_or(stamp.size), for_parsing, |input| file::read(input, choose)).await?
    {
        Ok(FileDataset { dataset, details }) => Ok(Contents { store: Arc::new(store), dataset, details }),
        Err(Fault::Memory(_)) => Err(Error::budget_too_small(memory, memory)),
        Err(Fault::Foreign(start)) if start.is_empty() => {
            Err(place.unusable("it is empty. Fetch it again, or leave it out"))
        }
        Err(fault @ Fault::Foreign(_)) => {
            let known = if let Fault::Foreign(start) = &fault { foreign_file(start) } else { None };
            Err(place.unusable(format!(
                "{fault}: {}",
                known.as_deref().unwrap_or("leave it out, by a narrower pattern or --source-list")
            )))
        }
        Err(fault) => Err(place.unusable(fault)),
    }
}

async fn read_dataset(place: &Place, memory: u64, policy: &Policy) -> Result<Contents> {
    let store = place.opener.source(&place.location, policy).await?;
    let dataset = Dataset::open(&store, memory).await.map_err(|error| match error {
        Error::NoDataset { hint, .. } => place.refuse(format!("it is missing or unfinished ({hint})")),
        other => other,
    })?;
    let detail = |array: &Array| Detail {
        is_unlimited: vec![false; array.shape.len()],
        stored: array.values().ok().map(|encoding| (encoding, Places::Objects)),
        ..Detail::default()
    };
    Ok(Contents { store: Arc::new(store), details: dataset.arrays.iter().map(detail).collect(), dataset })
}
