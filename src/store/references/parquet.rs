//! References in Parquet: metadata in `.zmetadata`, and each array's chunks in C order in `refs.N.parq`.
//!
//! The files are read as they are needed and dropped when room runs out, so their number has no limit.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Once};

use bytes::Bytes;
use indexmap::IndexMap;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use tokio::sync::Mutex;
use tracing::info;

use super::json;
use super::listing::{Flow, Listing};
use super::origins::Origins;
use super::table::{Keyed, Reference, Table, byte_range, over_cap};
use crate::error::{Error, Result};
use crate::grid::{product, ravel, unravel};
use crate::json::{Object, excerpt};
use crate::key;
use crate::store::handle::Store;
use crate::store::policy::Policy;
use crate::text::join;
use crate::units::MIB;

const METADATA: &str = ".zmetadata";
/// Up to this many files are read at once when opening, so that only the memory that they take is set aside.
const FEW_FILES: u64 = 32;
const ROW_BYTES: u64 = 64;
/// Files without rows take no room, and so would never leave the cache.
const MOST_CACHED: usize = 4096;

/// The chunks of one array.
struct Grid {
    counts: Vec<u64>,
    separator: &'static str,
}

pub struct Records {
    store: Store,
    grids: BTreeMap<String, Grid>,
    rows_per_file: u64,
    /// Half is for the cache, and half for reading one more file.
    memory: u64,
    /// The most that `memory` would be under any cap.
    useful: u64,
    resident: u64,
    /// If a file may be missing, for saying once that one is.
    tolerance: Option<Once>,
    /// By the file's key, least recently used first.
    cache: Mutex<IndexMap<String, Arc<Table>>>,
}

/// The metadata and the files of records. `None` if the folder holds no references.
pub async fn open(store: Store, origins: &Origins, policy: &Policy) -> Result<Option<(Keyed, Records)>> {
    let unusable = |problem: String| Error::metadata(store.url(METADATA), problem);
    let bytes = store.get_document(METADATA, policy.index_memory / 4, || over_cap(policy.index_memory)).await?;
    let Some(bytes) = bytes else { return Ok(None) };
    let consolidated = Object::parse(&bytes, policy.index_memory).map_err(unusable)?;
    drop(bytes);
    if !consolidated.contains("record_size") {
        return Ok(None);
    }
    let rows_per_file: std::num::NonZeroU64 = consolidated.field("record_size").map_err(unusable)?;
    let (keyed, grids) = documents(consolidated, policy.index_memory / 2).map_err(unusable)?;

    let rows = grids.values().map(|grid| product(&grid.counts)).fold(0, u64::saturating_add);
    let useful = rows.saturating_mul(2 * ROW_BYTES).saturating_add(512 * MIB);
    let memory = (policy.index_memory - keyed.resident_bytes()).min(useful);
    let mut records = Records {
        store,
        grids,
        rows_per_file: rows_per_file.get(),
        memory,
        useful,
        resident: memory,
        tolerance: origins.access().missing_references.then(Once::new),
        cache: Mutex::default(),
    };
    records.preload(origins).await;
    Ok(Some((keyed, records)))
}

/// Whether a `.zmetadata` is that of references, and not of a Zarr store.
pub fn is_parquet_index(bytes: &[u8]) -> bool {
    Object::parse(bytes, u64::MAX).is_ok_and(|index| index.contains("record_size"))
}

fn documents(consolidated: Object, cap: u64) -> Result<(Keyed, BTreeMap<String, Grid>), String> {
    let (mut keyed, mut grids) = (Keyed::new(cap), BTreeMap::new());
    for (key, value) in consolidated.object("metadata").ok_or("it has no 'metadata' object")?.into_members() {
        match Object::from_raw(&value) {
            Some(document) => keyed.insert(&key, Reference::Inline(&document.to_bytes()))?,
            None => json::insert(&mut keyed, &key, value.get())?,
        }
    }
    keyed.sort();
    for (key, reference) in keyed.under("") {
        if let ((path, ".zarray"), Reference::Inline(bytes)) = (key.rsplit_once('/').unwrap_or(("", key)), reference) {
            let grid = Grid::parse(bytes, cap).map_err(|problem| format!("in {}, {problem}", excerpt(key)))?;
            grids.insert(path.to_owned(), grid);
        }
    }
    Ok((keyed, grids))
}

