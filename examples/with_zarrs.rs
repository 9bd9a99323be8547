//! Writes an array with zarrs, rechunks it in the same storage, and reads it back with zarrs.
//!
//!     cargo run --example with_zarrs

use std::sync::Arc;

use rechunk::zarrs::array::codec::GzipCodec;
use rechunk::zarrs::array::{Array, ArrayBuilder, data_type};
use rechunk::zarrs::storage::store::MemoryStore;
use rechunk::{Job, Location};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let storage = Arc::new(MemoryStore::new());

    let maps = ArrayBuilder::new([365, 45, 90], [1, 45, 90], data_type::float32(), f32::NAN)
        .bytes_to_bytes_codecs(vec![Arc::new(GzipCodec::new(1)?)])
        .dimension_names(Some(["time", "lat", "lon"]))
        .build(storage.clone(), "/maps")?;
    maps.store_metadata()?;
    for day in 0..365 {
        let kelvin: Vec<f32> = (0..45 * 90).map(|cell| 288.0 - (cell / 90) as f32 + day as f32 / 100.0).collect();
        maps.store_chunk(&[day, 0, 0], kelvin)?;
    }

    let report = Job::new(Location::in_zarrs(storage.clone(), "maps"), Location::in_zarrs(storage.clone(), "series"))
        .chunks("time=-1,lat=10,lon=10".parse()?)
        .max_mem("128MB".parse()?)
        .run()?;
    println!("wrote {} chunks in {:.2} s", report.objects_written, report.seconds);

    let (series, one_place) = (Array::open(storage, "/series")?, [0..365, 20..21, 40..41]);
    let year: Vec<f32> = series.retrieve_array_subset(&one_place)?;
    assert_eq!(year, maps.retrieve_array_subset::<Vec<f32>>(&one_place)?);
    println!("zarrs reads the whole year at one place from one chunk: {} values", year.len());
    Ok(())
}
