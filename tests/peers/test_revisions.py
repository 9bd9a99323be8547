"""`--append` and `--update`, as xarray and zarr-python write their stores and read the results."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from zarr.codecs import BytesCodec, ShardingCodec, ZstdCodec

pytestmark = pytest.mark.filterwarnings("ignore")


def weather(start, count, shape=(5, 8), seed=0):
    """These hours of one dataset, which has gaps, text, bounds, packed numbers and an array without time."""
    hours = np.arange(start, start + count)
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h")
    maps = np.stack([np.random.default_rng([seed, hour]).normal(280, 5, shape) for hour in hours]).astype("f4")
    maps[hours % 7 == 3, :2] = np.nan
    dataset = xr.Dataset(
        {
            "tas": (("time", "lat", "lon"), maps, {"units": "K"}),
            "count": (("lon", "time"), np.add.outer(np.arange(shape[1]), hours).astype("i4")),
            "wet": ("time", hours % 3 == 0),
            "packed": ("time", hours / 4),
            "station": ("time", np.array([f"név {hour}" for hour in hours], object)),
            "time_bnds": (("time", "nv"), np.stack([time, time + pd.Timedelta("1h")], 1)),
            "height": (("lat", "lon"), np.ones(shape)),
        },
        {"time": ("time", time, {"bounds": "time_bnds"}), "lat": np.arange(shape[0]) * 0.5, "lon": np.arange(shape[1])},
        {"title": "weather"},
    )
    dataset["packed"].encoding = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    dataset["time"].encoding = {"units": f"hours since {time[0]}"}
    return dataset


def opened(store, **options):
    return xr.open_zarr(store, chunks=None, **options).load()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_xarray_sees_the_old_dataset_or_the_new_during_an_append(rechunk, s3, minio, tmp_path):
    old, new = weather(0, 30, (40, 40)), weather(0, 70, (40, 40))
    store, reach = f"{s3}/series.zarr", {"storage_options": minio.storage_options}
    old.to_zarr(store, encoding={"tas": {"chunks": (24, 20, 20)}}, **reach)
    weather(30, 40, (40, 40)).to_netcdf(tmp_path / "new.nc")
    lengths = []
    with rechunk.start("--source", "new.nc", "--target", store, "--append", "time", "--max-bandwidth", "80kB") as run:
        while not lengths or run.poll() is None or lengths[-1] == 30 and run.returncode == 0:
            seen = opened(store, **reach)
            lengths.append(seen.sizes["time"])
            xr.testing.assert_identical(seen, old if lengths[-1] == 30 else new)
        assert run.returncode == 0, run.stderr.read()
    assert lengths.count(30) >= 2 and lengths == sorted(lengths)


STORES = {
    "v2": ({"zarr_format": 2}, {"chunks": (8, 2, 3)}),
    "v2 unconsolidated": ({"zarr_format": 2, "consolidated": False}, {"chunks": (8, 2, 3)}),
    "v3": ({"zarr_format": 3}, {"chunks": (8, 2, 3)}),
    "v3 in shards": ({"zarr_format": 3}, {"chunks": (4, 2, 3), "shards": (8, 4, 6)}),
    "v2 group": ({"zarr_format": 2, "group": "a/b"}, {"chunks": (8, 2, 3)}),
    "v3 group": ({"zarr_format": 3, "group": "a/b"}, {"chunks": (8, 2, 3)}),
}


@pytest.mark.parametrize("kind", STORES)
def test_a_store_that_xarray_wrote_is_appended_to(kind, rechunk, tmp_path):
    options, encoding = STORES[kind]
    store, group = tmp_path / "series.zarr", options.get("group", "")
    weather(0, 13).to_zarr(store, encoding={"tas": encoding}, **options)
    weather(13, 9).to_netcdf(tmp_path / "1.nc")
    weather(22, 5).to_netcdf(tmp_path / "2.nc")
    append = "--source", "1.nc", "2.nc", "--target", store / group, "--append", "time"
    rechunk(*append)
    before = contents(store)
    assert "already has these steps" in rechunk(*append).stderr and contents(store) == before
    rechunk("verify", *append)

    for consolidated in {options.get("consolidated", True), False}:
        xr.testing.assert_identical(opened(store, group=group, consolidated=consolidated), weather(0, 27))
    assert (store / ".zmetadata").exists() == (kind in ("v2", "v2 group"))

    redone = weather(20, 10, seed=1)
    redone.to_zarr(tmp_path / "3.zarr")
    append = "--source", "3.zarr", "--target", store / group, "--append", "time"
    assert "already has 7 labels" in rechunk(*append, status=2).stderr
    assert "lacks steps" in rechunk("verify", *append, status=1).stderr
    assert "closed to readers while values of 'tas' are" in rechunk(*append, "--overlap", "last").stderr
    expected = xr.concat([weather(0, 20), redone], "time", data_vars="minimal")
    xr.testing.assert_identical(opened(store, group=group), expected)


@pytest.mark.parametrize("in_bucket", [False, True])
def test_shards_that_start_with_their_index(in_bucket, rechunk, request, tmp_path):
    store, values = f"{request.getfixturevalue('s3') if in_bucket else tmp_path}/a", np.arange(260).reshape(26, 10)
    codecs = [BytesCodec(endian="big"), ZstdCodec()]
    sharding = ShardingCodec(chunk_shape=(2, 5), codecs=codecs, index_location="start")
    zarr.create_array(store, data=values[:11], chunks=(8, 10), serializer=sharding, compressors=None)
    zarr.create_array(tmp_path / "new", data=values[11:].astype("i2"), chunks=(3, 3))
    rechunk("--source", "new", "--target", store, "--append", "0")
    np.testing.assert_array_equal(zarr.open_array(store)[:], values)


def test_times_are_converted_exactly_or_refused(rechunk, tmp_path):
    def written(times, **encoding):
        dataset = xr.Dataset({"v": ("time", np.arange(len(times), dtype="f4"))}, {"time": pd.to_datetime(times)})
        dataset["time"].encoding = encoding
        return dataset

    written(["2000-01-01", "2000-01-02"], units="days since 2000-01-01", dtype="i2").to_zarr(tmp_path / "t.zarr")
    before = contents(tmp_path / "t.zarr")
    for times in ["2000-01-03T12:00"], ["2100-01-01"]:
        written(times, units="hours since 1900-01-01", dtype="i8").to_netcdf(tmp_path / "new.nc")
        refused = rechunk("--source", "new.nc", "--target", "t.zarr", "--append", "time", status=2)
        assert "cannot hold the new times exactly" in refused.stderr
    assert contents(tmp_path / "t.zarr") == before and not (tmp_path / "t.zarr.rechunk").exists()

    written(["2000-01-05"], units="seconds since 1970-01-01", dtype="f8").to_netcdf(tmp_path / "new.nc")
    assert "has a gap" in rechunk("--source", "new.nc", "--target", "t.zarr", "--append", "time").stderr
    assert zarr.open_array(tmp_path / "t.zarr/time")[:].tolist() == [0, 1, 4]


@pytest.mark.parametrize("netcdf", ["NETCDF4", "NETCDF3_64BIT"])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_text_is_converted_exactly_or_refused(netcdf, zarr_format, rechunk, tmp_path):
    """xarray stores the strings that it read from a file with a fixed size, and NetCDF-3 has only characters."""

    def written(start, versions):
        values = ("time", "site"), np.full((len(versions), 2), start, "f4")
        labels = {"time": np.arange(start, start + len(versions), dtype="i4")}
        return xr.Dataset({"v": values, "expver": ("time", versions), "name": ("site", ["Győr", "Ås"])}, labels)

    old, new = written(0, ["0001", "0001"]), written(2, ["5", "é05"])
    old.to_zarr(tmp_path / "t.zarr", zarr_format=zarr_format)
    append = "--source", "new.nc", "--target", "t.zarr", "--append", "time"
    before = contents(tmp_path / "t.zarr")
    written(2, ["00005"]).to_netcdf(tmp_path / "new.nc", format=netcdf)
    assert "'expver' has" in rechunk(*append, status=2).stderr
    new.assign(name=("site", ["Győr", "Bø"])).to_netcdf(tmp_path / "new.nc", format=netcdf)
    assert "'name' has other values" in rechunk(*append, status=2).stderr
    assert contents(tmp_path / "t.zarr") == before

    new.to_netcdf(tmp_path / "new.nc", format=netcdf)
    rechunk(*append)
    rechunk("verify", *append)
    xr.testing.assert_identical(opened(tmp_path / "t.zarr"), xr.concat([old, new], "time", data_vars="minimal"))


@pytest.mark.parametrize("later", [["2.nc", "3.nc"], ["3.nc", "4.nc"], ["1.nc", "3.nc"]])
def test_a_folder_that_keeps_only_some_files_does_not_replace_the_history(later, rechunk, tmp_path):
    (tmp_path / "nc").mkdir()
    job = "--source", "nc", "--target", "t.zarr", "--chunks", "time=8", "--update"

    def hold(names):
        for number in range(4):
            file = tmp_path / f"nc/{number + 1}.nc"
            if file.name not in names:
                file.unlink(missing_ok=True)
            elif not file.exists():
                weather(6 * number, 6).to_netcdf(file)

    hold(["1.nc", "2.nc"])
    rechunk(*job)
    before = contents(tmp_path / "t.zarr")
    hold(later)
    assert "no longer has 2026-01-01" in rechunk(*job, status=2).stderr
    assert contents(tmp_path / "t.zarr") == before


def test_a_corrected_origin_of_time_is_an_edited_attribute(rechunk, tmp_path):
    weather(0, 6)[["tas"]].to_zarr(tmp_path / "in.zarr", consolidated=False)
    for origin in "2026-01-01", "2026-01-01 01:00", "2027-01-01":
        zarr.open_array(tmp_path / "in.zarr/time").attrs["units"] = f"hours since {origin}"
        run = rechunk("--source", "in.zarr", "--target", "t.zarr", "--chunks", "time=4", "--update")
        assert "closed" not in run.stderr
        assert opened(tmp_path / "t.zarr")["time"][0] == pd.Timestamp(origin)


def test_an_archive_that_grows_and_is_reprocessed(rechunk, tmp_path):
    (tmp_path / "nc").mkdir()
    job = "--source", "nc/*.nc", "--target", "t.zarr", "--chunks", "time=8,lat=2", "--sel", "lon=2..5", "--update"

    def update(expected):
        run = rechunk(*job, "--report", "report.json")
        xr.testing.assert_identical(opened(tmp_path / "t.zarr"), expected.sel(lon=slice(2, 5)))
        return run.stderr, json.loads((tmp_path / "report.json").read_text())

    weather(0, 12).to_netcdf(tmp_path / "nc/1.nc")
    update(weather(0, 12))
    weather(12, 3).to_netcdf(tmp_path / "nc/2.nc")
    assert "closed" not in update(weather(0, 15))[0]
    # The month's own file grows, and is then fetched again.
    weather(12, 12).to_netcdf(tmp_path / "nc/2.nc")
    assert "closed" not in update(weather(0, 24))[0]
    (tmp_path / "nc/2.nc").touch()
    assert update(weather(0, 24))[1]["objects_written"] == 0

    weather(24, 4).to_netcdf(tmp_path / "3.nc")
    rechunk("--source", "3.nc", "--target", "t.zarr", "--append", "time", "--sel", "lon=2..5")
    assert "the source shrank" in rechunk(*job, status=2).stderr
    shutil.move(tmp_path / "3.nc", tmp_path / "nc")
    redone = weather(0, 12, seed=1)
    redone.to_netcdf(tmp_path / "nc/1.nc")
    assert "closed" in update(xr.concat([redone, weather(12, 16)], "time", data_vars="minimal"))[0]
    rechunk("verify", "--source", "nc/*.nc", "--target", "t.zarr")


def test_a_type_that_widens_is_written_again_whole(rechunk, tmp_path):
    (tmp_path / "nc").mkdir()
    parts = [weather(0, 10)[["tas"]], weather(10, 5)[["tas"]].astype("f8")]
    for number, part in enumerate(parts):
        part.to_netcdf(tmp_path / f"nc/{number}.nc")
        rechunk("--source", "nc", "--target", "t.zarr", "--chunks", "time=4", "--shards", "time=8", "--update")
    xr.testing.assert_equal(opened(tmp_path / "t.zarr"), xr.concat(parts, "time"))


def test_maps_with_a_scalar_time_are_stacked_onto_the_target(rechunk, tmp_path):
    whole = weather(0, 5)[["tas"]]
    for hour in range(5):
        whole.isel(time=hour).to_netcdf(tmp_path / f"{hour}.nc")
    rechunk("--source", "[0-2].nc", "--concat", "time", "--target", "t.zarr", "--chunks", "time=2")
    rechunk("--source", "3.nc", "--target", "t.zarr", "--append", "time")
    rechunk("--source", "[2-4].nc", "--target", "t.zarr", "--append", "time", "--overlap", "first")
    xr.testing.assert_equal(opened(tmp_path / "t.zarr"), whole)


def test_a_part_whose_absent_chunks_get_another_fill_value_is_read_again(rechunk, tmp_path):
    for fill in 2, 3:
        zarr.create_array(tmp_path / "b", shape=(4,), dtype="i4", fill_value=fill, overwrite=True)
        if fill == 2:
            zarr.create_array(tmp_path / "a", data=np.arange(4, dtype="i4"))
        rechunk("--source", "a", "b", "--concat", "0", "--target", "t", "--chunks", "3", "--update")
        assert zarr.open_array(tmp_path / "t")[:].tolist() == [0, 1, 2, 3, *[fill] * 4]
