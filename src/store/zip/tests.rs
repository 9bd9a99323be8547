use std::io::{Cursor, Write};

use zip::CompressionMethod::{Deflated, Stored};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::error::Result;
use crate::store::handle::Store;
use crate::store::policy::Policy;
use crate::store::span::Part;

pub fn archive(members: &[(&str, &[u8])], deflate: bool, zip64: bool) -> Vec<u8> {
    let options = SimpleFileOptions::default().compression_method(if deflate { Deflated } else { Stored });
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, options.large_file(zip64)).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

async fn open(zip: &[u8], inside: &str, policy: &Policy) -> Result<(Store, tempfile::TempDir)> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.zip"), zip).unwrap();
    Ok((Store::open_source(&folder.path().join("data.zip").join(inside).into(), policy).await?, folder))
}

#[tokio::test]
async fn members_and_their_ranges_are_read_however_they_are_packed() {
    let mut random = fastrand::Rng::with_seed(1);
    let chunk: Vec<u8> = (0..1_500_000).map(|_| random.u8(..32)).collect();
    let members: [(&str, &[u8]); 4] =
        [("x.zarr/.zgroup", b"{}"), ("x.zarr\\a\\0", &chunk), ("x.zarr/a.b", b""), ("__MACOSX/._x", b"")];
    for (deflate, zip64) in [(false, false), (false, true), (true, false), (true, true)] {
        let zip = [b"#!/bin/sh\n", &archive(&members, deflate, zip64)[..]].concat();
        let (store, _folder) = open(&zip, "", &Policy::default()).await.unwrap();
        let children = store.try_children("").await.unwrap().unwrap();
        assert_eq!((children.folders.join(" "), children.files.join(" ")), ("a".into(), ".zgroup a.b".into()));
        assert!(store.get("a/0", 2_000_000).await.unwrap().unwrap() == chunk);
        let middle = store.get_part("a/0", Part::Range(999_000..1_200_000)).await.unwrap().unwrap();
        assert!(middle == chunk[999_000..1_200_000]);
        assert_eq!(store.get("a.b", 0).await.unwrap().unwrap().len(), 0);
        assert_eq!(store.get("a/1", 9).await.unwrap(), None);
        assert!(store.get("a/0", 1000).await.is_err() && store.put("b", "".into()).await.is_err());
        let (array, _folder) = open(&zip, "x.zarr/a", &Policy::default()).await.unwrap();
        assert_eq!(array.head("0").await.unwrap().unwrap().size, 1_500_000);
    }
}

#[tokio::test]
async fn hostile_damaged_and_oversized_archives_are_refused() {
    let problem = async |zip: &[u8], policy: Policy| open(zip, "", &policy).await.unwrap_err().to_string();
    for name in ["../x", "/etc/x", "a/../../x", "..\\x"] {
        assert!(problem(&archive(&[(name, b"")], false, false), Policy::default()).await.contains("outside"));
    }
    let mut zip = archive(&[("0", b"precious")], false, false);
    assert!(problem(&zip[..zip.len() - 9], Policy::default()).await.contains("cut short"));
    assert!(problem(&zip, Policy { index_memory: 10, ..Policy::default() }).await.contains("--max-mem"));
    let at = zip.windows(8).position(|bytes| bytes == b"precious").unwrap();
    zip[at] ^= 1;
    let (store, _folder) = open(&zip, "", &Policy::default()).await.unwrap();
    assert!(store.get("0", 8).await.unwrap_err().to_string().contains("checksum"));
}
