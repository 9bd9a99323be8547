//! References as a folder of Parquet files, which readers load one at a time.

use std::ops::ControlFlow;
use std::sync::Arc;

use ::parquet::basic::{Compression, ZstdLevel};
use ::parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use ::parquet::errors::{ParquetError, Result as ParquetResult};
use ::parquet::file::properties::{EnabledStatistics, WriterProperties};
use ::parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use ::parquet::schema::parser::parse_message_type;
use bytes::Bytes;
use futures::stream::{FuturesUnordered, TryStreamExt};
use serde_json::json;

use super::joined::Joined;
use super::replace::{INDEX, MAX_FILE, in_the_way};
use super::rows::{BATCH, Counts, FillStore, Reference, Rows, is_fill};
use crate::error::{Error, Result};
use crate::json::raw;
use crate::key;
use crate::store::{Entry, Store, is_parquet_index, is_temporary};
use crate::workers::Spawned;
use crate::zarr::Attributes;

const FILES_AT_ONCE: usize = 4;
const SCHEMA: &str = "message schema {
    optional binary path (UTF8); required int64 offset; required int64 size; optional binary raw;
}";

/// The keys of the references that are already in `folder`. Anything else there is in the way.
pub async fn earlier_files(folder: &Store) -> Result<Vec<String>> {
    let refuse = |problem: &str| Err(in_the_way(folder.url(""), problem));
    if folder.local_path().is_some_and(std::path::Path::is_file) {
        return refuse("it is a file, and Parquet references are a folder");
    }
    let (mut ours, mut foreign) = (Vec::new(), None);
    let mut visit = |entry: Entry| {
        let name = key::base_name(&entry.key);
        let rows = name.strip_prefix("refs.").and_then(|name| name.strip_suffix(".parq")?.parse::<u64>().ok());
        let is_ours = entry.key == INDEX || rows.is_some() || is_temporary(name) || name != entry.key && is_fill(name);
        if is_ours && !entry.through_link {
            ours.push(entry.key);
            return ControlFlow::Continue(());
        }
        foreign = Some(entry.key);
        ControlFlow::Break(())
    };
    folder.list("", &mut visit).await?;
    if foreign.is_none() {
        let index = folder.get(INDEX, MAX_FILE).await?;
        foreign = index.filter(|index| !index.is_empty() && !is_parquet_index(index)).map(|_| INDEX.to_owned());
    }
    foreign.map_or(Ok(ours), |key| refuse(&format!("it holds '{key}', which is not a file of references")))
}

/// Writes to a `folder` that holds no references. A lost file of rows reads as fill values, so the index comes last.
pub async fn write(joined: &Joined, folder: &Store, fill_store: Option<FillStore<'_>>) -> Result<Counts> {
    let (mut counts, mut writing) = (Counts::default(), FuturesUnordered::new());
    for array in &joined.arrays {
        let mut rows = Rows::new(joined, array, fill_store);
        for (number, positions) in rows.batches().enumerate() {
            let mut batch = Vec::new();
            for row in rows.batch(positions, &mut counts).await? {
                // Some readers fail on the null row that stands for an absent chunk.
                batch.push(if let Some(reference) = row { reference } else { rows.fill().await? });
            }
            if writing.len() == FILES_AT_ONCE {
                writing.try_next().await?;
            }
            let (folder, key) = (folder.clone(), format!("{}/refs.{number}.parq", array.name));
            let file = Spawned::new(async move {
                let encoded = tokio::task::spawn_blocking(move || encode(batch)).await?;
                folder.put(&key, encoded.map_err(|error| Error::system("encode references", error))?).await
            });
            writing.push(file.join());
        }
    }
    writing.try_collect::<()>().await?;
    folder.sync().await?;
    folder.put(INDEX, index(joined)).await?;
    folder.sync().await?;
    Ok(counts)
}

fn index(joined: &Joined) -> Bytes {
    let (mut index, mut metadata) = (Attributes::default(), Attributes::default());
    for (key, document) in &joined.documents {
        metadata.set_raw(key, raw(document));
    }
    index.set_raw("metadata", raw(&metadata));
    index.set("record_size", json!(BATCH));
    index.to_bytes().into()
}

fn encode(rows: Vec<Reference>) -> ParquetResult<Bytes> {
    let is_inline = |row: &Reference| matches!(row, Reference::Inline(_));
    let has_path: Vec<i16> = rows.iter().map(|row| (!is_inline(row)).into()).collect();
    let has_raw: Vec<i16> = rows.iter().map(|row| is_inline(row).into()).collect();
    let (mut paths, mut offsets, mut sizes, mut raws) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let range = if let Reference::Range(_, range) = &row { range.clone() } else { 0..0 };
        offsets.push(range.start as i64);
        sizes.push((range.end - range.start) as i64);
        match row {
            Reference::Object(url) | Reference::Range(url, _) => paths.push(ByteArray::from(url.into_bytes())),
            // Readers decode whatever starts like this, even in a binary column.
            Reference::Inline(chunk) if chunk.starts_with(b"base64:") => {
                raws.push(super::json::base64(&chunk).as_str().into())
            }
            Reference::Inline(chunk) => raws.push(ByteArray::from(chunk)),
        }
    }
    // A dictionary stores a repeated chunk of fill values once.
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        // Without a count of nulls, fastparquet reads integers as floats.
        .set_column_statistics_enabled("offset".into(), EnabledStatistics::Chunk)
        .set_column_statistics_enabled("size".into(), EnabledStatistics::Chunk)
        .set_dictionary_enabled(false)
        .set_column_dictionary_enabled("raw".into(), raws.len() > 1)
        .set_dictionary_page_size_limit(i32::MAX as usize);
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(SCHEMA)?), Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    column::<ByteArrayType>(&mut group, &paths, Some(&has_path))?;
    column::<Int64Type>(&mut group, &offsets, None)?;
    column::<Int64Type>(&mut group, &sizes, None)?;
    column::<ByteArrayType>(&mut group, &raws, Some(&has_raw))?;
    group.close()?;
    Ok(file.into_inner()?.into())
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: &[T::T],
    present: Option<&[i16]>,
) -> ParquetResult<()> {
    let mut column =
        group.next_column()?.ok_or_else(|| ParquetError::General("the schema lacks a column".to_owned()))?;
    column.typed::<T>().write_batch(values, present, None)?;
    column.close()
}
