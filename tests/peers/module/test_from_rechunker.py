"""Calls as rechunker's users make them. The first five are the cases of its tutorial, on made-up data."""

from pathlib import Path

import dask.array as da
import fsspec
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.diagnostics import ProgressBar
from rechunk import Refused
from rechunk.rechunker import rechunk as like_rechunker
from rigs.stores import opened

MEMORY = "200MB"
COLUMNS = {"time": 48, "lat": 10, "lon": 1}


@pytest.fixture(params=[2, 3])
def group(request, weather):
    weather.chunk(time=10).to_zarr("air.zarr", zarr_format=request.param, consolidated=False)
    return zarr.open("air.zarr")


@pytest.mark.parametrize("chunks", [(48, 10, 1), COLUMNS])
def test_one_array(group, chunks):
    planned = like_rechunker(group["air"], chunks, MEMORY, "out.zarr", temp_store="temp.zarr")
    assert "<svg" in planned._repr_html_() and "(48, 10, 1)" in repr(planned) and not Path("out.zarr").exists()
    result = planned.execute()
    with ProgressBar():
        planned.execute(retries=3, num_workers=1)
    assert result.chunks == da.from_zarr("out.zarr").chunksize == (48, 10, 1)
    assert dict(result.attrs) == dict(group["air"].attrs) and not Path("temp.zarr").exists()
    np.testing.assert_array_equal(result[:], group["air"][:])


def test_a_group(group, weather):
    chunks = {"air": COLUMNS, "time": None, "lon": None, "lat": None}
    result = like_rechunker(group, chunks, MEMORY, "out.zarr", temp_store="temp.zarr").execute()
    assert result["air"].chunks == (48, 10, 1) and result["time"].chunks == group["time"].chunks
    xr.testing.assert_identical(xr.open_zarr("out.zarr"), weather)


def test_a_dataset_by_dimension(weather):
    dataset = weather.chunk(time=10)
    dataset = dataset.assign(row=dataset.air.isel(lat=5, drop=True), place=dataset.air.isel(lat=5, lon=5, drop=True))
    result = like_rechunker(dataset, COLUMNS, MEMORY, "out.zarr", temp_store="temp.zarr").execute()
    assert [result[name].chunks for name in ("air", "row", "place", "lon")] == [(48, 10, 1), (48, 1), (48,), (1,)]
    xr.testing.assert_identical(xr.open_zarr("out.zarr"), dataset)


def test_mappers_of_a_bucket(minio, weather):
    def mapper(name):
        return fsspec.get_mapper(f"s3://{minio.bucket}/tutorial/{name}", **minio.storage_options)

    weather.chunk(time=10).to_zarr(mapper("in"), zarr_format=2)
    source = zarr.open_consolidated(mapper("in"), mode="r")["air"]
    result = like_rechunker(source, (48, 5, 5), "1GB", mapper("out"), temp_store=mapper("temp")).execute()
    np.testing.assert_array_equal(da.from_zarr(result), weather.air)


def test_a_workers_memory_is_refused_with_the_least_that_works(group):
    with pytest.raises(Refused, match="the smallest that works is") as refusal:
        like_rechunker(group["air"], COLUMNS, "1MB", "out.zarr")
    assert like_rechunker(group["air"], COLUMNS, str(refusal.value).split(" is ")[-1], "out.zarr").execute().shape


def test_arrays_that_are_not_named_are_left_out_with_a_warning(group, caplog):
    group.create_group("a/b", attributes={"deep": 1}).create_array("x", data=np.arange(9), chunks=(2,))
    result = like_rechunker(group, {"air": None, "a/b/x": (9,)}, MEMORY, "out.zarr", executor="python").execute()
    assert sorted(result) == ["a", "air"] and result["a/b"].attrs["deep"] == 1
    assert (result["air"].chunks, result["a/b/x"].chunks) == ((10, 10, 14), (9,))
    assert "left out: lat, lon, time" in caplog.text


@pytest.mark.parametrize(
    "is_dask, chunks, wanted",
    [
        (True, {"lat": 3}, (10, 3, 14)),
        (False, {"lat": 3}, (48, 3, 14)),
        (True, {"time": 1000, "lon": -5}, (48, 10, 14)),
        (True, {"air": (2, 3, 4), "lat": {"lat": 5, "time": 2}}, (2, 3, 4)),
        (True, {"time": None}, (10, 10, 14)),
        (True, {"time": None, "lat": 4}, (10, 4, 14)),
    ],
)
def test_the_forms_for_a_dataset(weather, is_dask, chunks, wanted):
    result = like_rechunker(weather.chunk(time=10) if is_dask else weather, chunks, MEMORY, "out.zarr").execute()
    assert result["air"].chunks == wanted
    xr.testing.assert_identical(opened("out.zarr"), weather)


def test_a_datasets_options_are_its_encoding(weather):
    options = {"air": {"compressor": numcodecs.Blosc("zstd"), "dtype": "i4", "scale_factor": 0.1, "_FillValue": -9}}
    result = like_rechunker(weather, COLUMNS, MEMORY, "out.zarr", options).execute()["air"]
    assert result.dtype == "i4" and result[3, 4, 5] == -9 and "zstd" in str(result.compressors)
    xr.testing.assert_allclose(opened("out.zarr"), weather, atol=0.06)
    assert not weather.air.encoding


