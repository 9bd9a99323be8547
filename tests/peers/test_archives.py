"""Many files as one source: the traps of joining, refusals, tasks and references. xarray is the judge."""

import json
import os
import re
import signal
import time

import fsspec
import h5py
import kerchunk.hdf
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from rigs.netcdf import assert_equals_h5py, assert_equals_netcdf4, assert_shows, joined, open_target

MONTHS = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]


def write(path, days, name="tas", form="NETCDF4", units="days since 2000-01-01", time_type="f8", lat=None, **options):
    """Random values for these `days`, with bounds."""
    days, lat = np.asarray(days), np.linspace(-60, 60, 5) if lat is None else lat
    attributes = options.pop("attributes", {})
    with netCDF4.Dataset(path, "w", format=form) as file:
        for dim, length in {"time": None, "lat": len(lat), "lon": 6, "nv": 2}.items():
            file.createDimension(dim, length)
        file.createVariable("time", time_type, ("time",))[:] = days
        file["time"].setncatts({"units": units, "bounds": "time_bnds"})
        file.createVariable("time_bnds", time_type, ("time", "nv"))[:] = np.stack([days, days + 1], 1)
        file.createVariable("lat", "f8", ("lat",))[:] = lat
        variable = file.createVariable(name, options.pop("dtype", "f4"), ("time", "lat", "lon"), **options)
        variable.set_auto_maskandscale(False)
        variable[:] = np.random.default_rng(list(path.name.encode())).normal(0, 50, variable.shape)
        variable.setncatts(attributes)
    return path


def year(folder, each=lambda month: {}):
    ends = np.cumsum([0, *MONTHS])
    return [write(folder / f"{n + 1}.nc", range(ends[n], ends[n + 1]), **each(n)) for n in range(12)]


@pytest.fixture
def run(rechunk, tmp_path):
    """Rechunks `*.nc`, verifies it or checks that nothing was written, and returns what was said."""

    def run(*options, status=0, source="*.nc", chunks="time=-1,lat=2,lon=4"):
        done = rechunk(
            "--source", source, "--target", "out", "--chunks", chunks, "--overwrite", *options, status=status
        )
        if status == 0:
            rechunk("verify", "--source", source, "--target", "out")
        return done.stderr

    def refused(*texts, options=(), **more):
        said = run(*options, status=2, **more)
        assert [text for text in texts if text not in said] == [], said
        assert not (tmp_path / "out").exists()
        assert not (tmp_path / "out.rechunk").exists()

    run.refused = refused
    run.shows = lambda expected, **options: assert_shows(open_target(tmp_path / "out", **options), expected)
    return run


def test_months_whose_chunks_do_not_divide_them(run, rechunk, tmp_path):
    files = year(tmp_path, lambda month: {"chunksizes": (10, 5, 6), "zlib": True})
    run()
    assert_equals_netcdf4(tmp_path / "out", files, "time")
    said = rechunk("refs", "*.nc", "--output", "all.json", status=2).stderr
    assert "no multiple" in said
    assert "rechunk the parts" in said


def test_a_scale_factor_for_each_file(run, tmp_path):
    def packed(month):
        attributes = {"scale_factor": 0.01 * (month + 1), "add_offset": 270.0 + month}
        return {"dtype": "i2", "fill_value": 3, "form": "NETCDF3_64BIT_OFFSET", "attributes": attributes}

    files = year(tmp_path, packed)
    run.refused("scale_factor", "'tas'", "2.nc", "12.nc", "--unpack")
    run("--unpack")
    run.shows(joined(files, "time"))
    assert np.isnan(zarr.open_array(tmp_path / "out/tas")[:]).any()


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"scale_factor": np.float32(0.1), "add_offset": np.float32(3.3)},
        {"scale_factor": np.float32(0.1), "add_offset": np.float32(3.3), "missing_value": 4},
        {"scale_factor": np.float32(0.1)},
        {"add_offset": np.float32(0.1)},
        {"scale_factor": 0.1, "_Unsigned": "true"},
        {"missing_value": [4, 5]},
    ],
    ids="+".join,
)
def test_unpacking_rounds_as_xarray_does(run, tmp_path, dtype, attributes):
    file = write(tmp_path / "a.nc", range(9), dtype=dtype, attributes=attributes)
    run("--unpack")
    run.shows(joined([file], None))


