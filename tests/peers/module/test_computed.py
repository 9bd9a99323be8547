"""xarray datasets and Dask arrays as sources, judged by what `to_zarr` writes."""

import datetime
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from rechunk import Failed, Job, Refused
from rigs.stores import SERIES, Watched, opened


@pytest.fixture
def as_xarray_would(same):
    def check(source, chunks=SERIES, **options):
        Job(source, "ours.zarr", chunks=chunks, **options).run()
        source.to_zarr("theirs.zarr", safe_chunks=False, consolidated=False, **options)
        same("theirs.zarr", "ours.zarr")

    return check


def counted(array, calls, pause=0):
    def note(block, block_id=None):
        calls.append(block_id)
        time.sleep(pause)
        return block

    return array.map_blocks(note, meta=array._meta)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("is_dask", [True, False])
def test_every_kind_of_variable(weather, as_xarray_would, zarr_format, is_dask):
    source = weather.assign(
        packed=weather.air,
        frost=weather.air < 273,
        wave=weather.air * 1j,
        height=2.5,
        station=("lat", np.array([f"№ {row}" * row for row in range(10)], object)),
        code=("lat", np.array(list("abcdefghij"))),
        seen=weather.time.broadcast_like(weather.lat),
        lead=("lon", np.arange(14) * np.timedelta64(6, "h")),
        nothing=("empty", np.zeros(0)),
    ).assign_coords(area=(("lat", "lon"), np.ones((10, 14))))
    source.packed.encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32767}
    as_xarray_would(source.chunk(time=5, lat=4) if is_dask else source, zarr_format=zarr_format)
    assert opened("ours.zarr").packed.encoding["chunks"] == (48, 2, 2)


def test_a_computed_dataset(maps, same):
    air = opened(maps).air.isel(time=slice(3, 45), lon=slice(None, None, -2))
    source = xr.Dataset({"anomaly": air - air.mean("time"), "mean": air.mean("lat").T})
    assert source.chunks["time"][:2] == (1, 4)
    Job(source, "ours.zarr", chunks=SERIES).run()
    source.compute().to_zarr("theirs.zarr", consolidated=False)
    same("theirs.zarr", "ours.zarr")


@pytest.mark.parametrize(
    "encoding",
    [
        {"compressors": [numcodecs.Blosc("zstd", 3, 2)]},
        {"compressors": None},
        {"compressors": [numcodecs.Zlib(1)], "filters": [numcodecs.Quantize(1, "f4")]},
        {"compressors": [zarr.codecs.GzipCodec(level=1)], "serializer": zarr.codecs.BytesCodec(endian="big")},
        {"compressors": [zarr.codecs.ZstdCodec(checksum=True), zarr.codecs.Crc32cCodec()]},
    ],
)
def test_the_codecs_of_the_encoding_are_kept(weather, as_xarray_would, encoding):
    weather.air.encoding = encoding
    is_v2 = any(hasattr(codec, "get_config") for codec in encoding["compressors"] or ())
    as_xarray_would(weather.chunk(time=7), zarr_format=2 if is_v2 else 3)


def test_the_callers_compressor_wins(weather):
    plan = Job(weather, compressor={"l*": "gzip:1"}).plan()
    assert [array.compressor for array in plan.arrays] == ["zstd:0", "gzip:1", "gzip:1", "zstd:0"]
    assert {array.compressor for array in Job(weather, compressor="lz4").plan().arrays} == {"lz4:1"}


def test_a_data_array_a_tree_and_plain_arrays(weather):
    Job(weather.air.rename(None), "array.zarr", chunks=SERIES).run()
    xr.testing.assert_identical(xr.open_dataarray("array.zarr", engine="zarr"), weather.air.rename(None))
    tree = xr.DataTree.from_dict({"/": weather[["time"]], "a/b": weather, "c": weather.chunk(time=5) * 2})
    Job(tree, "tree.zarr", chunks=SERIES).run()
    xr.testing.assert_identical(xr.open_datatree("tree.zarr", engine="zarr"), tree)
    Job(tree["a"], "branch.zarr", chunks=SERIES).run()
    assert sorted(zarr.open_group("branch.zarr")) == ["b", "time"]
    values = weather.air.values
    arrays = [values.T, values.astype(">f8"), da.from_array(values, ((1, 30, 17), 3, -1)), da.ones(3).sum()]
    for number, array in enumerate(arrays):
        Job(array, f"{number}.zarr", chunks=4).run()
        np.testing.assert_array_equal(zarr.open_array(f"{number}.zarr")[...], array)


