//! Attributes and indexes that a selection or a new grid would make untrue.

use serde_json::{Value, json};

use super::nodes::{array, group, put};
use crate::support::{Run, Sandbox};

const MAP: [(&str, u64); 2] = [("Y", 10), ("X", 12)];
const CROP: &str = "--isel Y=5:10,X=6:12";

/// A job from `in` to a new `out`. If it succeeds, `verify` must agree.
#[track_caller]
fn run(sandbox: &Sandbox, options: &str) -> Run {
    ["out", "out.rechunk"].iter().for_each(|folder| drop(std::fs::remove_dir_all(sandbox.path(folder))));
    let run = sandbox.run(&format!("--source in --target out --chunks keep {options}"));
    if run.status == Some(0) {
        assert!(!sandbox.run("verify --source in --target out").succeeds().stderr.contains("warning"));
    }
    run
}

#[track_caller]
fn run_quietly(sandbox: &Sandbox, options: &str) {
    let said = run(sandbox, options).succeeds().stderr;
    assert!(!said.contains("warning"), "{said}");
}

fn attributes(sandbox: &Sandbox, path: &str) -> Value {
    sandbox.read_json(&format!("{path}/.zattrs"))
}

fn spatial(cell: f64, [west, north]: [f64; 2], [height, width]: [u64; 2]) -> Value {
    json!({"spatial:transform": [cell, 0.0, west, 0.0, -cell, north], "spatial:shape": [height, width],
        "spatial:bbox": [west, north - cell * height as f64, west + cell * width as f64, north]})
}

#[test]
fn a_crop_moves_the_transform_and_the_box_of_an_array_or_its_group() {
    let sandbox = Sandbox::new();
    let whole = spatial(10.0, [500_000.0, 4_000_100.0], [10, 12]);
    group(&sandbox, "in", whole.clone());
    array(&sandbox, "in/a", &MAP, whole);
    // The order of the axes in the array does not matter.
    let turned = json!({"spatial:dimensions": ["Y", "X"], "spatial:transform": [1.0, 2.0, 0.0, 3.0, 4.0, 0.0],
        "spatial:registration": "node", "spatial:bbox": [0, 0, 29, 69]});
    array(&sandbox, "in/b", &[("X", 12), ("Y", 10), ("band", 2)], turned);
    array(&sandbox, "in/c", &MAP, json!({"proj:transform": [2, 0, 0, 0, -2, 0, 0, 0, 1], "proj:shape": [10, 12]}));
    run_quietly(&sandbox, CROP);

    let cropped = spatial(10.0, [500_060.0, 4_000_050.0], [5, 6]);
    assert_eq!(attributes(&sandbox, "out"), cropped);
    assert_eq!(attributes(&sandbox, "out/a")["spatial:bbox"], json!([500_060.0, 4_000_000.0, 500_120.0, 4_000_050.0]));
    assert_eq!(attributes(&sandbox, "out/b")["spatial:transform"], json!([1.0, 2.0, 16.0, 3.0, 4.0, 38.0]));
    assert_eq!(attributes(&sandbox, "out/b")["spatial:bbox"], json!([16.0, 38.0, 29.0, 69.0]));
    assert_eq!(
        attributes(&sandbox, "out/c")["proj:transform"],
        json!([2.0, 0.0, 12.0, 0.0, -2.0, -10.0, 0.0, 0.0, 1.0])
    );
    run_quietly(&sandbox, "--isel band=1:2");
    assert_eq!(attributes(&sandbox, "out/c"), attributes(&sandbox, "in/c"));
}

