//! What the target of an update holds now.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::grid::{ChunkSet, Ranges, Region, merged};
use crate::job::verify::parse_documents;
use crate::key;
use crate::record::{Done, Ledger, Record, Turn};
use crate::setup::{Division, Output, Setup};
use crate::store::Store;
use crate::target::{Contents, TargetStore, Targets};
use crate::text::tuple;
use crate::zarr::{Array, Dataset, Encoding, is_supplement};

/// Lost objects are noted as this many ranges of each axis at most.
const MOST_RANGES: usize = 1024;

#[derive(Default)]
pub struct Examined {
    /// For each array, the shape that readers see in all stores together.
    pub shapes: Vec<Option<Vec<u64>>>,
    /// For each array, where objects that were written are gone.
    pub lost: Vec<Option<Ranges>>,
    /// The tasks whose stores do not open. 0 stands for a target that is one store.
    pub unopened: BTreeSet<u32>,
    /// The other stores, and the metadata of the last.
    pub stores: Vec<Store>,
    pub dataset: Option<Dataset>,
    pub has_outdated_documents: bool,
    /// Whether any attachment is missing, or has another size than in the source.
    pub lacks_attachments: bool,
}

pub struct Examiner<'a> {
    pub setup: &'a Setup,
    pub division: &'a Division,
    pub targets: &'a Targets,
    /// The last job that read all of the source, and its ledger.
    pub job: &'a Record,
    pub ledger: Ledger,
}

impl Examiner<'_> {
    /// Refuses a target that holds anything that the job did not write.
    pub async fn examine(&self) -> Result<Examined> {
        let (count, memory) = (self.division.whole.transfers.len(), self.setup.spare_memory() / 2);
        let mut examined = Examined { shapes: vec![None; count], lost: vec![None; count], ..Examined::default() };
        let mut written = None;
        for tasks in self.division.by_output(0..self.division.tasks) {
            let output = self.division.output(&self.setup.source, tasks.start)?;
            let store = self.targets.store(self.job.fingerprint.task_base + output.part.unwrap_or(0));
            let (ledger, manifest) = (self.ledger.clone(), output.manifest.clone());
            let target = TargetStore { store, ledger, manifest, tasks: tasks.clone(), owned: None, revising: None };
            let contents = target.inventory().await?;
            check_no_others(&target, &contents)?;
            let dataset = match Dataset::open_own_documents(&target.store, memory).await {
                Err(Error::NoDataset { .. }) => {
                    examined.unopened.insert(tasks.start);
                    continue;
                }
                opened => opened.map_err(|error| self.setup.limits.restate(error))?,
            };
            if written.is_none() {
                written = self.as_written(output.part, memory).await?;
            }
            check_storage(&target.store, &dataset, written.as_ref())?;
            self.add_shapes(&mut examined, &output, &target.store, &dataset)?;
            self.add_lost(&mut examined, &output, &contents).await?;
            if !examined.has_outdated_documents {
                examined.has_outdated_documents = !target.outdated(&contents, true, memory).await?.is_empty();
            }
            let mut attachments = output.attachments.iter().enumerate();
            examined.lacks_attachments |=
                attachments.any(|(number, file)| contents.attachments.get(&number) != Some(&file.size));
            examined.stores.push(target.store);
            examined.dataset = Some(dataset);
        }
        Ok(examined)
    }

    /// The metadata that the job gave one of its stores.
    async fn as_written(&self, part: Option<u32>, memory: u64) -> Result<Option<Dataset>> {
        let Some(manifest) = self.ledger.manifest(part).await? else { return Ok(None) };
        let documents =
            manifest.documents.iter().filter_map(|document| Some((document.key.clone(), document.bytes().ok()?)));
        parse_documents(documents, memory).await.map(Some).map_err(|error| self.setup.limits.restate(error))
    }

    /// The axis along which an array is cut into parts, and where the part at hand starts.
    fn offset(&self, output: &Output, array: usize) -> Option<(usize, u64)> {
        let (task, slabs) = output.part.zip(self.setup.source.resolved.slabs.as_ref())?;
        Some((slabs.axes[array]?, slabs.length * u64::from(task)))
    }

    fn add_shapes(&self, examined: &mut Examined, output: &Output, store: &Store, dataset: &Dataset) -> Result<()> {
        let is_first = examined.stores.is_empty();
        let follows_opened = output.part.is_some_and(|task| task > 0 && !examined.unopened.contains(&(task - 1)));
        for (number, transfer) in output.transfers.iter().enumerate() {
            let refuse =
                |problem: String| in_the_way(store, format!("its array '{}' {problem}", key::shown(&transfer.path)));
            let found = find(dataset, &transfer.path);
            let before = examined.shapes[number].clone();
            let Some(array) = found else {
                if before.is_some() {
                    return Err(refuse("is missing, unlike in the other parts".to_owned()));
                }
                continue;
            };
            let recorded = self.job.fingerprint.arrays.get(&array.path).and_then(|print| print.chunking());
            let chunking = (array.chunks.clone(), array.values()?.shards.map(|shards| shards.shape));
            if recorded != Some(chunking) {
                return Err(refuse(format!(
                    "in chunks of {} is not one that the recorded job wrote",
                    tuple(&array.chunks)
                )));
            }
            let mut shape = array.shape.clone();
            let mut expected = shape.clone();
            if let Some((axis, start)) = self.offset(output, number) {
                shape[axis] += start;
                expected[axis] = if follows_opened { start } else { before.as_ref().map_or(0, |before| before[axis]) };
            }
            if !is_first && before != Some(expected) {
                return Err(refuse("does not carry on from the part before".to_owned()));
            }
            examined.shapes[number] = Some(shape);
        }
        Ok(())
    }

    async fn add_lost(&self, examined: &mut Examined, output: &Output, contents: &Contents) -> Result<()> {
        let paths: Vec<&String> = self.job.fingerprint.arrays.keys().collect();
        let tasks = self.job.fingerprint.writers_of(output.part);
        let mut note = |earlier_number: usize, written: &ChunkSet| {
            let number = output.manifest.array_at(paths.get(earlier_number)?)?;
            let (grid, object) =
                (Region::whole(&output.manifest.arrays[number].grid), output.transfers[number].target.object());
            for index in
                written.iter().filter(|index| grid.contains(index) && !contents.objects[number].contains(index))
            {
                let mut region =
                    Region::cell(&index, object).intersect(&Region::whole(&output.transfers[number].target.shape));
                if let Some((axis, start)) = self.offset(output, number) {
                    region.0[axis] = region.0[axis].start + start..region.0[axis].end + start;
                }
                let lost = examined.lost[number].get_or_insert_with(|| vec![Vec::new(); index.len()]);
                lost.iter_mut().zip(region.0).for_each(|(ranges, range)| add_range(ranges, range));
            }
            Some(())
        };
        let visit = |_, done: Done| done.written.iter().for_each(|(&array, written)| _ = note(array, written));
        self.ledger.visit_markers(tasks.map(Turn::gather).collect(), visit).await
    }
}