def test_a_file_is_read_chunk_by_chunk_without_dask(weather):
    weather.to_netcdf("in.nc", encoding={"air": {"chunksizes": (6, 10, 14)}})
    script = """
import sys
sys.modules["dask"] = None
import rechunk, xarray as xr
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper as Wrapper
read, shapes = Wrapper._getitem, []
Wrapper._getitem = lambda self, key: (values := read(self, key), shapes.append(values.shape))[0]
job = rechunk.Job(xr.open_dataset("in.nc").isel(lat=slice(2, 8)), "out.zarr", chunks={"time": -1, "lon": 2})
job.plan()
assert not [shape for shape in shapes if len(shape) == 3]
job.run()
assert [shape for shape in shapes if len(shape) == 3] == [(6, 6, 14)] * 8, shapes
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    xr.testing.assert_identical(opened("out.zarr"), weather.isel(lat=slice(2, 8)))


def test_each_block_is_computed_once_and_a_plan_computes_none():
    calls = []
    job = Job(counted(da.arange(4000, chunks=100).reshape(40, 100), calls), "out.zarr", chunks=(40, 10))
    job.plan()
    assert not calls
    job.run()
    assert len(calls) == len(set(calls)) == 40


def test_what_all_blocks_share_is_computed_once():
    calls = []
    array = counted(da.random.default_rng(3).random((60, 50), chunks=(1, 50)), calls)
    Job(array - array.mean(axis=0), "out.zarr", chunks=(60, 5), threads=4).run()
    assert len(calls) <= 2 * 60
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[:], array - array.mean(axis=0))


@pytest.mark.parametrize("threads, rows, most", [(3, 1, 3), (8, 1500, 2)])
def test_python_is_asked_for_few_chunks_at_once(threads, rows, most):
    running, counts = set(), []

    def block(values):
        running.add(threading.get_ident())
        counts.append(len(running))
        time.sleep(0.03)
        running.remove(threading.get_ident())
        return values

    array = da.ones((12 * rows, 2000), chunks=(rows, 2000))
    Job(
        array.map_blocks(block, meta=array._meta), "out.zarr", chunks=(rows, 500), threads=threads, max_mem="200MB"
    ).run()
    assert 1 < max(counts) <= most


def test_results_that_do_not_fit_are_warned_of(caplog):
    array = da.ones((40, 1000, 100), chunks=(1, 1000, 100)).map_blocks(np.sqrt)
    Job(array.rechunk((40, 100, 100)), "out.zarr", chunks=(40, 100, 100), max_mem="60MB").run()
    assert caplog.text.count("computed again and again") == 1


def test_what_a_computation_raises_is_the_cause():
    with pytest.raises(Failed, match="ZeroDivisionError") as failure:
        Job(da.ones(9, chunks=3).map_blocks(lambda block: 1 / 0, meta=np.ones(0)), "out.zarr", chunks=2).run()
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    with pytest.raises(Failed, match="has the shape"):
        Job(da.ones(9, chunks=3).map_blocks(lambda block: block[:1]), "short.zarr", chunks=2).run()


def test_what_zarr_cannot_hold_is_refused(weather):
    ones = da.ones(9, chunks=3)
    for source, told in [
        (ones[ones > 0], "compute_chunk_sizes"),
        (da.ma.masked_equal(ones, 1), "filled"),
        (weather.stack(place=["lat", "lon"]), "reset_index"),
        (weather.assign_attrs(odd=object()), "attribute"),
        (weather.air.assign_attrs(day=datetime.date.today()), "'day' of 'air'"),
        (weather.rename(air="a/b"), "without a slash"),
    ]:
        with pytest.raises(Refused, match=told):
            Job(source).plan()


def reading_a_global(maps):
    names = {"group": zarr.open_group(maps)}
    exec("def read(): return [group['air'][step] for step in range(2)][0]", names)
    return da.from_delayed(dask.delayed(names["read"])(), (10, 14), "f4")


@pytest.mark.parametrize(
    "lazy",
    [
        lambda maps: opened(maps, chunks=None),
        lambda maps: opened(maps) * 2,
        lambda maps: opened(Watched(zarr.storage.LocalStore(maps))),
        lambda maps: da.from_zarr(zarr.open_array(maps / "air")),
        reading_a_global,
    ],
)
def test_a_lazy_source_is_not_overwritten(maps, weather, lazy):
    for target in (maps, Watched(zarr.storage.LocalStore(maps))):
        with pytest.raises(Refused, match="lies inside the source's"):
            Job(lazy(maps), target, chunks=5, overwrite=True).run()
    xr.testing.assert_identical(opened(maps), weather)
    Job(lazy(maps).compute(), maps, chunks=5, overwrite=True).run()


def test_a_source_is_taken_as_it_is_when_the_job_runs(weather):
    job = Job(weather, "out.zarr", chunks=SERIES, zarr_format="v2")
    job.plan()
    weather["air"] = weather.air + 1
    job.run()
    xr.testing.assert_identical(opened("out.zarr", zarr_format=2), weather)


@pytest.mark.parametrize("is_dask", [True, False])
@pytest.mark.parametrize("overwrite", [True, False])
def test_two_datasets_are_never_mixed(weather, is_dask, overwrite):
    def stop(key):
        if len(target.written) > 10:
            raise KeyboardInterrupt

    def job(dataset, **options):
        return Job(dataset.chunk(time=4) if is_dask else dataset, target, chunks=SERIES, **options)

    target, other = Watched(before=stop), weather.copy(data={"air": weather.air.values + 1})
    with pytest.raises(KeyboardInterrupt):
        job(weather, overwrite=overwrite).run()
    target.before = None
    if not overwrite:
        with pytest.raises(Refused, match="`overwrite=True`"):
            job(other).run()
        assert "zarr.json" not in target.written
    job(other, overwrite=True).run()
    xr.testing.assert_identical(opened(target._store), other)
    assert job(other).run().objects_written == 0
    with pytest.raises(Refused, match="`overwrite=True`"):
        job(weather).run()


def test_steps_without_labels_are_appended_each_time():
    for value in range(3):
        Job(
            xr.Dataset({"a": ("step", [value + 1.0] * 2)}),
            "out.zarr",
            **({"append": "step"} if value else {"chunks": 4}),
        ).run()
    assert list(opened("out.zarr").a.values) == [1, 1, 2, 2, 3, 3]