@pytest.mark.parametrize(
    ("units", "types", "seconds"),
    [
        ("days since 2000-02-01", ["f8", "f8"], [0, 1]),
        ("hours since 2000-02-01 06:00", ["i4", "i4"], [0, 7]),
        ("days since 2000-02-01 00:00:01", ["i2", "f4"], [0.25, 1]),
        ("days since 2100-01-01", ["i2", "i2"], [0, 1]),
    ],
)
def test_another_epoch_in_each_file(run, tmp_path, units, types, seconds):
    files = [write(tmp_path / "b.nc", range(3), time_type=types[0])]
    files.append(write(tmp_path / "a.nc", seconds, units=units, time_type=types[1]))
    run()
    run.shows(joined(files, "time"))


def test_lengths_of_time_in_the_units_that_suit_each_file(run, tmp_path):
    parts = [xr.Dataset({"t": ("step", [float(n)])}, {"step": [np.timedelta64(n, "h")]}) for n in (0, 1, 6, 24, 30, 48)]
    for number, part in enumerate(parts):
        part.to_netcdf(tmp_path / f"{9 - number}.nc")
    run(chunks="step=-1")
    run.shows(xr.concat(parts, "step"))
    run("--drop", "step", chunks="step=-1")
    assert list(zarr.open_array(tmp_path / "out/t")[:]) == [0, 1, 6, 24, 30, 48]


def test_labels_in_other_units_are_never_compared(run, tmp_path):
    for name, units, level in ("a", "Pa", 500), ("b", "hPa", 500), ("c", "hPa", 7):
        xr.Dataset({"t": ("p", [ord(name)])}, {"p": ("p", [level], {"units": units})}).to_netcdf(
            tmp_path / f"{name}.nc"
        )
    run.refused("hPa", "--drop p", chunks="p=-1")
    run("--drop", "p", "--overlap", "first", chunks="p=-1")
    assert list(zarr.open_array(tmp_path / "out/t")[:]) == [97, 98, 99]


def test_a_mark_of_zero_in_times(run, tmp_path):
    for number, epoch in enumerate(["2000-01-05", "2000-01-01"]):
        with netCDF4.Dataset(write(tmp_path / f"{number}.nc", range(3 * number, 3 * number + 3)), "a") as file:
            file.createVariable("onset", "i4", ("time",), fill_value=0)[:] = [1, 0, 4]
            file["onset"].units = f"days since {epoch}"
    run()
    run.shows(joined(sorted(tmp_path.glob("*.nc")), "time"))


def test_integers_beside_floats(run, tmp_path):
    kinds = [{"time_type": "i8", "dtype": "i8"}, {"time_type": "f8", "dtype": "f8"}]
    files = [write(tmp_path / f"{n}.nc", range(4 * n, 4 * n + 4), **kind) for n, kind in enumerate(kinds)]
    run.refused("'tas' has the dtype", "--unpack")
    run("--unpack")
    run.shows(joined(files, "time"))


def test_unsigned_bytes_that_are_signed_in_some_files(run, tmp_path):
    unsigned = {"attributes": {"_Unsigned": "true"}}
    files = [write(tmp_path / f"{n}.nc", [n], dtype=dtype, **unsigned) for n, dtype in enumerate(["i1", "u1"])]
    run.refused("--unpack")
    run("--unpack")
    run.shows(joined(files, "time"))


