use serde_json::{Value, json};

use super::convert::Target;
use super::*;
use crate::error::{Error, ErrorKind, Result};
use crate::grid::Region;
use crate::json::Object;
use crate::store::{Policy, Store};

const MEMORY: u64 = 64 << 20;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new(documents: &[(&str, Value)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        documents.iter().for_each(|(key, document)| folder.put(key, document.to_string().as_bytes()));
        folder
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        let path = self.0.path().join(key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    async fn store(&self) -> Store {
        Store::open(&self.0.path().into(), "source", &Policy::default()).await.unwrap()
    }

    async fn open(&self) -> Result<Dataset> {
        Dataset::open(&self.store().await, MEMORY).await
    }

    async fn convert(&self, format: Option<ZarrFormat>) -> Result<Target> {
        let dataset = self.open().await?;
        let choices: Vec<_> = dataset.arrays.iter().enumerate().map(|(at, array)| Choice::whole(at, array)).collect();
        convert(&dataset, &choices, format)
    }

    async fn values(&self) -> Vec<u8> {
        let array = &self.open().await.unwrap().arrays[0];
        read_region(&self.store().await, array, &Region::whole(&array.shape), MEMORY).await.unwrap()
    }
}

fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

fn v2(changes: Value) -> Value {
    let base = json!({"zarr_format": 2, "shape": [4], "chunks": [2], "dtype": "<f4", "fill_value": 0, "order": "C",
        "compressor": null, "filters": null});
    merged(base, changes)
}

fn v3(changes: Value) -> Value {
    let base = json!({"zarr_format": 3, "node_type": "array", "shape": [4], "data_type": "int16", "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4]}}, "codecs": [{"name": "bytes"}],
        "chunk_key_encoding": {"name": "default"}});
    merged(base, changes)
}

fn group() -> Value {
    json!({"zarr_format": 2})
}

fn sharding(chunk: u64, codecs: Value) -> Value {
    json!({"name": "sharding_indexed", "configuration": {"chunk_shape": [chunk], "codecs": codecs}})
}

fn document(target: &Target, key: &str) -> Value {
    serde_json::from_slice(&target.documents.iter().find(|document| document.key == key).unwrap().bytes).unwrap()
}

#[tokio::test]
async fn groups_are_published_after_what_they_hold() {
    let folder = Folder::new(&[
        (".zgroup", group()),
        (".zmetadata", json!({"metadata": {"stale/.zarray": v2(json!({}))}})),
        ("g/.zgroup", group()),
        ("g/é a/.zarray", v2(json!({"extra": 1}))),
        ("g/é a/.zattrs", json!({"units": "K"})),
        ("h/.zgroup", group()),
        ("h/odd/.zarray", v2(json!({"compressor": {"id": "zfpy"}}))),
        ("out.rechunk/.zgroup", group()),
        ("notes/readme", json!(1)),
    ]);
    let error = folder.convert(None).await.unwrap_err().to_string();
    assert!(error.contains("'h/odd'") && error.contains("'zfpy'") && error.contains("--vars"), "{error}");

    let dataset = folder.open().await.unwrap();
    let target = convert(&dataset, &[Choice::whole(0, &dataset.arrays[0])], None).unwrap();
    let keys: Vec<&str> = target.documents.iter().map(|document| document.key.as_str()).collect();
    assert_eq!(keys, ["g/é a/.zattrs", "g/é a/.zarray", "g/.zgroup", ".zgroup", ".zmetadata"]);
    assert_eq!(document(&target, ".zmetadata")["metadata"]["g/é a/.zarray"], v2(json!({"extra": 1})));
    assert_eq!(dataset.attachments.iter().map(|file| &file.key).collect::<Vec<_>>(), ["notes/readme"]);
}

#[tokio::test]
async fn masks_and_names_survive_both_conversions() {
    let names = json!({"_ARRAY_DIMENSIONS": ["x"]});
    let folder = Folder::new(&[(".zarray", v2(json!({"fill_value": -9999.0}))), (".zattrs", names.clone())]);
    let there = document(&folder.convert(Some(ZarrFormat::V3)).await.unwrap(), "zarr.json");
    assert_eq!(
        (&there["dimension_names"], &there["attributes"]),
        (&json!(["x"]), &json!({"_FillValue": "AAAAAICHw8A="}))
    );

    let folder = Folder::new(&[("zarr.json", merged(there, json!({"fill_value": "NaN"})))]);
    let back = folder.convert(Some(ZarrFormat::V2)).await.unwrap();
    assert_eq!((&document(&back, ".zarray")["fill_value"], document(&back, ".zattrs")), (&json!(-9999.0), names));
    assert_ne!(back.transfers[0].source.fill, back.transfers[0].target.fill);

    let unmasked = Folder::new(&[("zarr.json", v3(json!({"dimension_names": ["x"]})))]);
    assert!(!unmasked.convert(Some(ZarrFormat::V2)).await.unwrap().transfers[0].target.has_fill);
}

#[tokio::test]
async fn packed_items_move_unless_an_absent_chunk_cannot_be_packed() {
    let filter = json!([{"id": "fixedscaleoffset", "offset": 100, "scale": 2, "dtype": "<f4", "astype": "|u1"}]);
    let folder = Folder::new(&[(".zarray", v2(json!({"filters": filter})))]);
    folder.put("0", &[1, 4]);
    let target = folder.convert(None).await.unwrap();
    assert_eq!((target.transfers[0].source.item, &document(&target, ".zarray")["filters"]), (Some(4), &Value::Null));
    assert_eq!(folder.values().await, [100.5f32, 102.0, 0.0, 0.0].map(f32::to_le_bytes).concat());

    folder.put("1", &[0, 0]);
    let target = folder.convert(None).await.unwrap();
    assert_eq!((target.transfers[0].source.item, &document(&target, ".zarray")["filters"]), (Some(1), &filter));
    assert!(!target.transfers[0].target.has_fill);
}

#[tokio::test]
async fn shards_inside_shards_read() {
    let shard = |count: u64, body: &[u8], ranges: &[Option<std::ops::Range<u64>>]| {
        let shards = Shards::new(&[count], &[1]).unwrap();
        let mut index = vec![0; shards.index_len() as usize];
        shards.encode_index(ranges, &mut index);
        [body, &index].concat()
    };
    let codecs =
        json!([sharding(2, json!([sharding(1, json!([{"name": "bytes", "configuration": {"endian": "big"}}]))]))]);
    let folder = Folder::new(&[("zarr.json", v3(json!({"codecs": codecs, "fill_value": 7})))]);
    let inner = shard(2, &[1, 2], &[None, Some(0..2)]);
    folder.put("c/0", &shard(2, &inner, &[None, Some(0..inner.len() as u64)]));
    assert_eq!(folder.values().await, [0, 7, 0, 7, 0, 7, 1, 2]);
    let target = folder.convert(None).await.unwrap();
    assert_eq!(
        document(&target, "zarr.json")["codecs"],
        json!([{"name": "bytes", "configuration": {"endian": "big"}}])
    );
}

#[tokio::test]
async fn ome_metadata_moves_between_its_versions_or_is_refused() {
    let image = |version: &str| json!({"multiscales": [{"axes": [{"name": "x", "type": "space"}], "datasets": [{"path": "0"}], "version": version}]});
    let folder = Folder::new(&[(".zgroup", group()), (".zattrs", image("0.4")), ("0/.zarray", v2(json!({})))]);
    assert_eq!(folder.open().await.unwrap().arrays[0].dims, [Some("x".to_owned())]);
    let there = folder.convert(Some(ZarrFormat::V3)).await.unwrap();
    assert_eq!(document(&there, "zarr.json")["attributes"]["ome"]["version"], "0.5");
    assert_eq!(document(&there, "0/zarr.json")["dimension_names"], json!(["x"]));

    let converted = Folder::new(&[]);
    there.documents.iter().for_each(|document| converted.put(&document.key, &document.bytes));
    let back = converted.convert(Some(ZarrFormat::V2)).await.unwrap();
    assert_eq!(document(&back, ".zattrs"), image("0.4"));
    assert_eq!(document(&back, "0/.zarray")["dimension_separator"], "/");

    folder.put(".zattrs", image("0.3").to_string().as_bytes());
    assert!(folder.convert(Some(ZarrFormat::V3)).await.unwrap_err().to_string().contains("OME-Zarr 0.3"));
}

#[tokio::test]
async fn what_is_past_a_limit_or_no_zarr_is_refused_by_name() {
    let big = 1u64 << 40;
    for (key, document, expected) in [
        (".zarray", v2(json!({"shape": [big, big], "chunks": [1, 1]})), "overflows"),
        (".zarray", v2(json!({"shape": [0, big, big], "chunks": [0, 1, 1]})), "overflows"),
        (".zarray", v2(json!({"shape": [big], "chunks": [big]})), "64 GiB"),
        (".zarray", v2(json!({"shape": vec![1; 33], "chunks": vec![1; 33]})), "limit of 32"),
        (".zarray", v2(json!({"chunks": [0]})), "do not suit"),
        (".zarray", v2(json!({"dtype": "|S99999999999"})), "4 MiB"),
        (".zarray", v2(json!({"dtype": "<q7"})), "<q7"),
        (".zarray", v2(json!({"pad": "x".repeat(40 << 20)})), "--max-mem"),
        ("zarr.json", v3(json!({"codecs": [sharding(3, json!(["bytes"]))]})), "no multiple"),
        ("zarr.json", v3(json!({"codecs": ["gzip", "bytes"]})), "out of place"),
        ("zarr.json", v3(json!({"novel": {}})), "'novel'"),
        ("zarr.json", v3(json!({"chunk_grid": {"name": "rectilinear"}})), "'rectilinear'"),
        (".zmetadata", json!({"metadata": {".zgroup": group(), "../x/.zarray": v2(json!({}))}}), "leads outside"),
        ("attributes.json", json!({"n5": "4.0.0"}), "N5"),
        ("inner/.zgroup", group(), "inside it"),
        ("era5.grib", json!(0), "GRIB"),
    ] {
        let error = Folder::new(&[(key, document)]).convert(None).await.unwrap_err();
        assert!(error.to_string().contains(expected) && error.kind() == ErrorKind::Refused, "{expected}: {error}");
    }

    let folder = Folder::new(&[(".zgroup", group())]);
    folder.put("file", b"II*\0");
    let error = Dataset::open(&folder.store().await.sub("file"), MEMORY).await.unwrap_err();
    assert!(matches!(error, Error::NoDataset { hint, .. } if hint.contains("TIFF")));
    ["a", "b"].iter().for_each(|name| std::os::unix::fs::symlink(".", folder.0.path().join(name)).unwrap());
    assert_eq!(folder.open().await.unwrap().groups.len(), 1, "links that lead back are not followed");
    (1..=34).for_each(|depth| folder.put(&format!("{}.zgroup", "g/".repeat(depth)), group().to_string().as_bytes()));
    assert!(folder.open().await.unwrap_err().to_string().contains("nested deeper"));
}

#[tokio::test]
async fn a_written_array_reads_back() {
    let values: Vec<u8> = (0..35).collect();
    let folder = Folder::new(&[]);
    let array =
        NewArray { dtype: "|u1".to_owned(), shape: vec![5, 7], chunks: vec![2, 3], dims: Vec::new(), values: &values };
    write_array(&folder.store().await, array, &"zstd:1".parse().unwrap()).await.unwrap();
    assert_eq!(folder.values().await, values);
    let array = &folder.open().await.unwrap().arrays[0];
    let part = read_region(&folder.store().await, array, &Region(vec![3..5, 5..7]), MEMORY).await.unwrap();
    assert_eq!(part, [26, 27, 33, 34]);
}

#[test]
fn arbitrary_metadata_never_panics() {
    let scale = json!({"id": "fixedscaleoffset", "offset": 1, "scale": 10, "dtype": ">f8", "astype": "<i2"});
    let transpose = json!({"name": "transpose", "configuration": {"order": [0]}});
    let documents = [
        v2(json!({"dtype": ">f8", "filters": [scale, {"id": "delta", "dtype": "<i2"}], "compressor": {"id": "zlib"}})),
        v2(json!({"dtype": [["a", ">i2"], ["b", "<U2", [1]]], "fill_value": "AAAA", "order": "F"})),
        v2(json!({"dtype": "|O", "filters": [{"id": "vlen-utf8"}], "shape": [0, 3], "chunks": [0, 2]})),
        v3(json!({"codecs": [transpose, sharding(2, json!(["bytes", "crc32c"])), "zstd"], "dimension_names": ["x"]})),
        v3(json!({"codecs": [sharding(2, json!(["bytes"]))], "data_type": "complex64", "fill_value": ["NaN", 1]})),
    ];
    let documents = documents.map(|document| document.to_string());
    crate::testing::fuzz_text(&documents.each_ref().map(String::as_str), |text| {
        let format = if text.contains("node_type") { ZarrFormat::V3 } else { ZarrFormat::V2 };
        let fields = Object::parse(text.as_bytes(), MEMORY);
        let Ok(array) = fields.and_then(|fields| Array::parse("", format, fields, Object::default())) else {
            return false;
        };
        let choices = [Choice::whole(0, &array)];
        let dataset = Dataset { arrays: vec![array], ..Dataset::new(format) };
        assert_eq!(Info::of(&dataset, None).arrays.len(), 1);
        [ZarrFormat::V2, ZarrFormat::V3].map(|to| convert(&dataset, &choices, Some(to)).is_ok()) == [true; 2]
    });
}
