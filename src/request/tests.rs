//! Requests against small datasets on disk.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::error::Result;
use crate::store::{Policy, Store};
use crate::text::{join, tuple};
use crate::zarr::{Choice, Dataset};

struct Fixture(TempDir);

impl Fixture {
    fn new(attributes: Value) -> Self {
        Self(TempDir::new().unwrap()).group("", attributes)
    }

    fn put(&self, path: &str, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.0.path().join(path)).unwrap();
        std::fs::write(self.0.path().join(path).join(name), bytes).unwrap();
    }

    fn group(self, path: &str, attributes: Value) -> Self {
        self.put(path, ".zgroup", r#"{"zarr_format": 2}"#);
        self.put(path, ".zattrs", attributes.to_string());
        self
    }

    /// `axes` are names, lengths and chunk lengths.
    fn array(self, path: &str, dtype: &str, axes: &[(&str, u64, u64)], mut attributes: Value) -> Self {
        let (dims, shape, chunks): (Vec<&str>, Vec<u64>, Vec<u64>) = axes.iter().copied().collect();
        let zarray = json!({"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "order": "C",
            "fill_value": null, "compressor": null, "filters": null});
        if !dims.contains(&"") {
            attributes["_ARRAY_DIMENSIONS"] = json!(dims);
        }
        self.put(path, ".zarray", zarray.to_string());
        self.put(path, ".zattrs", attributes.to_string());
        self
    }

    fn coordinate(self, name: &str, values: impl IntoIterator<Item = f32>, attributes: Value) -> Self {
        let items: Vec<u8> = values.into_iter().flat_map(f32::to_le_bytes).collect();
        items.chunks(4).enumerate().for_each(|(index, item)| self.put(name, &index.to_string(), item));
        self.array(name, "<f4", &[(name, items.len() as u64 / 4, 1)], attributes)
    }

    /// 100 days from 2000-01-01, latitudes from 0.9 down to 0, and every tenth longitude.
    fn weather() -> Self {
        let grid = [("time", 100, 1), ("lat", 10, 10), ("lon", 36, 36)];
        Self::new(json!({}))
            .coordinate("time", (0..100u8).map(f32::from), json!({"units": "days since 2000-01-01", "bounds": "tb"}))
            .coordinate("lat", (0..10u8).rev().map(|tenths| f32::from(tenths) / 10.0), json!({}))
            .coordinate("lon", (0..36u8).map(|tens| f32::from(tens) * 10.0), json!({"units": "degrees_east"}))
            .array("tb", "<f4", &[("time", 100, 100), ("nv", 2, 2)], json!({}))
            .array("crs", "<i4", &[], json!({}))
            .array("mask", "|u1", &grid[1..], json!({}))
            .array("rain", "<f4", &grid, json!({}))
            .array("t2m", "<f4", &grid, json!({"grid_mapping": "crs: lat lon"}))
    }

    /// `options` are as on the command line, with `{task}` for a target of parts.
    async fn resolve(&self, options: &str) -> Result<Outcome> {
        let mut request = Request::default();
        for (option, value) in options.split("--").filter_map(|option| option.trim().split_once(' ')) {
            match option {
                "chunks" => request.chunks.push(value.parse()?),
                "shards" => request.shards.push(value.parse()?),
                "chunk-size" => request.chunk_size = value.parse().ok(),
                "vars" => request.vars.push(value.to_owned()),
                "isel" => request.selections.push(Selection::by_index(value)?),
                "sel" => request.selections.push(Selection::by_label(value)?),
                "split" => request.split = Some(value.parse()?),
                other => assert_eq!(other, "target"),
            }
        }
        assert_eq!(serde_json::from_value::<Request>(json!(request)).unwrap(), request);
        let store = Store::open(&self.0.path().into(), "source", &Policy::default()).await?;
        let dataset = Dataset::open(&store, 1 << 30).await?;
        Ok(Outcome {
            resolved: resolve(&store, &dataset, &request, options.contains("{task}"), &Default::default(), 1 << 30)
                .await?,
            dataset,
        })
    }

    async fn refuses(&self, cases: &[(&str, &str)]) {
        for (options, told) in cases {
            let error = self.resolve(options).await.err().map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains(told), "{options}: {error}");
        }
    }
}

struct Outcome {
    dataset: Dataset,
    resolved: Resolved,
}

