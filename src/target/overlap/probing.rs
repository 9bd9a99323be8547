//! Overlap that shows when a probe is put into the one store and looked for through the other.

use std::collections::BTreeSet;

use super::likeness::{documents_in_common, holds_any};
use super::origins::Batches;
use crate::error::{Error, Result};
use crate::key;
use crate::store::{Location, Sighting, Store};
use crate::zarr::Dataset;

/// Refuses a place to be written that is the source, or lies inside it, under another name.
///
/// If it does, its path ends with its way from the source's root.
pub async fn check_outside(role: &str, written: &Store, source: &Store) -> Result<()> {
    let path = written.root();
    let ways = key::splits(path).map(|(_, way)| way).filter(|way| key::is_contained(way));
    let ways: BTreeSet<&str> = ways.chain([""]).collect();
    let places = ways.into_iter().map(|way| source.sub(way)).collect();
    match written.probe(&[""], places).await {
        Ok(seen) if seen.contains(&Sighting::Found) => {
            Err(same_place(role, written, &format!("the source {}", source.url(""))))
        }
        // A store that takes no probe, such as a full one, is about to fail the run in its usual way.
        Ok(_) | Err(Error::Store { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

/// A store that `--overwrite` is about to delete.
pub struct Doomed<'a> {
    pub location: Location,
    pub store: Store,
    /// The folders of its arrays and groups.
    pub nodes: &'a [&'a str],
    /// Whether a record says that this tool wrote it.
    pub is_recorded: bool,
}

impl Doomed<'_> {
    /// Refuses a store that holds any of the source's data. Takes up to `memory`.
    pub async fn check(&self, source: &Store, dataset: &Dataset, memory: u64) -> Result<()> {
        self.check_origins(source, memory).await?;
        self.check_own_folders(source, dataset).await
    }

    /// Refuses a store that holds any of the nodes that the source is made from.
    pub async fn check_inputs(&self, source: &Store, inputs: &[(Location, Store)]) -> Result<()> {
        for (input, _) in inputs {
            keep_apart(("target", &self.location), ("source's input", input))?;
        }
        if !inputs.is_empty() {
            self.probe(source, inputs.iter().map(|(_, store)| store.clone()).collect()).await?;
        }
        Ok(())
    }

    /// The folders that the source's links or references lead into.
    async fn check_origins(&self, source: &Store, memory: u64) -> Result<()> {
        let mut batches = Batches::new(source, memory);
        while let Some(origins) = batches.next().await? {
            let mut objects = Vec::new();
            for origin in origins {
                keep_apart(("target", &self.location), ("source's data", &origin.object))?;
                if let Some(folder) = source.open_origin(&origin.folder()).await? {
                    objects.push((folder, origin.key().to_owned()));
                }
            }
            let sightings = self.probe(source, objects.iter().map(|(folder, _)| folder.clone()).collect()).await?;
            let hidden = objects.into_iter().zip(sightings).filter(|(_, seen)| *seen == Sighting::Refused);
            if holds_any(&self.store, self.nodes, hidden.map(|(object, _)| object).collect()).await? {
                return Err(self.looks_like_source());
            }
        }
        Ok(())
    }

    async fn check_own_folders(&self, source: &Store, dataset: &Dataset) -> Result<()> {
        let (groups, arrays) = (&dataset.groups, &dataset.arrays);
        let paths = groups.iter().map(|group| &group.path).chain(arrays.iter().map(|array| &array.path));
        let sightings = self.probe(source, paths.map(|path| source.sub(path)).collect()).await?;
        if !sightings.contains(&Sighting::Refused) {
            return Ok(());
        }
        let common = documents_in_common(&self.store, self.nodes, source, dataset).await?;
        // An earlier result often has a coordinate just as its source has it, and must remain easy to overwrite.
        let is_alike = common.all_of_either || common.any && !self.is_recorded;
        if is_alike { Err(self.looks_like_source()) } else { Ok(()) }
    }

    /// Refuses if any of `places` shows the probe.
    async fn probe(&self, source: &Store, places: Vec<Store>) -> Result<Vec<Sighting>> {
        let sightings = self.store.probe(self.nodes, places).await?;
        if sightings.contains(&Sighting::Found) {
            let kept = format!("the source's data, read from {}", source.url(""));
            return Err(same_place("target", &self.store, &kept));
        }
        Ok(sightings)
    }

    fn looks_like_source(&self) -> Error {
        let target = self.location.to_string();
        let problem = format!(
            "it holds files just like the source's, whose server does not say whether they are the same ones. If \
             {target} is only a copy, delete it yourself"
        );
        Error::TargetInTheWay { target, problem }
    }
}

fn same_place(role: &str, written: &Store, kept: &str) -> Error {
    let written = format!("the {role} {}", written.url(""));
    Error::Overlap { written, kept: format!("{kept} (a file that was put into the one showed in the other)") }
}

/// Refuses a location to be written that is, contains or lies inside one to be kept.
pub fn keep_apart(written: (&str, &Location), kept: (&str, &Location)) -> Result<()> {
    let name = |(role, location): (&str, &Location)| format!("the {role} {location}");
    if written.1.overlaps(kept.1) { Err(Error::Overlap { written: name(written), kept: name(kept) }) } else { Ok(()) }
}