fn add_range(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    ranges.push(range);
    if ranges.len() > 2 * MOST_RANGES {
        *ranges = merged(std::mem::take(ranges), MOST_RANGES);
    }
}

/// An update's documents would misdescribe the chunks of an array that another program has written again.
fn check_storage(store: &Store, found: &Dataset, written: Option<&Dataset>) -> Result<()> {
    let storage = |array: &Array| {
        let Encoding { order, fill, codecs, keys, .. } = array.values().ok()?;
        Some((array.dtype.clone(), order, fill, codecs.to_string(), keys))
    };
    let differs = |written: &&Array| find(found, &written.path).is_some_and(|found| storage(found) != storage(written));
    written.and_then(|written| written.arrays.iter().find(differs)).map_or(Ok(()), |array| {
        let problem = format!(
            "its array '{}' has another type, fill value or codec than the recorded job gave it",
            key::shown(&array.path)
        );
        Err(in_the_way(store, problem))
    })
}

fn find<'a>(dataset: &'a Dataset, path: &str) -> Option<&'a Array> {
    dataset.arrays.binary_search_by(|array| array.path.as_str().cmp(path)).ok().map(|at| &dataset.arrays[at])
}

/// An update's consolidated metadata would hide a node that another program has added.
fn check_no_others(target: &TargetStore, contents: &Contents) -> Result<()> {
    target.check_no_link(contents)?;
    let other = contents.other_metadata.iter().find(|key| !is_supplement(key));
    other.map_or(Ok(()), |key| Err(in_the_way(&target.store, format!("it holds {key}, which this job does not write"))))
}

fn in_the_way(store: &Store, problem: String) -> Error {
    Error::TargetInTheWay {
        target: store.url(""),
        problem: format!("{problem}. Move that away, or start afresh with --overwrite in place of --update"),
    }
}