impl Outcome {
    fn position(&self, path: &str) -> usize {
        self.resolved.choices.iter().position(|choice| self.dataset.arrays[choice.array].path == path).unwrap()
    }

    fn of(&self, path: &str) -> &Choice {
        &self.resolved.choices[self.position(path)]
    }

    fn paths(&self) -> String {
        join(self.resolved.choices.iter().map(|choice| &self.dataset.arrays[choice.array].path), " ")
    }

    /// Such as `t2m(1, 2) in (2, 4)`, for each array that `expected` names.
    fn layouts(&self, expected: &[&str]) -> Vec<String> {
        let layout = |path: &str| {
            let Choice { chunks, shards, .. } = self.of(path);
            format!("{path}{}{}", tuple(chunks), join(shards.iter().map(|shards| format!(" in {}", tuple(shards))), ""))
        };
        expected.iter().map(|expected| layout(expected.split_once('(').unwrap().0)).collect()
    }
}

#[tokio::test]
async fn chunks_and_shards() {
    let weather = Fixture::weather();
    for (options, expected) in [
        ("--chunks time=-1,lat=4", &["t2m(100, 4, 36)", "mask(4, 36)", "lat(10)", "time(100)", "crs()"][..]),
        ("--chunks 7,99,5", &["t2m(7, 10, 5)", "mask(10, 36)", "tb(100, 2)"]),
        ("--chunks t2m:lat=2 --chunks time=5 --chunks time:8", &["t2m(1, 2, 36)", "rain(5, 10, 36)", "time(8)"]),
        ("--chunks time=-1,lat=auto,lon=auto --chunk-size 10000", &["t2m(100, 5, 5)"]),
        ("--chunk-size 4000", &["t2m(10, 10, 9)"]),
        ("--isel lon=0:5 --chunks time=2", &["t2m(2, 10, 5)"]),
        (
            "--chunks time=7,lat=4,lon=6 --shards time=-1,lat=64,lon=12",
            &["t2m(7, 4, 6) in (105, 12, 12)", "lat(10)", "crs()"],
        ),
        ("--chunks time=5 --shards time=10", &["t2m(5, 10, 36) in (10, 10, 36)", "mask(10, 36)"]),
        ("--chunks time=auto --chunk-size 20000 --shards time=30", &["t2m(10, 10, 36) in (30, 10, 36)"]),
        ("--chunks time=-1 --split time=30", &["t2m(30, 10, 36)", "time(100)"]),
        ("--chunks time=-1 --split time=30 --target {task}", &["t2m(30, 10, 36)", "time(30)"]),
        ("--chunks time=auto --chunk-size 20000 --split time=30", &["t2m(10, 10, 36)"]),
    ] {
        assert_eq!(weather.resolve(options).await.unwrap().layouts(expected), expected, "{options}");
    }
}

#[tokio::test]
async fn mistakes_are_refused_with_a_remedy() {
    let cases = [
        ("--chunks tim=5", "did you mean 'time'?"),
        ("--chunks t2:5,5,5", "did you mean 't2m'?"),
        ("--vars rian", "did you mean 'rain'?"),
        ("--chunks mask:time=5", "'mask' has no dimension 'time', only (lat, lon)"),
        ("--chunks 5", "has 3 dimensions, (time, lat, lon)"),
        ("--chunks time=7 --shards time=20", "try 21"),
        ("--isel time=100:", "has the indices 0:100"),
        ("--sel time=1999", "from 2000-01-01T00:00:00 to 2000-04-09T00:00:00"),
        ("--isel 0=0:10", "that axis has a name"),
        ("--sel lat=5..6", "10 values from 0 to 0.9"),
        ("--sel time=2000-02-30", "not a date"),
        ("--sel nv=0", "no coordinate for 'nv'"),
        ("--sel lat=0..1 --isel lat=0:2", "selected twice"),
        ("--chunks time=7 --split time=30", "--split time=28"),
        ("--vars mask --split time=30", "none of the selected arrays"),
        ("--target {task}", "--split is needed"),
    ];
    Fixture::weather().refuses(&cases).await;
}

#[tokio::test]
async fn variables_bring_what_describes_them() {
    let weather = Fixture::weather();
    assert_eq!(weather.resolve("--vars t2m").await.unwrap().paths(), "crs lat lon t2m tb time");
    assert_eq!(weather.resolve("--vars mask --chunks time=5 --isel time=0:5").await.unwrap().paths(), "lat lon mask");
}