def test_a_dask_array_goes_into_a_group_by_name():
    root = zarr.group("root.zarr", zarr_format=2)
    root.create_array("other", data=np.arange(3))
    source, options = da.ones((8, 8), chunks=(1, 8)), {"compressor": None, "order": "C", "filters": None}
    like_rechunker(source, None, MEMORY, root, array_name="deep/ones").execute()
    root = zarr.consolidate_metadata(root.store)
    result = like_rechunker(source, (8, 1), MEMORY, root, options, array_name="ones").execute()
    assert sorted(root) == ["deep", "ones", "other"] and result.compressors == () and root["ones"][:].sum() == 64


def test_overwriting(group):
    like_rechunker(group, {"air": COLUMNS, "lat": None}, MEMORY, "out.zarr").execute()
    with pytest.raises(ValueError, match="overwrite"):
        like_rechunker(group, {"air": (1, 10, 14), "lat": None}, MEMORY, "out.zarr").execute()
    with pytest.raises(Refused, match="also holds lat"):
        like_rechunker(group, {"air": None}, MEMORY, "out.zarr", {"air": {"overwrite": True}})
    with pytest.raises(Refused, match="also holds air, lat"):
        like_rechunker(group["air"], None, MEMORY, "out.zarr", {"overwrite": True})
    first, second = (
        like_rechunker(group, {name: None}, MEMORY, "two.zarr", {name: {"overwrite": True}}) for name in ("air", "lat")
    )
    first.execute()
    with pytest.raises(Refused, match="also holds air"):
        second.execute()
    options = {name: {"overwrite": True} for name in ("air", "lat")}
    planned = like_rechunker(group, {"air": (1, 10, 14), "lat": None}, MEMORY, "out.zarr", options, None, options)
    result = planned.execute()
    assert result["air"].chunks == (1, 10, 14)
    result.attrs["mine"] = 1
    with pytest.raises(Refused, match="the attribute 'mine'"):
        planned.execute()


@pytest.mark.parametrize(
    "arguments, told",
    [
        ({"target_options": {"order": "F"}}, "keeps the source's order"),
        ({"target_options": {"filters": [numcodecs.Delta("f4")]}}, "keeps the source's filters"),
        ({"target_options": {"write_empty_chunks": True}}, "write_empty_chunks"),
        ({"target_options": {"dtype": "f8"}}, "cannot have 'dtype'"),
        ({"target_options": {"chunks": (1, 1, 1)}}, "target_chunks"),
        ({"temp_options": {"compressor": None}}, "not a Zarr store"),
        ({"temp_options": [1]}, "a dict"),
        ({"source": "nothing.zarr"}, "nothing.zarr"),
        ({"source": xr.DataArray([1, 2])}, "to_dataset"),
        ({"executor": "spark"}, "no executor"),
        ({"array_name": "a"}, "needs a `zarr.Group`"),
        ({"target_store": zarr.group()}, "needs an `array_name`"),
        ({"target_chunks": {"tim": 5}}, "did you mean 'time'"),
        ({"target_chunks": (5, 5)}, "2 lengths"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(maps, arguments, told):
    usual = {
        "source": zarr.open_array(maps / "air"),
        "target_chunks": COLUMNS,
        "max_mem": MEMORY,
        "target_store": "out.zarr",
    }
    with pytest.raises(Refused, match=told):
        like_rechunker(**{**usual, **arguments})


def test_mistakes_with_a_group_are_errors(maps):
    group = zarr.open_group(maps)
    for arguments in [((1, 2, 3),), ({"aer": None},), ({"air": None}, {"compressor": None})]:
        with pytest.raises(Refused, match="target_"):
            like_rechunker(group, arguments[0], MEMORY, "out.zarr", *arguments[1:])
    with pytest.raises(Refused, match="optimize_graph"):
        like_rechunker(group, {"air": None}, MEMORY, "out.zarr").execute(optimize_graph=False)


def test_with_zarr_2_on_the_oldest_python(weather, other_python):
    weather.assign(name=("lat", list(map(str, range(10))))).chunk(time=10).to_zarr("air.zarr", zarr_format=2)
    script = """
import dask.array as da, numpy as np, xarray as xr, zarr
from rechunk.rechunker import rechunk
dataset, group = xr.open_zarr("air.zarr"), zarr.open_consolidated("air.zarr")
dataset["name"] = dataset.name.astype(object).load()
in_memory = zarr.array(group["air"][:], chunks=(5, 10, 14))
for source in (group["air"], in_memory, da.from_zarr(in_memory)):
    for target in (zarr.MemoryStore(), {}, zarr.TempStore()):
        result = rechunk(source, (48, 10, 1), "200MB", target, {"compressor": zarr.Zstd(2)}).execute()
        assert (result.chunks, result.compressor) == ((48, 10, 1), zarr.Zstd(2))
        np.testing.assert_array_equal(result[:], group["air"][:])
for source, chunks in [(dataset, {"lon": 1}), (group, {**dict.fromkeys(group), "air": {"lon": 1}})]:
    target = zarr.group()
    rechunk(source, chunks, "200MB", target).execute()
    assert target["air"].chunks == (10, 10, 1)
    xr.testing.assert_identical(xr.open_zarr(target.store), dataset)
"""
    other_python("OLDER_PYTHON", script)
