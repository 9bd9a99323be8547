use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use ::parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use ::parquet::file::writer::SerializedFileWriter;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use serde_json::json;

use super::splitter::Splitter;
use super::*;
use crate::budget::Pool;
use crate::error::Result;
use crate::store::access::Access;
use crate::store::handle::Store;
use crate::store::location::Location;
use crate::store::policy::Policy;
use crate::store::read::Read;
use crate::store::span::Part;

const DATA: &[u8] = b"0123456789abcdefghij";

fn folder_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("data_1.bin", DATA)].iter().chain(files) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

async fn open_at(path: &Path, index_memory: u64) -> Result<Store> {
    Store::open_source(&path.into(), &Policy { index_memory, ..Policy::default() }).await
}

async fn read_all(store: &Store, keys: &[&str]) -> Result<Vec<Option<String>>> {
    let reads = keys.iter().map(|key| Read { key: (*key).to_owned(), part: Part::Whole { limit: 24 } }).collect();
    let fetched = store.read(reads, Pool::new(1 << 20).buffer(4096).await?).await?;
    Ok(fetched.parts.iter().map(|part| Some(String::from_utf8_lossy(part.as_ref()?).into_owned())).collect())
}

fn texts<const N: usize>(texts: [&str; N]) -> Vec<Option<String>> {
    texts.iter().map(|text| (!text.is_empty()).then(|| (*text).to_owned())).collect()
}

async fn keys_under(store: &Store, folder: &str) -> Option<Vec<String>> {
    let mut keys = Vec::new();
    let mut visit = |entry: crate::store::Entry| {
        keys.push(entry.key);
        ControlFlow::Continue(())
    };
    let listed = store.try_list(folder, &mut visit).await.unwrap();
    keys.sort();
    listed.then_some(keys)
}

const VERSION_1: &str = r#"{"refs": {
    ".zattrs": {"x": NaN}, "a/0": ["{{u}}_1.bin", 1, 2], "a/1": ["data_1.bin", 4, 3], "a/2": "base64:aGk=",
    "a/3": "te\"xt}", "a/4": ["data_1.bin", 0, 1], "a b/0": ["data_1.bin"], "lost/0": ["gone.bin", 0, 1]},
    "gen": [{"key": "g/{{i}}", "url": "{{u}}_{{j}}.bin", "offset": "{{i * 5}}", "length": 2,
             "dimensions": {"i": {"stop": 4, "step": 2}, "j": [1]}}],
    "templates": {"u": "data"}, "version": 1}"#;