#[tokio::test]
async fn labels_become_ranges() {
    let outcome = Fixture::weather().resolve("--sel time=2000-03..2000-02,lat=0.1..0.3,lon=-20..10").await.unwrap();
    assert_eq!(format!("{:?}", outcome.of("t2m").picks), "[31:91, 6:9, 34:36+0:2]");
    assert!(outcome.of("t2m").rewrite.is_none());
    for (index, shifted) in [(34, -20.0), (1, 10.0)] {
        let mut item = (index as f32 * 10.0).to_le_bytes();
        outcome.of("lon").rewrite.as_ref().unwrap()(&[index], &[1], &[0], &mut item);
        assert_eq!(f32::from_le_bytes(item), shifted);
    }
}

#[tokio::test]
async fn lists_and_steps_become_picks() {
    let weather = Fixture::weather();
    let outcome =
        weather.resolve("--isel time=::7 --sel time=2000-02..,lat=[0.1,0.9,0.7],lon=-20..30::2").await.unwrap();
    assert_eq!(format!("{:?}", outcome.of("t2m").picks), "[31:95:7, 0:3:2&8:9, 34:35+0:3:2]");
    let warnings = weather.resolve("--sel time=[2000-02,2000-03-05]").await.unwrap().resolved.warnings;
    assert!(warnings.len() == 1 && warnings[0].contains("write 2000-02..2000-02"), "{warnings:?}");
    let cases = [
        ("--sel lat=[0.1,0.26]", "'0.26' is not on the axis, where the nearest labels are 0.3 and 0.2"),
        ("--sel lon=14", "nearest labels are 10 and 20"),
        ("--sel time=[1999-12-30]", "are 2000-01-01T00:00:00 and 2000-01-02T00:00:00"),
        ("--sel lon=[10,1..2]", "one of its ranges selects nothing"),
        ("--isel time=::2 --isel time=::3", "selected twice"),
    ];
    weather.refuses(&cases).await;
}

#[tokio::test]
async fn parts_cut_the_selection_even_across_the_seam() {
    let outcome = Fixture::weather().resolve("--sel lon=-40..20 --split lon=3 --target {task}").await.unwrap();
    let slabs = (0..3).map(|task| format!("{:?}", outcome.resolved.part(task)[outcome.position("mask")].picks[1]));
    assert_eq!(join(slabs, " "), "32:35 35:36+0:2 2:3");
    assert_eq!(outcome.resolved.slabs.unwrap().count, 3);
}

#[tokio::test]
async fn odd_requests_get_warnings() {
    let weather = Fixture::weather();
    for (options, told) in [
        ("--chunks 1,1,1", "'rain' gets 36000 chunks of only 4 B"),
        ("--chunks time=7 --split time=30 --target {task}", "cannot join the parts"),
        ("--sel lon=350..10", "write -10..10"),
        ("--chunks time=5 --chunk-size 100", "no effect"),
    ] {
        let warnings = weather.resolve(options).await.unwrap().resolved.warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(told), "{options}: {warnings:?}");
    }
}

#[tokio::test]
async fn a_pyramid_stays_true() {
    let axes = ["t", "c", "x"].map(|name| json!({"name": name}));
    let multiscales = json!([{"version": "0.4", "axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}]);
    let image = Fixture::new(json!({"multiscales": multiscales, "omero": {}}))
        .array("0", "<u2", &[("", 4, 1), ("", 2, 1), ("", 100, 100)], json!({}))
        .array("1", "<u2", &[("", 4, 1), ("", 2, 1), ("", 50, 50)], json!({}));
    let expected = ["0(1, 1, 64)", "1(1, 1, 50)"];
    assert_eq!(image.resolve("--chunks x=64 --isel t=0:2").await.unwrap().layouts(&expected), expected);
    let cases = [
        ("--isel x=0:10", "different scales along 'x'"),
        ("--isel c=0:1", "every channel"),
        ("--isel t=::2", "spacing of the elements along 't'"),
        ("--isel t=1:3", "first element along 't'"),
        ("--vars 0", "lists '1'"),
        ("--split t=2 --target {task}", "wrong in each part"),
        ("--split x=10", "use --tasks"),
    ];
    image.refuses(&cases).await;
}