@pytest.mark.parametrize("order", [[4, 3, 2, 1, 0], [1, 0, 2, 3, 4]])
def test_an_axis_in_another_order_is_never_taken_from_the_first(run, tmp_path, order):
    write(tmp_path / "a.nc", [0], lat=np.arange(5))
    write(tmp_path / "b.nc", [1], lat=order)
    run.refused("b.nc", "'lat'", "another order", options=["--mismatch", "first"])


def test_forecasts_are_stacked_with_their_valid_times(run, tmp_path):
    steps, parts = np.array([0, 6, 12], "m8[h]").astype("m8[ns]"), []
    for day in np.array(["2000-01-01", "2000-01-02"], "M8[ns]"):
        coords = {"time": day, "step": steps, "valid_time": ("step", day + steps)}
        parts.append(xr.Dataset({"t": ("step", np.arange(3.0) + len(parts))}, coords))
        parts[-1].to_netcdf(tmp_path / f"{len(parts)}.nc")
    run("--concat", "time", chunks="time=-1")
    run.shows(xr.concat(parts, "time", data_vars="all", coords="different", compat="equals"))


def test_text_of_different_widths(run, tmp_path):
    parts = [
        xr.Dataset({"name": ("n", names)}, {"n": [2 * n, 2 * n + 1]})
        for n, names in enumerate([["a", "b"], ["Łó", "c"]])
    ]
    for number, part in enumerate(parts):
        part.to_zarr(tmp_path / f"{number}.zarr", zarr_format=2)
    run(source="*.zarr", chunks="n=3")
    run.shows(xr.concat(parts, "n"))


def test_enumerations_that_differ(run, tmp_path):
    for number, names in enumerate([{"clear": 0, "cloudy": 1}, {"clear": 1, "cloudy": 0}]):
        with netCDF4.Dataset(write(tmp_path / f"{number}.nc", [number]), "a") as file:
            file.createVariable("sky", file.createEnumType("u1", "sky_t", names), ("time",), fill_value=0)[:] = [1]
    run.refused("'sky'", "clear = 1")


def test_another_calendar(run, tmp_path):
    write(tmp_path / "a.nc", range(3))
    with netCDF4.Dataset(write(tmp_path / "b.nc", range(3, 6)), "a") as file:
        file["time"].calendar = "noleap"
    run.refused("b.nc", "calendar", "noleap")


@pytest.mark.parametrize("rule", ["first", "last", "all"])
def test_a_restart(run, tmp_path, rule):
    files = [write(tmp_path / f"{n}.nc", days, chunksizes=(4, 5, 6)) for n, days in enumerate([range(9), range(6, 15)])]
    run.refused("0.nc", "1.nc", "3 labels", "2000-01-07", "2000-01-09", "--overlap")
    run("--overlap", rule)
    expected = joined(files, "time")
    run.shows(expected if rule == "all" else expected.drop_duplicates("time", keep=rule))


def test_types_and_codecs_that_change(run, tmp_path):
    kinds = [{"dtype": "i2", "form": "NETCDF3_CLASSIC"}, {"dtype": "f4", "zlib": True}, {"dtype": "f8"}]
    files = [write(tmp_path / f"{n}.nc", range(4 * n, 4 * n + 4), **kind) for n, kind in enumerate(kinds)]
    run()
    run.shows(joined(files, "time"))


def test_latitudes_that_differ_by_rounding(run, tmp_path):
    files = [write(tmp_path / f"{n}.nc", [n], lat=np.linspace(-60, 60, 5) + n * 1e-5) for n in range(3)]
    run.refused("'lat'", "2.nc", "largest difference is 2e-5", "--mismatch first")
    assert "warning" in run("--mismatch", "first")
    run.shows(joined(files, "time"))