#[tokio::test]
async fn every_form_of_json_reference_reads() {
    let folder = folder_with(&[("r.json", VERSION_1.as_bytes()), ("v0.json", br#"{"refs/0": ["data_1.bin", 19, 1]}"#)]);
    let store = open_at(&folder.path().join("r.json"), 1 << 20).await.unwrap();
    let keys = [".zattrs", "a/0", "a/1", "a/2", "a/3", "a/4", "a/5", "a b/0", "g/0", "g/2"];
    let expected = texts([r#"{"x": NaN}"#, "12", "456", "hi", "te\"xt}", "0", "", "0123456789abcdefghij", "01", "ab"]);
    assert_eq!(read_all(&store, &keys).await.unwrap(), expected);
    assert_eq!(store.try_children("").await.unwrap().unwrap().folders, ["a", "a b", "g", "lost"]);
    assert_eq!(keys_under(&store, "g").await.unwrap(), ["g/0", "g/2"]);
    assert_eq!(keys_under(&store, "a b").await, None, "a whole object has no known size");
    assert!(read_all(&store, &["lost/0"]).await.unwrap_err().to_string().contains("gone.bin, which does not exist"));

    let inside = open_at(&folder.path().join("v0.json/refs"), 1 << 20).await.unwrap();
    assert_eq!(read_all(&inside, &["0"]).await.unwrap(), texts(["j"]));
}

#[tokio::test]
async fn bad_and_oversized_json_is_refused() {
    let many: serde_json::Map<_, _> = (0..20_000).map(|i| (format!("a/{i}"), json!(["data_1.bin", i, 1]))).collect();
    let endless = json!({"gen": [{"key": "{{i}}", "url": "u", "dimensions": {"i": {"stop": i64::MAX}}}]});
    for (text, expected) in [
        (json!(many).to_string(), "raise --max-mem"),
        (endless.to_string(), "raise --max-mem"),
        (r#"{"../x/0": "a"}"#.to_owned(), "leads outside"),
        (r#"{"version": 2}"#.to_owned(), "version 2"),
        (r#"{"a/0": ["f", -1, 2]}"#.to_owned(), "no kerchunk reference"),
        (r#"{"a/0": ["ftp://me:hunter2@host/f"]}"#.to_owned(), "ftp://…@host/f"),
        (r#"{"a/0": "x""#.to_owned(), "cut short"),
    ] {
        let folder = folder_with(&[("r.json", text.as_bytes())]);
        let error = open_at(&folder.path().join("r.json"), 1 << 20).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn remote_references_name_local_files_only_when_allowed() {
    let folder = folder_with(&[]);
    let remote = Arc::new(InMemory::new());
    let references = json!({"0": [folder.path().join("data_1.bin"), 2, 2]}).to_string();
    remote.put(&"r.json".into(), references.into()).await.unwrap();
    let (location, policy) = (Location::in_store(remote, "r.json"), Policy::default());
    assert!(Store::open_source(&location, &policy).await.unwrap_err().to_string().contains("--allow-local-references"));
    let allowed = location.with_access(Access::default().local_references(true));
    assert_eq!(read_all(&Store::open_source(&allowed, &policy).await.unwrap(), &["0"]).await.unwrap(), texts(["23"]));
}

#[tokio::test(start_paused = true)]
async fn neighbouring_ranges_are_one_request() {
    // With one request at a time, each taking a second of the paused clock, the clock counts them.
    let config = ThrottleConfig { wait_get_per_call: std::time::Duration::from_secs(1), ..Default::default() };
    let remote = Arc::new(ThrottledStore::new(InMemory::new(), config));
    let references = json!({"0": ["store:///d", 0, 3], "1": ["store:///d", 3, 1], "2": ["store:///d", 9, 4]});
    remote.put(&"r.json".into(), references.to_string().into()).await.unwrap();
    remote.put(&"d".into(), DATA.into()).await.unwrap();
    let policy = Policy { max_requests: 1, ..Policy::default() };
    let store = Store::open_source(&Location::in_store(remote, "r.json"), &policy).await.unwrap();
    let start = tokio::time::Instant::now();
    assert_eq!(read_all(&store, &["0", "1", "2"]).await.unwrap(), texts(["012", "3", "9abc"]));
    assert_eq!(start.elapsed().as_secs(), 1);
}

/// A path with an offset and a size, or inline bytes.
type Row = (Option<&'static str>, i64, i64, Option<&'static str>);

fn parquet_file(rows: &[Row]) -> Vec<u8> {
    let schema = "message refs { optional binary path (UTF8); required int64 offset; required int64 size; optional binary raw; }";
    let schema = ::parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for number in 0..4 {
        let mut column = group.next_column().unwrap().unwrap();
        if number % 3 == 0 {
            let texts = rows.iter().map(|row| if number == 0 { row.0 } else { row.3 });
            let levels: Vec<i16> = texts.clone().map(|text| text.is_some().into()).collect();
            let values: Vec<ByteArray> = texts.flatten().map(ByteArray::from).collect();
            column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
        } else {
            let values: Vec<i64> = rows.iter().map(|row| if number == 1 { row.1 } else { row.2 }).collect();
            column.typed::<Int64Type>().write_batch(&values, None, None).unwrap();
        }
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

const ROWS: [Row; 3] = [(Some("data_1.bin"), 2, 3, None), (None, 0, 0, None), (None, 0, 0, Some("raw"))];

#[tokio::test]
async fn parquet_rows_are_chunks_in_c_order() {
    let metadata =
        br#"{"record_size": 3, "metadata": {".zattrs": {"x": NaN}, "a/.zarray": {"shape": [2, 3], "chunks": [1, 2]},
        "lost/.zarray": "{\"shape\": [1], \"chunks\": [1]}", "crs/.zarray": {"shape": [], "chunks": []}}}"#;
    let (first, last) = (parquet_file(&ROWS), parquet_file(&[(Some("data_1.bin"), 10, 1, None), ROWS[1], ROWS[2]]));
    let folder = folder_with(&[("r/.zmetadata", metadata), ("r/a/refs.0.parq", &first), ("r/a/refs.1.parq", &last)]);
    let store = open_at(&folder.path().join("r"), 1 << 20).await.unwrap();
    let keys = ["a/0.0", "a/0.1", "a/1.0", "a/1.1", "a/2.0", "crs/0"];
    assert_eq!(read_all(&store, &keys).await.unwrap(), texts(["234", "", "raw", "a", "", ""]));
    assert_eq!(keys_under(&store, "a").await.unwrap(), ["a/.zarray", "a/0.0", "a/1.0", "a/1.1"]);
    assert!(read_all(&store, &[".zattrs"]).await.unwrap()[0].as_ref().unwrap().contains(": NaN"));
    assert!(read_all(&store, &["lost/0"]).await.unwrap_err().to_string().contains("refs.0.parq: it is missing"));
}

#[tokio::test]
async fn parquet_references_larger_than_the_cap_are_read_a_file_at_a_time() {
    let metadata = br#"{"record_size": 500, "metadata": {"a/.zarray": {"shape": [20000], "chunks": [1]}}}"#;
    let file = parquet_file(&[(Some("data_1.bin"), 7, 1, None); 500]);
    let names: Vec<String> = (0..40).map(|number| format!("r.parq/a/refs.{number}.parq")).collect();
    let files: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), &file[..])).collect();
    let folder = folder_with(&[&files[..], &[("r.parq/.zmetadata", metadata)]].concat());
    let store = open_at(&folder.path().join("r.parq"), 100_000).await.unwrap();
    assert_eq!(keys_under(&store, "").await.unwrap().len(), 20_001);
    assert_eq!(read_all(&store, &["a/0", "a/19999"]).await.unwrap(), texts(["7", "7"]));
    assert!(store.resident_bytes() <= 100_000);
}

#[test]
fn damaged_references_are_errors() {
    crate::testing::fuzz(&[VERSION_1.as_bytes()], |bytes| {
        let (mut splitter, mut parser) = (Splitter::new(1 << 16), json::Parser::new(1 << 16));
        let fed = bytes.chunks(7).try_for_each(|bytes| splitter.feed(bytes, |pair| parser.take(pair)));
        fed.and_then(|()| splitter.finish()).and_then(|()| parser.finish()).is_ok()
    });
    crate::testing::fuzz(&[&parquet_file(&ROWS)], |bytes| parquet::decode(bytes.to_vec().into(), 3, 1 << 20).is_ok());
}