#[test]
fn nothing_is_moved_along_axes_that_are_only_guessed() {
    let sandbox = Sandbox::new();
    let own = json!({"transform": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0], "bounds": [0, 0, 4, 4]});
    group(&sandbox, "in", json!({"crs": "EPSG:4326", "transform": "log10"}));
    array(&sandbox, "in/told", &[("p", 4), ("q", 4), ("band", 4)], own.clone());
    array(&sandbox, "in/p", &[("p", 4)], json!({"axis": "X"}));
    array(&sandbox, "in/q", &[("q", 4)], json!({"standard_name": "projection_y_coordinate"}));
    array(&sandbox, "in/untold", &[("u", 4), ("v", 4), ("band", 4)], own.clone());
    array(&sandbox, "in/table", &[("time", 4), ("point", 4)], json!({"proj:shape": [10980, 10980]}));
    run_quietly(&sandbox, "--isel band=1:3,time=1:3,p=1:3");
    assert_eq!(attributes(&sandbox, "out/told")["bounds"], json!([1.0, 0.0, 3.0, 4.0]));
    assert_eq!(attributes(&sandbox, "out/table"), attributes(&sandbox, "in/table"));
    run(&sandbox, "--isel u=1:3").succeeds().says("'untold': transform, bounds are copied");
    assert_eq!(attributes(&sandbox, "out/untold")["transform"], own["transform"]);
}

#[test]
fn the_box_of_a_map_that_is_joined_or_appended_to_is_named() {
    let sandbox = Sandbox::new();
    for part in ["one", "two"] {
        group(&sandbox, part, json!({}));
        array(&sandbox, &format!("{part}/a"), &MAP, spatial(1.0, [0.0, 0.0], [10, 12]));
    }
    sandbox.run("--source one two --concat Y --target out --chunks keep").succeeds().says("spatial:bbox");
    sandbox.run("--source two --append Y --target one").succeeds().says("spatial:bbox");
}

#[test]
fn a_pyramid_of_tiles_keeps_its_chunks_or_says_so() {
    let sandbox = Sandbox::new();
    let levels = ["0", "1"].map(|path| json!({"path": path, "pixels_per_tile": 2}));
    group(&sandbox, "in", json!({"multiscales": [{"datasets": levels}]}));
    array(&sandbox, "in/0/a", &[("time", 4), ("y", 2), ("x", 2)], json!({}));
    array(&sandbox, "in/1/a", &[("time", 4), ("y", 4), ("x", 4)], json!({}));
    run_quietly(&sandbox, "--chunks time=-1");
    run(&sandbox, "--chunks x=4").succeeds().says("pixels_per_tile");
    run(&sandbox, "--vars 1 --isel x=2:4").succeeds().says("multiscales is copied");
}

#[test]
fn with_a_step_each_cell_grows_about_its_middle() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({}));
    array(&sandbox, "in/a", &MAP, spatial(10.0, [0.0, 100.0], [10, 12]));
    array(&sandbox, "in/spatial_ref", &[], json!({"GeoTransform": "0.0 10.0 0.0 100.0 0.0 -10.0"}));
    run_quietly(&sandbox, "--isel Y=::3,X=[1,4,7]");
    assert_eq!(attributes(&sandbox, "out/a"), {
        let mut expected = spatial(30.0, [0.0, 110.0], [4, 3]);
        expected["_ARRAY_DIMENSIONS"] = json!(["Y", "X"]);
        expected
    });
    assert_eq!(attributes(&sandbox, "out/spatial_ref")["GeoTransform"], "0.0 30.0 0.0 110.0 0.0 -30.0");
    run(&sandbox, "--isel X=[1,2,7]").succeeds().says("GeoTransform is copied").says("spatial:transform");
}

#[test]
fn each_part_lies_in_its_own_place() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({"geospatial_lat_min": 0}));
    array(&sandbox, "in/a", &MAP, json!({"grid_mapping": "spatial_ref"}));
    array(&sandbox, "in/spatial_ref", &[], json!({"GeoTransform": "100.0 10.0 0.0 50.0 0.0 -0.5"}));
    sandbox.run("--source in --target out/{task} --chunks keep --split Y=6").succeeds().says("geospatial_lat_min");
    let transforms =
        ["out/0", "out/1"].map(|part| attributes(&sandbox, &format!("{part}/spatial_ref"))["GeoTransform"].take());
    assert_eq!(transforms, ["100.0 10.0 0.0 50.0 0.0 -0.5", "100.0 10.0 0.0 47.0 0.0 -0.5"]);
}

