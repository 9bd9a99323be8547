//! A target opens only if it is whole, and made from one state of its source.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::json;

use crate::support::{Action, Array, Proxy, Request, S3, Sandbox, files_under, opens, write_group};

fn source() -> (Sandbox, Array) {
    let (sandbox, array) = (Sandbox::new(), Array::new(&[4, 8], &[1, 8]).dims(&["t", "x"]));
    write_group(sandbox.path("in"), &[("u", &array), ("v", &array)]);
    (sandbox, array)
}

/// A bucket that makes `change` just before it takes the first chunk.
fn at_first_chunk(s3: &S3, change: impl FnOnce() + Send + 'static) -> Proxy {
    let change = Mutex::new(Some(change));
    Proxy::start(s3.address, move |request: &Request| {
        if request.method == "PUT" && request.target.contains("/u/0.") {
            change.lock().unwrap().take().into_iter().for_each(|change| change());
        }
        Action::Pass
    })
}

#[test]
fn a_source_that_changes_during_the_run_keeps_the_target_closed() {
    let changes = [("3.0", Some(32)), ("3.0", Some(64)), ("3.0", None), ("2.0", Some(32))];
    for (division, target) in [("", "out"), ("--tasks 3", "out"), ("--split t=2", "out/{task}")] {
        for (name, length) in changes {
            let (mut sandbox, _) = source();
            let (s3, chunk) = (S3::start(&mut sandbox), sandbox.path("in/v").join(name));
            fs::remove_file(sandbox.path("in/v/2.0")).unwrap();
            let change =
                move || length.map_or_else(|| fs::remove_file(&chunk), |len| fs::write(&chunk, vec![7; len])).unwrap();
            let proxy = at_first_chunk(&s3, change);
            let job = format!("--source in --target s3://bucket/{target} --chunks t=2,x=4 {division}");
            sandbox.run(&format!("{job} --endpoint {}", proxy.endpoint())).exits(1).says("source changed").says("'v'");
            sandbox.run(&format!("finalize --target s3://bucket/{target}")).exits(2);
            assert!(!opens(s3.path("out")), "{job}");
        }
    }
}

#[test]
fn work_from_a_changed_source_is_not_resumed_when_the_source_is_put_back() {
    let (mut sandbox, array) = source();
    let (s3, chunk, aside) = (S3::start(&mut sandbox), sandbox.path("in/v/3.0"), sandbox.path("aside"));
    let proxy =
        at_first_chunk(&s3, move || fs::rename(&chunk, aside).and_then(|()| fs::write(chunk, [7; 32])).unwrap());
    let job = "--source in --target s3://bucket/out --chunks t=2,x=4 --tasks 2";
    sandbox.run(&format!("{job} --overwrite --endpoint {}", proxy.endpoint())).exits(1);
    fs::rename(sandbox.path("aside"), sandbox.path("in/v/3.0")).unwrap();
    sandbox.run(job).exits(2).says("changed while it ran").says("--overwrite");
    sandbox.run(&format!("{job} --overwrite")).succeeds();
    array.assert_at(s3.path("out/v"), &[2, 4]);
}

#[test]
fn a_source_that_grows_outside_the_selection_during_the_run_is_published() {
    let (mut sandbox, array) = source();
    let (s3, chunk) = (S3::start(&mut sandbox), sandbox.path("in/v/4.0"));
    let proxy = at_first_chunk(&s3, move || fs::write(chunk, [7; 32]).unwrap());
    sandbox
        .run(&format!("--source in --target s3://bucket/out --chunks t=2,x=4 --endpoint {}", proxy.endpoint()))
        .succeeds();
    array.assert_at(s3.path("out/v"), &[2, 4]);
}

/// Makes an ETag from the number of the request and the object's bytes.
type Tag = fn(u64, &[u8]) -> u64;

fn web_server(s3: &S3, folder: PathBuf, tag: Tag) -> Proxy {
    let requests = AtomicU64::new(0);
    Proxy::start(s3.address, move |request: &Request| match fs::read(folder.join(&request.target[1..])) {
        Ok(bytes) => {
            Action::Reply(200, vec![format!("etag: \"{}\"", tag(requests.fetch_add(1, Relaxed), &bytes))], bytes)
        }
        Err(_) => Action::Refuse(404, "NoSuchKey"),
    })
}

