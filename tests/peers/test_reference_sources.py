"""References that kerchunk makes for NetCDF files rechunk to what xarray reads from those files."""

import json

import fsspec
import h5py
import kerchunk.df
import numpy as np
import pytest
import xarray as xr
import zarr
from kerchunk.combine import MultiZarrToZarr
from kerchunk.hdf import SingleHdf5ToZarr

CHUNKS = ["--chunks", "time=-1,y=4,x=5"]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three NetCDF4 files that follow one another in time."""
    folder, rng = tmp_path_factory.mktemp("netcdf"), np.random.default_rng(1)
    values = rng.normal(280, 5, (24, 10, 12))
    values[values > 287] = np.nan
    dataset = xr.Dataset(
        {name: (("time", "y", "x"), values) for name in ["deflated", "masked", "packed", "contiguous"]},
        {"time": np.arange(24), "y": np.arange(10.0), "x": np.arange(12, dtype=">f4"), "height": 2.0},
        {"title": "é"},
    )
    dataset["time"].attrs["units"] = "hours since 2000-01-01"
    encoding = {
        "deflated": {"dtype": "f4", "zlib": True, "shuffle": True, "chunksizes": (2, 6, 7)},
        "masked": {"chunksizes": (4, 10, 12), "_FillValue": -9999.0},
        "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767, "zlib": True},
    }
    paths = [folder / f"day {number}.nc" for number in range(3)]
    for number, path in enumerate(paths):
        dataset.isel(time=slice(8 * number, 8 * number + 8)).to_netcdf(path, engine="netcdf4", encoding=encoding)
    return paths


def scan(path, url=None):
    with path.open("rb") as file:
        return SingleHdf5ToZarr(file, url or str(path), inline_threshold=100).translate()


def assert_holds(target, paths):
    expected = xr.concat([xr.load_dataset(path, engine="netcdf4") for path in paths], "time")
    xr.testing.assert_identical(xr.open_zarr(target, consolidated=True).load(), expected)


@pytest.mark.parametrize("version", [0, 1])
def test_one_file(rechunk, files, tmp_path, version):
    references = scan(files[0])
    (tmp_path / "refs.json").write_text(json.dumps(references if version else references["refs"]))
    rechunk("--source", "refs.json", "--target", "out", *CHUNKS)
    assert_holds(tmp_path / "out", files[:1])


def test_kerchunk_writes_no_file_for_records_without_chunks(rechunk, tmp_path):
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        array = file.create_dataset("v", (40, 50), "i4", chunks=(1, 50), fillvalue=-7)
        array[:3], array[31] = 5, 6
        expected = array[:]
    kerchunk.df.refs_to_dataframe(scan(tmp_path / "sparse.h5"), str(tmp_path / "refs.parq"), record_size=10)
    assert sorted(path.name for path in (tmp_path / "refs.parq/v").iterdir()) == ["refs.0.parq", "refs.3.parq"]
    job = "--source", "refs.parq", "--target", "out", "--chunks", "40,10"
    assert "--allow-missing-references" in rechunk(*job, status=2).stderr
    rechunk(*job, "--allow-missing-references")
    np.testing.assert_array_equal(zarr.open(tmp_path / "out")["v"][:], expected)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("name", ["refs.json", "refs.parq"])
def test_combined_files(rechunk, files, tmp_path, name, zarr_format):
    scans = [scan(path) for path in files]
    combined = MultiZarrToZarr(scans, concat_dims=["time"], identical_dims=["y", "x", "height"]).translate()
    if name.endswith(".json"):
        (tmp_path / name).write_text(json.dumps(combined))
    else:
        kerchunk.df.refs_to_dataframe(combined, str(tmp_path / name), record_size=10)
    rechunk("--source", name, "--target", "out", *CHUNKS, "--zarr-format", zarr_format)
    assert_holds(tmp_path / "out", files)


def test_checksums_under_shuffle_and_deflate(rechunk, tmp_path):
    """NetCDF sums the values before it shuffles them, so the chunk is no whole number of items."""
    values = np.random.default_rng(2).normal(size=(6, 5))
    encoding = {"v": {"zlib": True, "shuffle": True, "fletcher32": True, "chunksizes": (3, 5)}}
    xr.Dataset({"v": (("y", "x"), values)}).to_netcdf(tmp_path / "a.nc", engine="netcdf4", encoding=encoding)
    filters = [{"id": "fletcher32"}, {"id": "shuffle", "elementsize": 8}, {"id": "zlib", "level": 4}]
    zarray = {"zarr_format": 2, "shape": [6, 5], "chunks": [3, 5], "dtype": "<f8", "order": "C", "filters": filters}
    references = {".zarray": zarray | {"fill_value": None, "compressor": None}}
    with h5py.File(tmp_path / "a.nc") as file:
        for number in range(2):
            chunk = file["v"].id.get_chunk_info(number)
            references[f"{number}.0"] = ["a.nc", chunk.byte_offset, chunk.size]
    (tmp_path / "refs.json").write_text(json.dumps(references))
    rechunk("--source", "refs.json", "--target", "out", "--chunks", "4,2")
    assert np.array_equal(zarr.open_array(tmp_path / "out")[:], values)


def test_a_lost_file_is_an_error(rechunk, files, tmp_path):
    (tmp_path / "refs.json").write_text(json.dumps(scan(files[0], str(tmp_path / "moved.nc"))))
    failed = rechunk("--source", "refs.json", "--target", "out", *CHUNKS, status=1)
    assert "moved.nc, which does not exist" in failed.stderr
    assert not (tmp_path / "out/.zgroup").exists()


def test_references_and_files_on_s3(rechunk, files, s3, minio, tmp_path):
    bucket = fsspec.filesystem("s3", **minio.storage_options)
    bucket.put_file(str(files[0]), f"{s3}/day 0.nc")
    bucket.pipe(f"{s3}/remote.json", json.dumps(scan(files[0], f"{s3}/day 0.nc")).encode())
    bucket.pipe(f"{s3}/local.json", json.dumps(scan(files[0])).encode())
    rechunk("--source", f"{s3}/remote.json", "--target", "remote", *CHUNKS)
    assert_holds(tmp_path / "remote", files[:1])

    job = ["--source", f"{s3}/local.json", "--target", "local", *CHUNKS]
    assert "--allow-local-references" in rechunk(*job, status=2).stderr
    rechunk(*job, "--allow-local-references")
    assert_holds(tmp_path / "local", files[:1])
