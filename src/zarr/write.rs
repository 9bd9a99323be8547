//! Writes arrays that are whole in memory.

use bytes::Bytes;
use serde_json::{Value, json};

use super::array::Array;
use super::choice::Choice;
use super::codec::Compressor;
use super::convert::convert;
use super::dataset::Dataset;
use super::dimensions::DIMENSIONS;
use super::encoding::Encoding;
use super::format::ZarrFormat;
use super::read::zeroed;
use crate::block::{self, Layout};
use crate::error::{Error, Result};
use crate::grid::{Region, product};
use crate::json::Object;
use crate::store::Store;
use crate::text::tuple;

const BATCH_BYTES: usize = 16 << 20;
const BATCH_CHUNKS: usize = 256;

#[derive(Debug, Clone)]
pub struct NewArray<'a> {
    /// NumPy's type string.
    pub dtype: String,
    pub shape: Vec<u64>,
    pub chunks: Vec<u64>,
    /// None, or one for each axis.
    pub dims: Vec<String>,
    /// In C order.
    pub values: &'a [u8],
}

/// Writes a Zarr v3 array, metadata last.
pub async fn write_array(store: &Store, array: NewArray<'_>, compressor: &Compressor) -> Result<()> {
    let mut dataset = Dataset::new(ZarrFormat::V2);
    dataset.arrays.push(array.describe()?);
    let choice = Choice { compressor: Some(compressor.clone()), ..Choice::whole(0, &dataset.arrays[0]) };
    let target = convert(&dataset, &[choice], Some(ZarrFormat::V3))?;
    write_chunks(store, &array, &target.transfers[0].target).await?;
    for level in target.documents.chunk_by(|a, b| a.level == b.level) {
        store.sync().await?;
        store.put_many(level.iter().map(|document| (document.key.clone(), document.bytes.clone())).collect()).await?;
    }
    store.sync().await
}

impl NewArray<'_> {
    fn describe(&self) -> Result<Array> {
        let invalid = |problem: String| Error::invalid("array of", &self.dtype, problem);
        let (mut fields, mut attributes) = (Object::default(), Object::default());
        fields.set("zarr_format", json!(2));
        fields.set("dtype", json!(self.dtype));
        fields.set("shape", json!(self.shape));
        fields.set("chunks", json!(self.chunks));
        fields.set("order", json!("C"));
        fields.set("fill_value", Value::Null);
        if self.dims.len() == self.shape.len() {
            attributes.set(DIMENSIONS, json!(self.dims));
        } else if !self.dims.is_empty() {
            return Err(invalid(format!(
                "the names {} do not suit the shape {}",
                tuple(&self.dims),
                tuple(&self.shape)
            )));
        }
        let array = Array::parse("", ZarrFormat::V2, fields, attributes).map_err(invalid)?;
        if product(&self.shape) * array.values()?.fill.len() as u64 != self.values.len() as u64 {
            return Err(invalid(format!("{} bytes do not fill the shape {}", self.values.len(), tuple(&self.shape))));
        }
        Ok(array)
    }
}

async fn write_chunks(store: &Store, array: &NewArray<'_>, encoding: &Encoding) -> Result<()> {
    let Encoding { chunks, order, fill, codecs, .. } = encoding;
    let (whole, len) = (Region::whole(&array.shape), product(chunks) * fill.len() as u64);
    if whole.is_empty() {
        return Ok(());
    }
    let from = Layout::plain(&whole, order, fill.len());
    let (mut chunk, mut scratch) = (zeroed(len)?, zeroed(codecs.encode_scratch(len))?);
    let mut encoded = zeroed(codecs.max_encoded(len))?;
    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
    for index in Region::whole(&encoding.objects()).indices() {
        block::fill(&mut chunk, fill);
        block::copy(array.values, &from, &mut chunk, &Layout::plain(&Region::cell(&index, chunks), order, fill.len()));
        if encoding.has_fill && block::is_filled(&chunk, fill) {
            continue;
        }
        let key = encoding.key(&index);
        let size = codecs
            .encode(&chunk, &mut encoded, &mut scratch)
            .map_err(|problem| Error::chunk(store.url(&key), problem))?;
        batch.push((key, Bytes::copy_from_slice(&encoded[..size])));
        batch_bytes += size;
        if batch_bytes >= BATCH_BYTES || batch.len() >= BATCH_CHUNKS {
            store.put_many(std::mem::take(&mut batch)).await?;
            batch_bytes = 0;
        }
    }
    store.put_many(batch).await
}