#[test]
fn a_server_whose_versions_never_repeat_is_judged_by_sizes() {
    let (by_request, by_bytes) = (|request, _: &[u8]| request, |_, bytes: &[u8]| u64::from(bytes[0]));
    let cases: [(Tag, _, _, _, _); 3] = [
        (by_request, "4.0", true, 0, "goes unnoticed"),
        (by_request, "3.0", false, 1, "source changed"),
        (by_bytes, "3.0", true, 1, "source changed"),
    ];
    for (tag, name, is_written, status, told) in cases {
        let (mut sandbox, _) = source();
        let s3 = S3::start(&mut sandbox);
        let (web, chunk) = (web_server(&s3, sandbox.path("in/u"), tag), sandbox.path("in/u").join(name));
        let change = move || if is_written { fs::write(chunk, [7; 32]) } else { fs::remove_file(chunk) }.unwrap();
        let bucket = at_first_chunk(&s3, change);
        let places =
            format!("--source {} --target s3://bucket/u --target-endpoint {}", web.endpoint(), bucket.endpoint());
        sandbox.run(&format!("{places} --chunks t=2,x=4")).exits(status).says(told);
    }
}

/// As if the tasks had run under versions that divide the job differently.
#[test]
fn markers_that_leave_an_object_uncovered_publish_nothing() {
    let (sandbox, array) = source();
    let places = "--source in --target out";
    sandbox.run(&format!("{places} --chunks t=2,x=4 --tasks 2 --task-id 0")).succeeds();
    let marker = sandbox.record_file("done/0").unwrap();
    fs::copy(sandbox.path(&marker), sandbox.path(&marker.replace("done/0", "done/1"))).unwrap();

    sandbox.run("finalize --target out").exits(2).says("out/v/0.0").says("none has covered");
    assert_eq!(sandbox.run("status --target out --json").exits(1).json()["missing"], json!([0, 1]));
    sandbox.run(&format!("{places} --task-id 0")).succeeds().says("own are missing: 1");
    assert!(!opens(sandbox.path("out")));
    sandbox.run(&format!("{places} --task-id 1")).succeeds();
    array.assert_at(sandbox.path("out/v"), &[2, 4]);
}

#[test]
fn a_record_that_cannot_be_listed_names_the_permission() {
    let (mut sandbox, _) = source();
    let s3 = S3::start(&mut sandbox);
    let job = "--source in --target s3://bucket/out --chunks t=2,x=4";
    for hidden in ["out.rechunk", "done", "attempts"] {
        let proxy = Proxy::start(s3.address, move |request: &Request| {
            let is_hidden = request.target.contains("list-type") && request.target.contains(hidden);
            if is_hidden { Action::Refuse(403, "AccessDenied") } else { Action::Pass }
        });
        let run =
            sandbox.run(&format!("{job} --endpoint {}", proxy.endpoint())).says("s3:ListBucket").says("out.rechunk");
        assert_ne!(run.status, Some(0));
        assert_eq!(files_under(s3.path("out")), [""; 0]);
        if hidden != "out.rechunk" {
            let status = format!("status --target s3://bucket/out --endpoint {}", proxy.endpoint());
            sandbox.run(&status).exits(2).says("s3:ListBucket");
        }
    }
}

#[test]
fn the_description_of_an_image_keeps_its_bytes() {
    let (sandbox, _) = source();
    let (name, xml) = ("OME/METADATA.ome.xml", b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><OME Unit=\"\xb5m\"/>");
    write_group(sandbox.path("in/OME"), &[]);
    fs::write(sandbox.path("in").join(name), xml).unwrap();
    let (job, copy) = ("--source in --target out --chunks t=2", sandbox.path("out").join(name));
    sandbox.run(job).succeeds();
    assert_eq!(fs::read(&copy).unwrap(), xml);

    fs::remove_file(&copy).unwrap();
    sandbox.run("finalize --target out").succeeds();
    assert_eq!(fs::read(&copy).unwrap(), xml);
    fs::write(&copy, String::from_utf8_lossy(xml).as_bytes()).unwrap();
    sandbox.run("verify --source in --target out").exits(1).says(name);

    // As version 0.1.0 recorded it.
    fs::remove_file(&copy).unwrap();
    sandbox.edit_json(&sandbox.record_file("documents").unwrap(), |manifest| {
        let document =
            manifest["documents"].as_array_mut().unwrap().iter_mut().find(|document| document["key"] == name);
        *document.unwrap() = json!({"key": name, "level": 0, "text": String::from_utf8_lossy(xml)});
    });
    sandbox.run("finalize --target out").exits(2).says("garbled");
    sandbox.run(job).succeeds();
    assert_eq!(fs::read(&copy).unwrap(), xml);
}