#[test]
fn what_no_simple_rule_mends_is_named_and_only_when_it_is_touched() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({"time_coverage_end": "2020", "geospatial_bounds_crs": "EPSG:4326"}));
    let own =
        json!({"spatial:bbox": [0, 0, 1, 1], "GRIB_Nx": 12, "_ChunkSizes": [2, 2, 2], "cell_measures": "area: land"});
    array(&sandbox, "in/a", &[("time", 4), ("lat", 10), ("lon", 12)], own);
    array(&sandbox, "in/land", &[("land", 4)], json!({"compress": "lat lon"}));
    array(&sandbox, "in/row_size", &[("station", 4)], json!({"sample_dimension": "obs"}));
    let mesh = json!({"cf_role": "mesh_topology", "node_coordinates": "node_x", "face_node_connectivity": "faces"});
    array(&sandbox, "in/mesh", &[], mesh);
    array(&sandbox, "in/node_x", &[("node", 4)], json!({"actual_range": [0, 9]}));
    run_quietly(&sandbox, "");
    run(&sandbox, "--vars a").succeeds().says("its cell_measures attribute names 'land'");
    let names = [
        "time_coverage_end",
        "spatial:bbox",
        "GRIB_Nx",
        "compress",
        "sample_dimension",
        "face_node_connectivity",
        "actual_range",
        "_ChunkSizes",
        "bounds_crs",
    ];
    for (options, named) in [
        ("--isel time=0:2", &names[0..1]),
        ("--isel lon=2:6", &names[1..4]),
        ("--isel station=1:3", &names[4..5]),
        ("--isel node=1:3", &names[5..7]),
        ("--chunks time=-1", &names[7..8]),
    ] {
        let said = run(&sandbox, options).succeeds().stderr;
        assert_eq!(Vec::from_iter(names.into_iter().filter(|name| said.contains(name))), named, "{said}");
    }
}

#[test]
fn a_volume_keeps_its_place() {
    let sandbox = Sandbox::new();
    let own =
        json!({"offset": [40, 0], "voxel_size": [8, 4], "transform": {"scale": [1, 0.5, 0.5], "translate": [0, 1, 0]}});
    array(&sandbox, "in", &[("c", 2), ("Y", 10), ("X", 12)], own);
    run_quietly(&sandbox, CROP);
    let mended = attributes(&sandbox, "out");
    assert_eq!((&mended["offset"], &mended["transform"]["translate"]), (&json!([80, 24]), &json!([0, 3.5, 3.0])));
    sandbox.edit_json("in/.zattrs", |own| drop(own.as_object_mut().unwrap().remove("offset")));
    run_quietly(&sandbox, CROP);
    assert_eq!(attributes(&sandbox, "out")["offset"], json!([40, 24]));
}

