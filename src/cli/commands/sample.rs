//! `rechunk sample`: a month of made-up global weather, laid out like ERA5.

use std::f32::consts::TAU;
use std::path::Path;
use std::{fs, io};

use rechunk::wording::quote;
use serde_json::{Map, Value, json};
use tracing::info;

use crate::cli::args::SampleArgs;
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::print_result;

const DIMS: [&str; 3] = ["time", "latitude", "longitude"];
const SHAPE: [usize; 3] = [744, 73, 144];
const HOURS_IN_CHUNK: usize = 6;
const DEGREES_APART: f32 = 2.5;
const ZSTD_LEVEL: i32 = 1;

pub fn run(SampleArgs { folder }: &SampleArgs) -> Result {
    let message = |problem: &dyn std::fmt::Display| format!("cannot write a sample to {}: {problem}", folder.display());
    let refused = |problem: &dyn std::fmt::Display| Failure::Refused(message(problem));
    if folder.to_string_lossy().contains("://") {
        return Err(refused(&"name a local folder; rechunk can then copy it to a bucket"));
    }
    let mut entries =
        fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder)).map_err(|error| refused(&error))?;
    if entries.next().is_some() {
        return Err(refused(&"it is not empty; name a new folder"));
    }
    write_dataset(folder).map_err(|error| Failure::Failed(message(&error)))?;

    // `.` has no name to put the target beside, and a leading `-` would be read as an option.
    let source = match folder.file_name() {
        Some(_) if !folder.to_string_lossy().starts_with('-') => folder.clone(),
        _ => fs::canonicalize(folder).map_err(|error| Failure::Failed(message(&error)))?,
    };
    let mut name = source.file_stem().unwrap_or_default().to_owned();
    name.push("-series.zarr");
    info!("wrote a month of hourly global maps to {}. To turn them into time series:", folder.display());
    print_result(&format!(
        "rechunk --source {} --target {} --chunks time=-1,latitude=10,longitude=10 --max-mem 200MB",
        quote(&source),
        quote(source.with_file_name(name))
    ))
}

struct Writer<'a> {
    root: &'a Path,
    metadata: Map<String, Value>,
}

fn write_dataset(root: &Path) -> io::Result<()> {
    let mut writer = Writer { root, metadata: Map::new() };
    let [hours, rows, columns] = SHAPE;
    let latitude: Vec<f32> = (0..rows).map(|row| 90.0 - DEGREES_APART * row as f32).collect();
    let longitude: Vec<f32> = (0..columns).map(|column| DEGREES_APART * column as f32).collect();

    let time = json!({"units": "hours since 2020-01-01 00:00:00", "calendar": "proleptic_gregorian"});
    writer.coordinate(0, "<i4", time, (0..hours as i32).flat_map(i32::to_le_bytes).collect())?;
    for (axis, degrees, units) in [(1, &latitude, "degrees_north"), (2, &longitude, "degrees_east")] {
        writer.coordinate(
            axis,
            "<f4",
            json!({"units": units}),
            degrees.iter().flat_map(|d| d.to_le_bytes()).collect(),
        )?;
    }

    // Each field is a mean that falls towards the poles, and a wave that travels round the globe.
    for (name, units, at_pole, to_equator, swing, crests, hours_round, step) in [
        ("2m_temperature", "K", 248.0, 52.0, 6.0, 1.0, 24.0, 1.0 / 16.0),
        ("surface_pressure", "Pa", 100_400.0, 700.0, 1500.0, 5.0, -170.0, 4.0),
    ] {
        writer.array(name, "<f4", &[0, 1, 2], json!({"units": units}))?;
        for chunk in 0..hours / HOURS_IN_CHUNK {
            let mut bytes = Vec::with_capacity(4 * HOURS_IN_CHUNK * rows * columns);
            for hour in chunk * HOURS_IN_CHUNK..(chunk + 1) * HOURS_IN_CHUNK {
                let phase = TAU * hour as f32 / hours_round;
                let wave: Vec<f32> = longitude.iter().map(|east| -(phase + crests * east.to_radians()).cos()).collect();
                for nearness in latitude.iter().map(|north| north.to_radians().cos()) {
                    for wave in &wave {
                        let value: f32 = at_pole + nearness * (to_equator + swing * wave);
                        bytes.extend_from_slice(&((value / step).round() * step).to_le_bytes());
                    }
                }
            }
            writer.chunk(&format!("{name}/{chunk}.0.0"), &bytes)?;
        }
    }
    writer.publish()
}

impl Writer<'_> {
    fn coordinate(&mut self, axis: usize, dtype: &str, attributes: Value, bytes: Vec<u8>) -> io::Result<()> {
        self.array(DIMS[axis], dtype, &[axis], attributes)?;
        self.chunk(&format!("{}/0", DIMS[axis]), &bytes)
    }

    fn array(&mut self, name: &str, dtype: &str, axes: &[usize], mut attributes: Value) -> io::Result<()> {
        let shape: Vec<usize> = axes.iter().map(|&axis| SHAPE[axis]).collect();
        let chunks =
            if let [_, rows, columns] = shape[..] { vec![HOURS_IN_CHUNK, rows, columns] } else { shape.clone() };
        let array = json!({
            "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "order": "C", "filters": null,
            "fill_value": (dtype == "<f4").then_some("NaN"), "compressor": {"id": "zstd", "level": ZSTD_LEVEL},
        });
        attributes["_ARRAY_DIMENSIONS"] = axes.iter().map(|&axis| DIMS[axis]).collect();
        self.metadata.insert(format!("{name}/.zattrs"), attributes);
        self.metadata.insert(format!("{name}/.zarray"), array);
        fs::create_dir(self.root.join(name))
    }

    fn chunk(&self, key: &str, bytes: &[u8]) -> io::Result<()> {
        let mut encoded = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
        zstd_safe::compress(&mut encoded, bytes, ZSTD_LEVEL)
            .map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
        fs::write(self.root.join(key), encoded)
    }

    /// After the chunks, so that an interrupted sample does not open.
    fn publish(mut self) -> io::Result<()> {
        self.metadata.insert(".zattrs".to_owned(), json!({"title": "Made-up weather from `rechunk sample`"}));
        self.metadata.insert(".zgroup".to_owned(), json!({"zarr_format": 2}));
        for (key, document) in &self.metadata {
            fs::write(self.root.join(key), format!("{document:#}"))?;
        }
        let consolidated = json!({"zarr_consolidated_format": 1, "metadata": self.metadata});
        fs::write(self.root.join(".zmetadata"), format!("{consolidated:#}"))
    }
}
