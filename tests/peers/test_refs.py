"""xarray and intake open what `rechunk refs` writes, by the very line that it prints."""

import json
import shutil

import intake
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import xarray as xr
import zarr

FORMATS = ["all.parq", "all.json"]


def opened(path):
    return xr.open_zarr(path, chunks=None).load()


def opened_by(run):
    scope = {}
    exec(run.stdout.splitlines()[-1], scope)  # noqa: S102
    return scope["ds"].load()


def weather(steps=22, size=3):
    time = pd.date_range("2001-01-01", periods=steps, freq="h")
    values = np.random.default_rng(2).random((steps, size, size), dtype="f4")
    coords = {"time": time, "y": np.arange(size), "x": np.arange(size), "height": 2.0}
    variables = {"v": (("time", "y", "x"), values), "land": (("y", "x"), values[0] > 0.5)}
    return xr.Dataset(variables, coords, {"title": "é"})


def write_parts(folder, dataset, cuts=(0, 8, 16, None), encoding=None, zarr_format=2):
    encoding = {"v": {"chunks": (4, 2, 2)}} | (encoding or {})
    for number in range(len(cuts) - 1):
        part = dataset.isel(time=slice(cuts[number], cuts[number + 1]))
        part.to_zarr(folder / f"parts/{number}.zarr", encoding=encoding, zarr_format=zarr_format)


@pytest.fixture
def refs(rechunk):
    def run(output, *options, status=0):
        return rechunk("refs", "parts/*.zarr", "--concat", "time", "--output", output, *options, status=status)

    return run


def split_era5(rechunk, era5, target, *options):
    for task in range(4):
        chunks = "time=-1,latitude=8,longitude=8"
        job = ["--source", era5, "--target", target, "--chunks", chunks, "--split", "time=240"]
        rechunk(*job, "--task-id", task, *options)


def test_four_tasks_on_s3_open_through_the_catalog(rechunk, era5, s3, minio):
    split_era5(rechunk, era5, f"{s3}/era5/{{task:02}}/uk.zarr")
    command = ["refs", f"{s3}/era5/*/uk.zarr", "--concat", "time", "--output"]
    run = rechunk(*command, f"{s3}/era5/uk.parq", "--catalog", f"{s3}/era5/catalog.yaml")
    catalog = intake.open_catalog(f"{s3}/era5/catalog.yaml", storage_options=minio.storage_options)
    xr.testing.assert_identical(catalog["uk"].to_dask().load(), opened(era5))
    assert minio.endpoint in catalog.text
    assert minio.storage_options["secret"] not in catalog.text + run.stdout + run.stderr
    xr.testing.assert_identical(opened_by(run), opened(era5))
    for output in [f"{s3}/era5/uk.parq", f"{s3}/era5/uk.json", "uk.parq", "uk.json"]:
        xr.testing.assert_identical(opened_by(rechunk(*command, output)), opened(era5))


@pytest.mark.parametrize("output", FORMATS)
def test_a_sparse_dataset_on_s3(rechunk, s3, tmp_path, output):
    dataset = weather(size=40)
    dataset.v[4:16] = np.nan
    dataset.to_zarr(tmp_path / "in.zarr", zarr_format=2)
    job = ["--source", "in.zarr", "--target", f"{s3}/{{task}}.zarr", "--chunks", "time=4", "--split", "time=8"]
    rechunk(*job, "--compressor", "none")
    for place in [f"{s3}/{output}", output]:
        run = rechunk("refs", f"{s3}/*", "--concat", "time", "--output", place)
        assert "3 absent chunks" in run.stderr
        xr.testing.assert_identical(opened_by(run), dataset)


def test_the_catalog_can_ask_for_no_keys(rechunk, era5, s3, minio, tmp_path):
    split_era5(rechunk, era5, f"{s3}/{{task}}.zarr")
    options = ["--output", f"{s3}/uk.parq", "--catalog", "catalog.yaml", "--catalog-anon"]
    rechunk("refs", f"{s3}/*.zarr", "--concat", "time", *options)
    options = intake.open_catalog(str(tmp_path / "catalog.yaml")).walk()["uk"].describe()["args"]["storage_options"]
    assert options["target_options"] == {"endpoint_url": minio.endpoint, "anon": True}
    assert options["remote_options"] == options["target_options"] | {"asynchronous": True}


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("options", [[], ["--zarr-format", "3"], ["--shards", "latitude=16,longitude=-1"]])
def test_parts_of_either_format(rechunk, refs, era5, output, options):
    split_era5(rechunk, era5, "parts/{task}.zarr", *options)
    xr.testing.assert_identical(opened_by(refs(output)), opened(era5))


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_parts_by_xarray_with_their_own_time_units(refs, tmp_path, output, zarr_format):
    dataset = weather(17)
    dataset["edges"] = (("time", "nv"), dataset.time.values[:, None] + np.array([0, 1], "m8[h]"))
    dataset["name"] = ("x", np.array(["a", "bé", ""], dtype=object))
    dataset = dataset.assign_coords(valid=dataset.time + np.timedelta64(1, "D"))
    write_parts(tmp_path, dataset, zarr_format=zarr_format, encoding={"edges": {"units": "hours since 2000-01-01"}})
    assert len({zarr.open_group(part)["time"].attrs["units"] for part in tmp_path.glob("parts/*")}) == 3
    for part in tmp_path.glob("parts/*"):
        group = zarr.open_group(part, use_consolidated=False)
        group["v"].attrs["coordinates"] += " edges"
        zarr.consolidate_metadata(part)
    xr.testing.assert_identical(opened_by(refs(output)), dataset.set_coords("edges"))