def test_without_a_coordinate_the_numbers_in_the_names_decide(run, rechunk, tmp_path):
    names = [f"wrfout_{n}" for n in (9, 10, 11)]
    (tmp_path / "run").mkdir()
    (tmp_path / "run/namelist.input").write_text("&time_control /")
    for number, name in enumerate(names):
        with netCDF4.Dataset(tmp_path / "run" / name, "w", format="NETCDF3_64BIT_OFFSET") as file:
            file.createDimension("Time", None)
            file.createVariable("T", "i4", ("Time",))[:] = [2 * number, 2 * number + 1]
    assert "namelist.input" in run(source="run", chunks="Time=-1")
    assert list(zarr.open_array(tmp_path / "out/T")[:]) == list(range(6))
    rechunk("--source", *sorted(f"run/{name}" for name in names), "--target", "other", "--chunks", "Time=-1")
    assert list(zarr.open_array(tmp_path / "other/T")[:]) == list(range(6))


def test_stacking(run, tmp_path):
    maps = []
    for number in (2, 0, 1):
        day = np.datetime64("2000-01-01", "ns") + np.timedelta64(number, "D")
        coords = {"time": day, "lat": [1.0, 2.0], "height": 2.0, "step": number * 10}
        maps.append(xr.Dataset({"tas": ("lat", np.float32([number, 7]))}, coords))
        maps[-1].to_netcdf(tmp_path / f"{len(maps)}.nc")
    run.refused("--concat", "time", chunks="lat=1")
    run.refused("did you mean 'lat'", options=["--concat", "Lat"], chunks="lat=1")
    run("--concat", "time", chunks="time=-1")
    expected = xr.concat(maps, "time", data_vars="all", coords="different", compat="equals").sortby("time")
    run.shows(expected)