impl Grid {
    fn parse(zarray: &[u8], memory: u64) -> Result<Self, String> {
        let zarray = Object::parse(zarray, memory)?;
        let (shape, chunks): (Vec<u64>, Vec<u64>) = (zarray.field("shape")?, zarray.field("chunks")?);
        let counts: Vec<u64> = shape.iter().zip(chunks).map(|(length, chunk)| length.div_ceil(chunk.max(1))).collect();
        if product(&counts) == u64::MAX {
            return Err("the shape overflows".to_owned());
        }
        Ok(Self {
            counts,
            separator: if zarray.get("dimension_separator").is_some_and(|s| s == "/") { "/" } else { "." },
        })
    }

    fn position(&self, name: &str) -> Option<u64> {
        if self.counts.is_empty() {
            return (name == "0").then_some(0);
        }
        let index: Vec<u64> = name.split(self.separator).map(|i| i.parse().ok()).collect::<Option<_>>()?;
        let inside = index.len() == self.counts.len() && index.iter().zip(&self.counts).all(|(i, count)| i < count);
        inside.then(|| ravel(&index, &self.counts))
    }

    fn name(&self, position: u64) -> String {
        if self.counts.is_empty() { "0".to_owned() } else { join(unravel(position, &self.counts), self.separator) }
    }
}

impl Records {
    pub fn most_resident_bytes(&self) -> u64 {
        if self.resident < self.memory { self.resident } else { self.useful }
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident
    }

    fn files(&self, grid: &Grid) -> u64 {
        product(&grid.counts).div_ceil(self.rows_per_file)
    }

    /// Reads all files if they are few, else one of the largest array, which shows whether the data is remote.
    /// A file that fails is left to fail again if its array is wanted.
    async fn preload(&mut self, origins: &Origins) {
        let files = self.grids.values().map(|grid| self.files(grid)).fold(0, u64::saturating_add);
        if files > FEW_FILES {
            if let Some((path, _)) = self.grids.iter().max_by_key(|(_, grid)| product(&grid.counts)) {
                self.table(path, 0, origins).await.ok();
            }
            return;
        }
        for (path, grid) in &self.grids {
            for number in 0..self.files(grid) {
                self.table(path, number, origins).await.ok();
            }
        }
        let cache = self.cache.get_mut();
        if cache.len() as u64 == files {
            self.resident = cache.values().map(|table| table.resident_bytes()).sum();
        }
    }

    /// The table and the row of a chunk.
    pub async fn find(&self, key: &str, origins: &Origins) -> Result<Option<(Arc<Table>, usize)>> {
        let found = key::splits(key).find_map(|(path, name)| Some((path, self.grids.get(path)?.position(name)?)));
        let Some((path, position)) = found else { return Ok(None) };
        let table = self.table(path, position / self.rows_per_file, origins).await?;
        Ok(Some((table, (position % self.rows_per_file) as usize)))
    }