def test_bounds_are_converted_with_their_coordinate(refs, tmp_path):
    for number, (units, start) in enumerate([("days since 2001-01-01", 0), ("hours since 2001-01-03", 3)]):
        time = start + np.arange(2)
        attributes = {"units": units, "calendar": "noleap", "bounds": "edges"}
        part = xr.Dataset({"edges": (("time", "nv"), time[:, None] + [0, 1])}, {"time": ("time", time, attributes)})
        part.to_zarr(tmp_path / f"parts/{number}.zarr", zarr_format=2)
    expected = xr.concat([opened(part) for part in sorted(tmp_path.glob("parts/*"))], "time")
    xr.testing.assert_identical(opened_by(refs("all.parq")), expected)


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("size", [3, 40])
def test_absent_chunks_read_as_in_the_parts(refs, tmp_path, output, zarr_format, size):
    dataset = weather(size=size)
    dataset.v[4:12] = np.nan
    # In v3, an absent chunk holds the array's fill value, which need not be the mark of missing data.
    dataset["count"] = (dataset.v > 0).astype("i4") + 7
    layout = {"chunks": (4, size, size), "compressors": None, "write_empty_chunks": False}
    count = layout | ({"fill_value": 7} if zarr_format == 3 else {})
    write_parts(tmp_path, dataset, encoding={"v": layout, "count": count}, zarr_format=zarr_format)
    run = refs(output)
    assert "absent chunks" in run.stderr
    xr.testing.assert_identical(opened_by(run), dataset)
    for file in tmp_path.glob("all.parq/*/refs.*.parq"):
        assert all(row["path"] or row["raw"] for row in pyarrow.parquet.read_table(file).to_pylist())


def test_many_files_of_rows_along_an_inner_axis_with_nested_keys(refs, tmp_path):
    dataset = weather(size=40).transpose("y", "time", "x")
    dataset.v[1:-1] = np.nan
    keys = {"name": "v2", "separator": "/"}
    write_parts(tmp_path, dataset, encoding={"v": {"chunks": (1, 1, 2), "chunk_key_encoding": keys}})
    assert (tmp_path / "parts/0.zarr/v/0/0/0").is_file()
    line = refs("all.parq").stdout.replace("chunks={}", "chunks=None")
    assert (tmp_path / "all.parq/v/refs.1.parq").is_file()
    scope = {}
    exec(line, scope)  # noqa: S102
    xr.testing.assert_identical(scope["ds"].isel(y=[0, 20, 39]).load(), dataset.isel(y=[0, 20, 39]))


@pytest.mark.parametrize("step", [1, -1])
def test_parts_are_ordered_by_coordinate(refs, tmp_path, step):
    dataset = weather().isel(time=slice(None, None, step))
    write_parts(tmp_path, dataset)
    for number, name in enumerate(["c", "a", "b"]):
        (tmp_path / f"parts/{number}.zarr").rename(tmp_path / f"parts/{name}.zarr")
    xr.testing.assert_identical(opened_by(refs("all.json")), dataset)


def test_a_catalog_keeps_its_entries_and_odd_names_stay_text(rechunk, tmp_path):
    folder = tmp_path / 'it\'s $a "b" #é: [c] %20'
    write_parts(folder, weather())
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text("# ours\nsources:\n  old:\n    driver: csv\n    args: {urlpath: a.csv}\n")
    for name in ["no", "a: b", "no"]:
        options = ["--output", folder / "all.parq", "--catalog", catalog, "--catalog-name", name]
        run = rechunk("refs", folder / "parts/*", "--concat", "time", *options)
        xr.testing.assert_identical(opened_by(run), weather())
    assert list(intake.open_catalog(str(catalog))) == ["old", "no", "a: b"]
    assert catalog.read_text().startswith("# ours\n")


@pytest.mark.parametrize("output", FORMATS)
def test_the_parts_become_one_store(rechunk, refs, era5, tmp_path, output):
    split_era5(rechunk, era5, "parts/{task}.zarr")
    refs(output)
    rechunk("--source", output, "--target", "one.zarr", "--chunks", "time=100")
    xr.testing.assert_identical(opened(tmp_path / "one.zarr"), opened(era5))


def test_v3_that_v2_cannot_describe_is_refused(refs, tmp_path):
    encoding = {"v": {"chunks": (4, 2, 2), "filters": [zarr.codecs.TransposeCodec(order=(1, 0, 2))]}}
    write_parts(tmp_path, weather(), encoding=encoding, zarr_format=3)
    assert "'v'" in refs("all.parq", status=2).stderr
    assert not (tmp_path / "all.parq").exists()


def test_json_is_version_1_with_the_coordinate_inline(refs, tmp_path):
    write_parts(tmp_path, weather())
    refs("all.json")
    document = json.loads((tmp_path / "all.json").read_text())
    assert document["version"] == 1
    assert document["refs"]["time/0"].startswith("base64:")
    assert document["refs"]["v/2.0.1"] == [str(tmp_path / "parts/1.zarr/v/0.0.1")]
    shutil.rmtree(tmp_path / "parts/1.zarr")
    assert "part 01 is missing" in refs("all.json", status=2).stderr
