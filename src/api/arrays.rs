//! Small jobs without a record: describing a dataset, and moving an `ndarray` array to and from a store.

use std::ops::Range;

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::error::{Error, Result};
use crate::grid::Region;
use crate::job;
use crate::record::Options;
use crate::runtime::block_on;
use crate::setup::{JobSpec, Limits};
use crate::store::{Location, Policy, Store};
use crate::zarr::{self, Dataset, Info, NewArray};

mod sealed {
    pub trait Sealed: Copy + Send + Sync {
        /// NumPy's letter for the type.
        const KIND: char;
        fn append(self, bytes: &mut Vec<u8>);
        fn read(bytes: &[u8], big_endian: bool) -> Self;
    }
}

/// The types of [`write_array`] and [`read_region`]: integers of 8 to 64 bits, `f32` and `f64`.
pub trait Element: sealed::Sealed {}

macro_rules! elements {
    ($($kind:literal: $($type:ty),+;)+) => {$($(
        impl Element for $type {}

        impl sealed::Sealed for $type {
            const KIND: char = $kind;

            fn append(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }

            fn read(bytes: &[u8], big_endian: bool) -> Self {
                let bytes = std::array::from_fn(|at| bytes[at]);
                if big_endian { Self::from_be_bytes(bytes) } else { Self::from_le_bytes(bytes) }
            }
        }
    )+)+};
}

elements! {
    'u': u8, u16, u32, u64;
    'i': i8, i16, i32, i64;
    'f': f32, f64;
}

/// NumPy's name for `T`, without the byte order.
fn type_name<T: Element>() -> String {
    format!("{}{}", T::KIND, size_of::<T>())
}

async fn open(location: &Location) -> Result<(Store, Dataset, u64)> {
    let (options, meter) = (Options::default(), Default::default());
    let limits = Limits::anywhere(&options)?;
    let store = Store::open_source(location, &limits.policy(&options, &meter)).await?;
    store.check_readable().await?;
    let memory = limits.for_metadata(store.is_remote());
    let dataset = Dataset::open(&store, memory).await.map_err(Error::into_refusal)?;
    Ok((store, dataset, memory))
}

/// Describes the array, group, NetCDF file or archive at `location`. [`Job::info`](crate::Job::info) takes options.
pub fn info(location: impl Into<Location>) -> Result<Info> {
    block_on(info_async(location.into()))
}

/// [`info`] on the caller's runtime.
pub async fn info_async(location: impl Into<Location>) -> Result<Info> {
    job::info(&JobSpec::new(location.into())).await
}

/// Stores `values` as a Zarr v3 array with these `chunks`, compressed with zstd. `location` must be empty.
///
/// `dims` names each dimension, or is empty.
pub fn write_array<T: Element, D: Dimension>(
    location: impl Into<Location>,
    values: &ArrayRef<T, D>,
    chunks: &[u64],
    dims: &[&str],
) -> Result<()> {
    block_on(write_array_async(location.into(), values, chunks, dims))
}

/// [`write_array`] on the caller's runtime.
pub async fn write_array_async<T: Element, D: Dimension>(
    location: impl Into<Location>,
    values: &ArrayRef<T, D>,
    chunks: &[u64],
    dims: &[&str],
) -> Result<()> {
    let location = location.into();
    let store = Store::open(&location, "target", &Policy::default()).await?;
    store.check_writable().await?;
    if let Some(key) = store.first_key().await? {
        let problem = format!("it holds {key}: choose an empty place");
        return Err(Error::TargetInTheWay { target: location.to_string(), problem });
    }
    let mut bytes = Vec::with_capacity(values.len() * size_of::<T>());
    values.iter().for_each(|value| value.append(&mut bytes));
    let array = NewArray {
        dtype: format!("{}{}", if size_of::<T>() == 1 { '|' } else { '<' }, type_name::<T>()),
        shape: values.shape().iter().map(|&length| length as u64).collect(),
        chunks: chunks.to_vec(),
        dims: dims.iter().map(|&name| name.to_owned()).collect(),
        values: &bytes,
    };
    zarr::write_array(&store, array, &"zstd:1".parse()?).await
}

/// Reads one half-open range along each axis of the array at `location`, whose type must be `T`.
pub fn read_region<T: Element>(location: impl Into<Location>, region: &[Range<u64>]) -> Result<ArrayD<T>> {
    block_on(read_region_async(location.into(), region))
}

/// [`read_region`] on the caller's runtime.
pub async fn read_region_async<T: Element>(location: impl Into<Location>, region: &[Range<u64>]) -> Result<ArrayD<T>> {
    let location = location.into();
    let (store, dataset, memory) = open(&location).await?;
    let array = dataset.arrays.first().filter(|array| array.path.is_empty());
    let array = array.ok_or_else(|| Error::invalid("array", &location, "it is a group: name one of its arrays"))?;
    if array.dtype.get(1..) != Some(&type_name::<T>()) {
        let problem = format!("the array at {location} holds {}", array.dtype);
        return Err(Error::invalid("element type", std::any::type_name::<T>(), problem));
    }
    let region = Region(region.to_vec());
    let bytes = zarr::read_region(&store, array, &region, memory / 2).await?;
    let big_endian = array.dtype.starts_with('>');
    let values = bytes.chunks_exact(size_of::<T>()).map(|item| T::read(item, big_endian)).collect();
    let shape: Vec<usize> = region.shape().iter().map(|&length| length as usize).collect();
    ArrayD::from_shape_vec(shape, values).map_err(|error| Error::invalid("region", format!("{:?}", region.0), error))
}