    pub async fn list(&self, folder: &str, origins: &Origins, listing: &mut Listing<'_>) -> Result<Flow> {
        let related = |path: &str| key::is_within(path, folder) || key::is_within(folder, path);
        for (path, grid) in self.grids.iter().filter(|(path, _)| related(path)) {
            for number in 0..self.files(grid) {
                let table = self.table(path, number, origins).await?;
                for (row, position) in (0..table.len()).zip(number * self.rows_per_file..product(&grid.counts)) {
                    let key = key::join(path, &grid.name(position));
                    if key::relative(folder, &key).is_some()
                        && let stop @ ControlFlow::Break(_) = listing.add(key, table.get(row)).await?
                    {
                        return Ok(stop);
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Passes over a file that cannot be read, which fails again if its array is wanted.
    pub async fn for_each_table(&self, origins: &Origins, mut visit: impl FnMut(&Table) -> Result<()>) -> Result<()> {
        for (path, grid) in &self.grids {
            for number in 0..self.files(grid) {
                match self.table(path, number, origins).await {
                    Err(Error::Metadata { .. }) => break,
                    table => visit(&*table?)?,
                }
            }
        }
        Ok(())
    }

    async fn table(&self, path: &str, number: u64, origins: &Origins) -> Result<Arc<Table>> {
        let key = key::join(path, &format!("refs.{number}.parq"));
        // Held while reading, so that one file is in the making at a time, and none is read twice at once.
        let mut cache = self.cache.lock().await;
        if let Some(at) = cache.get_index_of(&key) {
            let last = cache.len() - 1;
            cache.move_index(at, last);
            return Ok(cache[last].clone());
        }
        let table = Arc::new(self.read(&key, &self.grids[path], number).await?);
        table.urls().try_for_each(|url| origins.admit(&url))?;
        let mut held = table.resident_bytes() + cache.values().map(|table| table.resident_bytes()).sum::<u64>();
        while (held > self.memory / 2 || cache.len() >= MOST_CACHED)
            && let Some((_, oldest)) = cache.shift_remove_index(0)
        {
            held -= oldest.resident_bytes();
        }
        cache.insert(key, table.clone());
        Ok(table)
    }

    async fn read(&self, key: &str, grid: &Grid, number: u64) -> Result<Table> {
        let unusable = |problem: String| Error::metadata(self.store.url(key), problem);
        let cap = self.memory / 2;
        let bytes = match self.store.get_document(key, cap / 4, || over_cap(self.memory)).await? {
            Some(bytes) => bytes,
            // kerchunk writes no file for a variable without data, which is usual for scalars such as a grid mapping.
            None if grid.counts.is_empty() => return Ok(Table::new(0)),
            None => {
                let problem = "it is missing. kerchunk writes no file for a run of chunks that are all absent: if that \
                               is why, --allow-missing-references reads them as fill. If the file was lost, fetch or \
                               write the references again";
                self.tolerance.as_ref().ok_or_else(|| unusable(problem.to_owned()))?.call_once(|| {
                    info!("{} is missing: its chunks read as fill, as do those of any other", self.store.url(key));
                });
                return Ok(Table::new(0));
            }
        };
        let rows = self.rows_per_file.min(product(&grid.counts) - number * self.rows_per_file);
        let decoded = tokio::task::spawn_blocking(move || decode(bytes, rows, cap)).await?;
        decoded.map_err(unusable)
    }
}

/// The first `rows` rows of a file, decoded within `memory`.
pub fn decode(bytes: Bytes, rows: u64, memory: u64) -> Result<Table, String> {
    // The Parquet reader asserts on some kinds of damage.
    std::panic::catch_unwind(move || decode_rows(bytes, rows, memory))
        .unwrap_or_else(|_| Err(damaged("it is inconsistent")))
}

fn damaged(problem: impl std::fmt::Display) -> String {
    format!("it is not a Parquet file of references ({})", excerpt(&problem.to_string()))
}

fn decode_rows(bytes: Bytes, rows: u64, memory: u64) -> Result<Table, String> {
    let file_len = bytes.len() as u64;
    let reader = SerializedFileReader::new(bytes).map_err(damaged)?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    if !columns.iter().any(|column| matches!(column.name(), "path" | "raw")) {
        return Err(damaged("it has no column 'path' or 'raw'"));
    }
    let inflated = reader.metadata().row_groups().iter().map(|group| group.total_byte_size().unsigned_abs()).max();
    let room = memory.checked_sub(file_len.saturating_add(inflated.unwrap_or(0))).ok_or_else(|| over_cap(memory))?;
    let mut table = Table::new(room);
    for row in reader.get_row_iter(None).map_err(damaged)?.take(rows as usize) {
        let row = row.map_err(damaged)?;
        let column = |name: &str| row.get_column_iter().find(|column| column.0 == name).map(|column| column.1);
        let bytes = |name| match column(name) {
            Some(Field::Bytes(bytes)) => Some(bytes.data()),
            Some(Field::Str(text)) => Some(text.as_bytes()),
            _ => None,
        };
        let integer = |name| match column(name) {
            None | Some(Field::Null) => Ok(0),
            Some(&Field::Int(number)) => Ok(number.into()),
            Some(&Field::UInt(number)) => Ok(number.into()),
            Some(&Field::Long(number)) => Ok(number.into()),
            Some(&Field::ULong(number)) => Ok(number.into()),
            Some(_) => Err(damaged(format!("its column '{name}' holds no integers"))),
        };
        table.push(match (bytes("raw"), bytes("path")) {
            (Some(raw), _) => Reference::Inline(raw),
            (None, Some(url)) => Reference::Stored {
                url: str::from_utf8(url).map_err(damaged)?.into(),
                range: Some(byte_range(integer("offset")?, integer("size")?)?).filter(|range| range.end > 0),
            },
            (None, None) => Reference::Absent,
        })?;
    }
    if (table.len() as u64) < rows {
        return Err(format!("it has {} rows, and its array needs {rows}", table.len()));
    }
    table.shrink();
    Ok(table)
}
