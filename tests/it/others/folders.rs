//! Folders that are no nodes.

use std::fs;

use serde_json::json;

use super::nodes::{array, group, put, v3_array};
use crate::support::{Action, Proxy, S3, Sandbox, files_under};

#[test]
fn arrays_under_folders_without_metadata_are_carried_over() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({"plate": {"wells": [{"path": "A/1"}]}}));
    group(&sandbox, "in/A/1", json!({}));
    let image = array(&sandbox, "in/A/1/0/0", &[("y", 4), ("x", 4)], json!({}));
    let said = sandbox.run("--source in --target out --chunks 4,1").succeeds();
    assert!(!said.stderr.contains("left out"), "{}", said.stderr);
    image.assert_at(sandbox.path("out/A/1/0/0"), &[4, 1]);
    assert!(["out/A/.zgroup", "out/A/1/0/.zgroup"].iter().all(|key| sandbox.path(key).exists()));
    sandbox.run("verify --source in --target out").succeeds();
    fs::remove_dir_all(sandbox.path("out/A")).unwrap();
    sandbox.run("verify --source in --target out").exits(1).says("missing from the target");
}

#[test]
fn nested_groups_are_found_in_consolidated_metadata_alone() {
    let mut sandbox = Sandbox::new();
    let server = S3::start(&mut sandbox);
    group(&sandbox, "in", json!({}));
    let image = array(&sandbox, "in/a/b/image", &[("x", 4)], json!({}));
    sandbox.run("--source in --target s3://bucket/copy --chunks keep").succeeds();
    let is_listing = |target: &str| target.contains("list-type");
    let proxy = Proxy::start(server.address, move |request| match is_listing(&request.target) {
        true => Action::Refuse(403, "AccessDenied"),
        false => Action::Pass,
    });
    sandbox.set("AWS_ENDPOINT_URL", proxy.endpoint());
    sandbox.run("--source s3://bucket/copy --target out --chunks 4").succeeds();
    image.assert_at(sandbox.path("out/a/b/image"), &[4]);
}

#[test]
fn whatever_is_left_out_is_named_in_the_summary_and_the_report() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({}));
    array(&sandbox, "in/a", &[("x", 2)], json!({}));
    v3_array(&sandbox, "in/newer", json!({}));
    for key in ["a/notes.txt", ".git/config", ".DS_Store", "loose/.zattrs", "a.rechunk/job.json", "zmetadata"] {
        put(&sandbox, &format!("in/{key}"), "{}");
    }
    (0..1001).for_each(|number| put(&sandbox, &format!("in/half/c/{}/{number}", number % 2), "chunk"));
    std::os::unix::fs::symlink("nowhere", sandbox.path("in/broken")).unwrap();
    std::os::unix::fs::symlink(".", sandbox.path("in/here")).unwrap();
    let said = sandbox.run("--source in --target out --chunks 1 --report report.json").succeeds();
    let left_out =
        [".DS_Store", ".git", "half", "loose/.zattrs", "newer", "zmetadata", "broken", "here", "a/notes.txt"];
    assert_eq!(said.stderr.lines().last(), Some(format!("left out: {}", left_out.join(", ")).as_str()));
    assert_eq!(sandbox.read_json("report.json")["left_out"], json!(left_out));
    assert_eq!(files_under(sandbox.path("out")), [".zgroup", ".zmetadata", "a/.zarray", "a/.zattrs", "a/0", "a/1"]);
}

#[test]
fn a_few_files_with_numbers_for_names_are_copied() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({}));
    array(&sandbox, "in/a", &[("x", 2)], json!({}));
    put(&sandbox, "in/skeletons/by_id/17", "bones");
    sandbox.run("--source in --target out --chunks 1").succeeds().says("'skeletons/by_id' are named like chunks");
    assert_eq!(fs::read(sandbox.path("out/skeletons/by_id/17")).unwrap(), b"bones");
}

#[test]
fn a_job_without_an_array_is_refused() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({}));
    put(&sandbox, "in/half/0.0", "chunk");
    for verb in ["", "plan", "init", "verify"] {
        sandbox.run(&format!("{verb} --source in --target out --chunks auto")).exits(2).says("no array").says("'half'");
    }
    assert!(!sandbox.path("out").exists() && !sandbox.path("out.rechunk").exists());
}

#[test]
fn an_icechunk_repository_is_called_that() {
    for layout in ["refs/branch.main/ref.json", "repo"] {
        let sandbox = Sandbox::new();
        ["snapshots/1CECHNKREP0F1RSTCMT0", layout].iter().for_each(|key| put(&sandbox, &format!("in/{key}"), "ICE"));
        let said = sandbox.run("--source in --target out --chunks auto").exits(2).says("Icechunk repository");
        assert!(!said.stderr.contains("finished"), "{}", said.stderr);
    }
}

#[test]
fn references_are_joined_as_parts() {
    let sandbox = Sandbox::new();
    for (number, start) in ["00:30", "01:30"].into_iter().enumerate() {
        let document = |shape: &[u64]| {
            json!({"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "|u1", "fill_value": null, "order": "C",
                "compressor": null, "filters": null})
        };
        let (file, units) = (format!("h{number}.bin"), format!("minutes since 2022-09-01 {start}:00"));
        let references = json!({".zgroup": {"zarr_format": 2},
            "time/.zarray": document(&[1]), "time/.zattrs": {"_ARRAY_DIMENSIONS": ["time"], "units": units},
            "a/.zarray": document(&[1, 2]), "a/.zattrs": {"_ARRAY_DIMENSIONS": ["time", "x"]},
            "time/0": [file, 0, 1], "a/0.0": [file, 1, 2]});
        put(&sandbox, &format!("h{number}.json"), json!({"version": 1, "refs": references}).to_string());
        put(&sandbox, &file, [0, 2 * number as u8, 2 * number as u8 + 1]);
    }
    sandbox.run("refs h0.json h1.json --concat time --output all.json").succeeds();
    sandbox.run("--source all.json --target out --chunks -1,-1").succeeds();
    assert_eq!(
        ["out/time/0", "out/a/0.0"].map(|key| fs::read(sandbox.path(key)).unwrap()),
        [vec![0, 60], vec![0, 1, 2, 3]]
    );
}