def test_the_fill_value_of_hdf5_marks_nothing(run, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("counts", (6,), "i4", chunks=(2,), fillvalue=0)[:2] = [0, 1]
    for options in [], ["--zarr-format", "2"]:
        run(*options, source="a.h5", chunks="3")
        assert list(open_target(tmp_path / "out")["counts"].values) == [0, 1, 0, 0, 0, 0]


def test_variables_in_files_of_their_own(run, tmp_path):
    tas = [write(tmp_path / f"tas_{n}.nc", range(6 * n, 6 * n + 6)) for n in range(2)]
    pr = [write(tmp_path / f"pr_{n}.nc", range(4 * n, 4 * n + 4), "pr") for n in range(3)]
    run()
    run.shows(xr.merge([joined(tas, "time"), joined(pr, "time")], compat="equals"))


def test_a_variable_that_lacks_a_stretch(run, tmp_path):
    tas = [write(tmp_path / f"tas_{n}.nc", range(4 * n, 4 * n + 4)) for n in range(3)]
    for n in (0, 2, 3):
        write(tmp_path / f"pr_{n}.nc", range(4 * n, 4 * n + 4), "pr")
    run.refused("2 problems", "'pr'", "2000-01-05T00:00:00 to 2000-01-08", "'tas'", "2000-01-13", "--drop")
    run.refused("no array named 'q*'", options=["--drop", "q*"])
    for choice in ["--drop", "p*"], ["--vars", "t?s"]:
        run(*choice)
        run.shows(joined(tas, "time"))


def test_missing_days_and_descending_labels(run, tmp_path):
    files = [write(tmp_path / f"{n}.nc", days) for n, days in enumerate([[9, 8, 7], [2, 1, 0]])]
    assert "gap" in run()
    run.shows(joined(files, "time"))


def test_files_stores_and_references_mixed(run, rechunk, tmp_path):
    files = year(tmp_path, lambda month: {"zlib": True})[:4]
    for month, version in (1, 2), (2, 3):
        part = xr.load_dataset(files[month]).drop_encoding()
        part.to_zarr(tmp_path / f"{version}.zarr", zarr_format=version, encoding={"tas": {"chunks": (7 * month, 3, 6)}})
    (tmp_path / "4.json").write_text(json.dumps(kerchunk.hdf.SingleHdf5ToZarr(str(files[3])).translate()))
    (tmp_path / "parts.txt").write_text("# Spring\r\n4.json\r\n\r\n'3.zarr'\r\n2.zarr\r\n1.nc", encoding="utf-8-sig")
    rechunk("--source-list", "parts.txt", "--target", "out", "--chunks", "time=-1")
    run.shows(joined(files, "time"))
    rechunk("--source", "2.zarr", "3.zarr", "--target", "stores", "--chunks", "time=-1")
    assert_shows(open_target(tmp_path / "stores"), joined(files[1:3], "time"))


def test_a_selection_in_parts(run, rechunk, tmp_path):
    files = year(tmp_path, lambda month: {"chunksizes": (10, 2, 6)})
    options = ["--sel", "time=2000-01-20..2000-05-03,lat=-30..60", "--split", "time=40", "--shards", "time=40,lat=4"]
    rechunk("--source", "*.nc", "--target", "parts/{task}.zarr", "--chunks", "time=20,lat=2", *options)
    run(source="parts/*.zarr")
    run.shows(joined(files, "time").sel(time=slice("2000-01-20", "2000-05-03"), lat=slice(-30, 60)))


def test_every_refusal_comes_at_once(run, tmp_path):
    files = year(tmp_path, lambda month: {"form": "NETCDF3_CLASSIC" if month == 1 else "NETCDF4"})
    for file in files[1:3]:
        os.truncate(file, file.stat().st_size - 10)
    files[3].write_text("<html>404</html>")
    with h5py.File(files[4], "a") as file:
        file.create_dataset("packed", data=np.arange(99), compression="lzf")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/x")
        layout = h5py.VirtualLayout((4,), "i4")
        layout[:] = h5py.VirtualSource("other.h5", "x", (4,))
        file.create_virtual_dataset("virtual", layout)
    write(files[5], range(152, 182), lat=[1, 2])
    names = ["2.nc: it is truncated", "3.nc: it is truncated", "4.nc: it is neither", "6.nc: 'tas'"]
    run.refused(*names, "'packed'", "lzf", "'elsewhere'", "external link", "'virtual'", "--drop virtual")


def test_what_cannot_be_read_can_be_dropped(run, tmp_path):
    for name in "a.h5", "plain.h5":
        with h5py.File(tmp_path / name, "w") as file:
            file["good"] = np.arange(5)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["table"] = np.zeros(3, np.dtype([("a", "i1"), ("b", "f8")], align=True))
        file.create_dataset("scaled", data=np.arange(9), scaleoffset=0)
    run.refused("'table'", "'scaled'", source="a.h5", chunks="2")
    run("--drop", "table,scaled", source="a.h5", chunks="2")
    assert_equals_h5py(tmp_path / "out", tmp_path / "plain.h5")


@pytest.mark.parametrize("place", ["disk", "minio"])
def test_four_tasks_with_one_killed_and_a_changed_file(rechunk, tmp_path, request, place, same):
    # Enough files for a bucket to be listed, and not asked for each.
    files = [
        write(tmp_path / f"{n + 1}.nc", range(21 * n, 21 * n + 21), chunksizes=(10, 5, 6), zlib=True) for n in range(18)
    ]
    source, publish = "*.nc", lambda file: None
    if place == "minio":
        s3, bucket = request.getfixturevalue("s3"), fsspec.filesystem("s3", skip_instance_cache=True)
        source, publish = f"{s3}/*.nc", lambda file: bucket.put_file(str(file), f"{s3}/{file.name}")
    for file in files:
        publish(file)
    chunks = ["--chunks", "time=-1,lat=1,lon=1"]
    rechunk("--source", source, "--target", "whole", *chunks)
    for target in "out", "changed":
        rechunk("init", "--source", source, "--target", target, *chunks, "--tasks", 4)
    task = ["--source", source, "--target", "out", "--task-id"]
    with rechunk.start(*task, 2, "--max-bandwidth", "4kB/s") as slow:
        while slow.poll() is None and not list(tmp_path.glob("out.rechunk/*/attempts/*")):
            time.sleep(0.01)
        slow.kill()
    assert slow.returncode == -signal.SIGKILL
    for number in range(4):
        assert not (tmp_path / "out/zarr.json").exists()
        assert "the saved index is used" in rechunk(*task, number, "-v").stderr
    same(tmp_path / "whole", tmp_path / "out")
    assert_equals_netcdf4(tmp_path / "out", files, "time")

    with netCDF4.Dataset(files[6], "a") as file:
        file["tas"][3, 1, 1] = 0
    publish(files[6])
    said = rechunk("--source", source, "--target", "changed", "--task-id", 0, status=2).stderr
    assert "7.nc has changed" in said
    assert "the source changed" in said


@pytest.mark.parametrize("output", ["all.json", "all.parq"])
@pytest.mark.parametrize("kind", ["chunked", "records", "per-file"])
def test_references_to_files(rechunk, tmp_path, output, kind):
    options = {"form": "NETCDF3_CLASSIC"} if kind == "records" else {"chunksizes": (1, 3, 6), "zlib": True}
    epochs = [{"units": f"days since 2000-0{month + 1}-01", "fill_value": -1} | options for month in range(3)]
    files = [write(tmp_path / f"{n}.nc", range(MONTHS[n]), lat=np.arange(50), **epochs[n]) for n in range(3)]
    (tmp_path / "each").mkdir()
    for file in files if kind == "per-file" else []:
        scanned = kerchunk.hdf.SingleHdf5ToZarr(str(file), inline_threshold=0).translate()
        (tmp_path / f"each/{file.stem}.json").write_text(json.dumps(scanned))
    scope = {}
    exec(rechunk("refs", "each/*.json" if kind == "per-file" else "*.nc", "--output", output).stdout, scope)
    xr.testing.assert_equal(scope["ds"].load(), joined(files, "time"))


def test_references_to_contiguous_files_in_a_bucket(rechunk, tmp_path, s3):
    parts = [xr.Dataset({"v": (("x", "time"), np.arange(600.0 * n).reshape(2, -1))}) for n in (2, 3)]
    for number, part in enumerate(parts):
        part.to_netcdf(tmp_path / "part.nc")
        fsspec.filesystem("s3", skip_instance_cache=True).put_file(str(tmp_path / "part.nc"), f"{s3}/{number}.nc")
    scope = {}
    exec(rechunk("refs", f"{s3}/*.nc", "--concat", "time", "--output", f"{s3}/all.json").stdout, scope)
    xr.testing.assert_equal(scope["ds"].load(), xr.concat(parts, "time"))


@pytest.mark.parametrize("kind", ["many", "contiguous", "packed"])
def test_the_cap_that_a_refusal_names_holds(rechunk, tmp_path, kind):
    options = ["--source", "*.nc", "--target", "out", "--chunks", "time=-1,lat=50", "--report", "report.json"]
    if kind == "many":
        first = write(tmp_path / "0.nc", range(400), chunksizes=(1, 1, 1)).read_bytes()
        for number in range(1, 60):
            (tmp_path / f"{number}.nc").write_bytes(first)
        options += ["--overlap", "all"]
    else:
        packing = {"dtype": "i2", "zlib": True, "chunksizes": (30, 20_000, 6), "attributes": {"scale_factor": 0.5}}
        storage = packing if kind == "packed" else {"form": "NETCDF3_CLASSIC"}
        for number in range(2):
            write(tmp_path / f"{number}.nc", range(30 * number, 30 * number + 30), lat=np.arange(20_000), **storage)
        options += ["--unpack"]
    cap = "21MB"
    for _ in range(2):
        done = rechunk(*options, "--max-mem", cap, status=None)
        assert json.loads((tmp_path / "report.json").read_text())["peak_memory_bytes"] <= float(cap[:-2]) * 1e6
        if done.returncode == 0:
            break
        cap = re.search(r"works is ([\d.]+) ?MB", done.stderr)[1] + "MB"
    assert done.returncode == 0, done.stderr
