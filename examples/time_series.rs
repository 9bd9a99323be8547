//! Turns a stack of maps into time series in the caller's own object store, and reads one of them back.
//!
//!     cargo run --example time_series

use std::sync::Arc;

use rechunk::ndarray::{Array3, s};
use rechunk::object_store::{ObjectStore, memory::InMemory};
use rechunk::{Job, Location, Size};

fn main() -> rechunk::Result<()> {
    let store: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
    let maps = Location::in_store(store.clone(), "maps.zarr");
    let series = Location::in_store(store, "series.zarr");

    let kelvin = Array3::from_shape_fn((365, 90, 180), |(day, row, _)| {
        288.0 - row as f32 / 3.0 - 10.0 * (day as f32 / 365.0 * std::f32::consts::TAU).cos()
    });
    rechunk::write_array(maps.clone(), &kelvin, &[1, 90, 180], &["time", "lat", "lon"])?;

    let job = Job::new(maps, series.clone())
        .chunks("time=-1,lat=10,lon=10".parse()?)
        .max_mem("128MB".parse()?)
        .observe(|progress| eprintln!("{}: {} of {}", progress.stage, Size(progress.done), Size(progress.total)));

    let plan = job.plan()?;
    println!("plan: {}, at most {} of memory", plan.arrays[0].strategy, Size(plan.peak_memory_bytes));
    let report = job.run()?;
    println!("wrote {} chunks in {:.2} s", report.objects_written, report.seconds);

    let one_place = rechunk::read_region::<f32>(series, &[0..365, 45..46, 90..91])?;
    assert_eq!(one_place, kelvin.slice(s![.., 45..46, 90..91]).into_dyn());
    println!("one chunk holds the whole year at one place: {} values", one_place.len());
    Ok(())
}