#[test]
fn netcdf_s_lists_follow_the_arrays_in_either_place() {
    for (document, group_key, array_key, dims, arrays, references) in [
        (".zattrs", "_nczarr_group", "_nczarr_array", "dimensions", "arrays", "dimension_references"),
        (".zgroup", "_NCZARR_GROUP", "_NCZARR_ARRAY", "dims", "vars", "dimrefs"),
    ] {
        let sandbox = Sandbox::new();
        let lists = |x: u64, t: u64, members: &[&str], groups: &[&str]| json!({dims: {"x": x, "t": {"size": t, "unlimited": 1}}, arrays: members, "groups": groups});
        ["in", "in/sub"].iter().for_each(|path| group(&sandbox, path, json!({})));
        sandbox.edit_json(&format!("in/{document}"), |root| root[group_key] = lists(4, 6, &["a", "b"], &["sub"]));
        for path in ["in/a", "in/b", "in/sub/k"] {
            array(&sandbox, path, &[("t", 6), ("x", 4)], json!({}));
            let own = format!("{path}/{}", document.replace("group", "array"));
            sandbox.edit_json(&own, |own| own[array_key] = json!({references: ["/t", "/x"]}));
        }
        sandbox.edit_json("in/sub/k/.zattrs", |own| drop(own.as_object_mut().unwrap().remove("_ARRAY_DIMENSIONS")));
        let written = || sandbox.read_json(&format!("out/{document}"))[group_key].take();
        run_quietly(&sandbox, "--isel x=0:2,t=1:4");
        assert_eq!(written(), lists(2, 3, &["a", "b"], &["sub"]));
        assert_eq!(sandbox.read_json("out/sub/k/.zarray")["shape"], json!([3, 2]));
        run_quietly(&sandbox, "--vars b");
        assert_eq!(written(), lists(4, 6, &["b"], &[]));
        sandbox.run("--source in --target out --append t --vars b").succeeds();
        assert_eq!(written(), lists(4, 12, &["b"], &[]));
        array(&sandbox, "in/scalar", &[("_scalar_", 1)], json!({array_key: {references: []}}));
        run(&sandbox, "--vars scalar --compressor blosc").succeeds().says("'blosc' here");
        assert_eq!(written(), lists(4, 6, &[], &[]));
        sandbox.run("--source in --concat run --target stacked --chunks keep").succeeds().says("a new dimension");
        run(&sandbox, "--zarr-format 3").succeeds().says("netCDF-C wrote it");
        run(&sandbox, "--compressor lz4").succeeds().says("--compressor zlib");
    }
}

#[test]
fn a_region_index_is_not_left_with_other_chunks_numbers() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({"vcf_zarr_version": "0.5"}));
    array(&sandbox, "in/variant_position", &[("variants", 6)], json!({}));
    array(&sandbox, "in/call_DP", &[("variants", 6), ("samples", 4)], json!({}));
    array(&sandbox, "in/region_index", &[("values", 3), ("fields", 6)], json!({}));
    run(&sandbox, "--chunks variants=3").exits(2).says("--drop region_index");
    run(&sandbox, "--isel variants=0:4").exits(2).says("--drop region_index");
    run_quietly(&sandbox, "--chunks variants=3 --drop region_index");
    run_quietly(&sandbox, "--chunks samples=-1");
    run(&sandbox, "--chunks call_DP:3,4 --drop region_index").succeeds().says("one length of chunk");
}

#[test]
fn anndata_s_matrices_stay_whole_and_its_tables_list_their_columns() {
    let sandbox = Sandbox::new();
    group(&sandbox, "in", json!({"encoding-type": "anndata"}));
    group(&sandbox, "in/X", json!({"encoding-type": "csr_matrix"}));
    group(&sandbox, "in/obs", json!({"encoding-type": "dataframe", "_index": "id", "column-order": ["a", "b"]}));
    for path in ["X/data", "X/indices", "X/indptr", "obs/id", "obs/a", "obs/b"] {
        crate::support::Array::new(&[4], &[2]).write(sandbox.path("in").join(path));
    }
    run(&sandbox, "--isel 0=0:2").exits(2).says("csr_matrix");
    run(&sandbox, "--drop X/indptr").exits(2).says("needs 'X/indptr'");
    run(&sandbox, "--drop X,obs/id --isel 0=0:2").succeeds().says("_index").says("no longer match");
    run_quietly(&sandbox, "--drop obs/a");
    assert_eq!(attributes(&sandbox, "out/obs")["column-order"], json!(["b"]));
}

#[test]
fn a_pyramid_of_maps_is_cut_by_coordinates_and_not_by_indices() {
    let sandbox = Sandbox::new();
    let level = |asset: &str, cell: f64, west: f64, shape: [u64; 2]| {
        let mut level = spatial(cell, [west, 0.0], shape);
        level.as_object_mut().unwrap().remove("spatial:bbox");
        level["asset"] = json!(asset);
        level
    };
    let layout = json!([level("0", 1.0, 0.0, [4, 8]), level("1", 2.0, 0.0, [2, 4])]);
    group(&sandbox, "in", json!({"multiscales": {"layout": layout}, "spatial:bbox": [0, -4, 8, 0]}));
    for (path, width) in [("in/0", 8), ("in/1", 4)] {
        array(&sandbox, &format!("{path}/a"), &[("y", width / 2), ("x", width)], json!({}));
        array(&sandbox, &format!("{path}/x"), &[("x", width)], json!({}));
        for chunk in 0..width as u32 / 2 {
            let middles = [2 * chunk, 2 * chunk + 1].map(|index| (2 * index + 1) * 8 / width as u32);
            put(&sandbox, &format!("{path}/x/{chunk}"), middles.map(u32::to_le_bytes).concat());
        }
    }
    run(&sandbox, "--isel x=0:4").exits(2).says("is a pyramid");
    run(&sandbox, "--isel x=4:8").exits(2).says("is a pyramid");
    run_quietly(&sandbox, "--sel x=8..16");
    let layout = json!([level("0", 1.0, 4.0, [4, 4]), level("1", 2.0, 4.0, [2, 2])]);
    assert_eq!(
        attributes(&sandbox, "out"),
        json!({"multiscales": {"layout": layout}, "spatial:bbox": [4.0, -4.0, 8.0, 0.0]})
    );
    run_quietly(&sandbox, "--drop 0");
    assert_eq!(attributes(&sandbox, "out")["multiscales"]["layout"], json!([level("1", 2.0, 0.0, [2, 4])]));
}

#[test]
fn an_image_opens_at_a_plane_that_it_has_and_is_not_cropped() {
    let sandbox = Sandbox::new();
    let image =
        json!({"version": "0.4", "axes": [{"name": "z"}, {"name": "x"}], "datasets": [{"path": "0"}, {"path": "1"}]});
    group(&sandbox, "in", json!({"multiscales": [image], "omero": {"rdefs": {"defaultZ": 5}}}));
    array(&sandbox, "in/0", &[("z", 8), ("x", 8)], json!({}));
    array(&sandbox, "in/1", &[("z", 8), ("x", 4)], json!({}));
    run_quietly(&sandbox, "--isel z=0:3");
    assert_eq!(attributes(&sandbox, "out")["omero"]["rdefs"]["defaultZ"], 2);
    run(&sandbox, "--isel x=5:8").exits(2).says("OME-Zarr pyramid").says("one level");
    run(&sandbox, "--drop 1").exits(2).says("invalid --drop '1'");
    sandbox.run("--source in --target parts/{task} --chunks keep --split z=4").exits(2).says("leave {task} out");
}

#[test]
fn version_0_6_of_ome_zarr_names_its_axes_and_is_not_converted() {
    let sandbox = Sandbox::new();
    let systems = json!([{"name": "other", "axes": [{"name": "u"}]}, {"name": "world", "axes": [{"name": "x"}]}]);
    let level = json!({"path": "s0", "coordinateTransformations": [{"type": "scale", "output": "world"}]});
    let ome = json!({"version": "0.6.dev3", "multiscales": [{"coordinateSystems": systems, "datasets": [level]}]});
    put(
        &sandbox,
        "in/zarr.json",
        json!({"zarr_format": 3, "node_type": "group", "attributes": {"ome": ome}}).to_string(),
    );
    super::nodes::v3_array(&sandbox, "in/s0", json!({}));
    run(&sandbox, "--zarr-format 2").exits(2).says("0.6.dev3");
    run_quietly(&sandbox, "--chunks x=3");
    assert_eq!(sandbox.read_json("out/s0/zarr.json")["chunk_grid"]["configuration"]["chunk_shape"], json!([3]));
}
