"""Selections equal xarray's, and chunk shapes mean what they say."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr


def opened(path, **options):
    return xr.open_zarr(path, chunks=None, **options).load()


def field(**coords):
    shape = [len(values) for values in coords.values()]
    return xr.Dataset({"v": (list(coords), np.arange(np.prod(shape), dtype="f4").reshape(shape))}, coords)


@pytest.fixture
def select(rechunk, tmp_path):
    """Writes a dataset, runs the binary on it, and returns the paths of the source and the target."""

    def run(dataset, *options, encoding=None, zarr_format=2, status=0):
        source, target = tmp_path / "in.zarr", tmp_path / "out.zarr"
        dataset.to_zarr(source, encoding=encoding, zarr_format=zarr_format)
        run.said = rechunk("--source", source, "--target", target, "--chunks", "auto", *options, status=status).stderr
        assert target.exists() == (status == 0)
        return source, target

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--isel", "time=5:100,latitude=-7:"], lambda ds: ds.isel(time=slice(5, 100), latitude=slice(-7, None))),
        (["--isel", "time=743"], lambda ds: ds.isel(time=[743])),
        (["--sel", "time=2019-03-05..2019-03-07"], lambda ds: ds.sel(time=slice("2019-03-05", "2019-03-07"))),
        (["--sel", "time=2019-03-09T06..2019-03-02"], lambda ds: ds.sel(time=slice("2019-03-02", "2019-03-09T06"))),
        (["--sel", "time=2019"], lambda ds: ds),
        (
            ["--isel", "time=::6,longitude=3:-2:5"],
            lambda ds: ds.isel(time=slice(0, None, 6), longitude=slice(3, -2, 5)),
        ),
        (["--isel", "latitude=[9,0,-1,5,5]"], lambda ds: ds.isel(latitude=[0, 5, 9, 32])),
        (["--sel", "latitude=[52.25,57],longitude=[-3]"], lambda ds: ds.sel(latitude=[57, 52.25], longitude=[-3])),
        (["--sel", "time=[2019-03-02,2019-03-09T06]"], lambda ds: ds.sel(time=["2019-03-02T00", "2019-03-09T06"])),
        (["--sel", "time=[2019-03-01..2019-03-01,2019-03-03]"], lambda ds: ds.isel(time=[*range(24), 48])),
        (["--isel", "time=::7", "--sel", "time=2019-03-02.."], lambda ds: ds.isel(time=slice(24, None, 7))),
        (["--sel", "time=2019-03-02..2019-03-04::5"], lambda ds: ds.isel(time=slice(24, 96, 5))),
        (["--sel", "latitude=52..55.1"], lambda ds: ds.sel(latitude=slice(55.1, 52))),
        (
            ["--sel", "latitude=55..52, longitude=-3..1", "--isel", "time=:9", "--vars", "t2m"],
            lambda ds: ds.sel(latitude=slice(55, 52), longitude=slice(-3, 1)).isel(time=slice(9)),
        ),
    ],
)
def test_era5(rechunk, era5, tmp_path, options, expected):
    rechunk("--source", era5, "--target", "out.zarr", "--chunks", "time=50,latitude=8", *options)
    xr.testing.assert_identical(opened(tmp_path / "out.zarr"), expected(opened(era5)))


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"])
@pytest.mark.parametrize("year", [1582, 1900])
def test_every_calendar(select, calendar, year):
    time = xr.date_range(f"{year - 1}-06-01", periods=3000, freq="7h", calendar=calendar, use_cftime=True)
    encoding = {"time": {"units": "days since 0001-01-01", "dtype": "f8"}}
    source, target = select(field(time=time), "--sel", f"time={year}-02-28..{year}-10", encoding=encoding)
    # Decoded, such times are off by microseconds, so the expected steps come from the exact ones.
    steps = time.slice_indexer(f"{year}-02-28", f"{year}-10")
    xr.testing.assert_identical(opened(target, decode_times=False), opened(source, decode_times=False).isel(time=steps))


@pytest.mark.parametrize("unit", ["ns", "s", "D"])
def test_datetime64(rechunk, tmp_path, unit):
    time = pd.date_range("1969-11-01", periods=500).to_numpy().astype(f"M8[{unit}]")
    group = zarr.open_group(tmp_path / "in.zarr", mode="w", zarr_format=2)
    group.create_array("time", data=time, chunks=(64,), attributes={"_ARRAY_DIMENSIONS": ["time"]})
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "time=9", "--sel", "time=1969-12..1970")
    np.testing.assert_array_equal(zarr.open_group(tmp_path / "out.zarr")["time"][:], time[30:426])


def test_packed_integers_stay_packed(select):
    dataset = field(lat=np.arange(-50, 50) / 10, x=np.arange(7))
    packing = {"dtype": "i2", "scale_factor": float(np.float32(0.1)), "add_offset": 3.0, "_FillValue": -32767}
    source, target = select(dataset, "--sel", "lat=-0.3..2.7", encoding={"lat": packing, "v": packing})
    stored = opened(target, decode_cf=False)
    assert stored.v.dtype == "i2"
    xr.testing.assert_identical(stored, opened(source, decode_cf=False).isel(lat=slice(47, 78)))


def test_float32_ends_are_included(select):
    dataset = field(depth=(np.arange(20) / 10).astype("f4"))
    _, target = select(dataset, "--sel", "depth=0.7..1.1")
    xr.testing.assert_identical(opened(target), dataset.isel(depth=slice(7, 12)))


def test_text_labels(select):
    dataset = field(band=["red", "green", "blue"], x=np.arange(4))
    _, target = select(dataset, "--sel", "band=green")
    xr.testing.assert_identical(opened(target), dataset.sel(band=["green"]))


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    ("start", "west", "east", "convention"),
    [(0, -130, -60, -180), (0, -20.25, 30, -180), (0, -180, 180, -180), (-180, 150, 210, 0), (-180, 200, 300, 0)],
)
def test_longitudes_come_out_as_asked(select, start, west, east, convention, zarr_format):
    lon = np.arange(start, start + 360, 0.75, dtype="f4")
    dataset = field(lat=np.arange(5), lon=lon).assign_coords(edges=(("lon", "nv"), lon[:, None] + [-0.375, 0.375]))
    dataset.lon.attrs.update(units="degrees_east", bounds="edges")
    encoding = {"v": {"chunks": (2, 70)}, "lon": {"chunks": (100,)}, "edges": {"chunks": (33, 1)}}
    _, target = select(dataset, "--sel", f"lon={west}..{east}", encoding=encoding, zarr_format=zarr_format)
    shift = (lon - convention) % 360 + convention - lon
    expected = dataset.assign_coords(
        lon=dataset.lon.copy(data=lon + shift), edges=(("lon", "nv"), dataset.edges.values + shift[:, None])
    )
    xr.testing.assert_identical(opened(target).set_coords("edges"), expected.sortby("lon").sel(lon=slice(west, east)))


def test_unsigned_longitudes_cannot_go_negative(select):
    select(field(lon=np.arange(360, dtype="u2")), "--sel", "lon=-10..10", status=2)
    assert "cannot hold the shifted longitudes" in select.said


def test_an_unsorted_coordinate_is_not_silently_widened(select):
    select(field(station=[5, 1, 9, 2]), "--sel", "station=1..2", status=2)
    assert "not sorted" in select.said


def test_an_empty_selection_gives_the_range(rechunk, era5):
    said = rechunk("plan", "--source", era5, "--chunks", "auto", "--sel", "time=2020..2021", status=2).stderr
    assert "2019-03-01T00:00:00 to 2019-03-31T23:00:00" in said


def test_only_the_chunks_needed_are_read(select, rechunk, tmp_path):
    dataset = field(time=np.arange(100), x=np.arange(4))
    dataset.to_zarr(tmp_path / "in.zarr", encoding={"v": {"chunks": (10, 4)}}, zarr_format=2)
    for unneeded in [0, 1, 4, 9]:
        (tmp_path / f"in.zarr/v/{unneeded}.0").write_bytes(b"corrupt")
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "time=-1", "--sel", "time=25..39")
    xr.testing.assert_identical(opened(tmp_path / "out.zarr"), dataset.sel(time=slice(25, 39)))


def test_variables_bring_coordinates_bounds_and_grid_mappings(select):
    dataset = field(y=np.arange(3), x=np.arange(4)).assign(
        other=("z", np.arange(2)), y_edges=(("y", "nv"), np.zeros((3, 2))), crs=0
    )
    dataset = dataset.assign_coords(z=[1, 2], height=2.0, area=(("y", "x"), np.ones((3, 4))))
    dataset.y.attrs["bounds"], dataset.v.attrs["grid_mapping"] = "y_edges", "crs"
    source, target = select(dataset, "--vars", "v")
    xr.testing.assert_identical(opened(target), opened(source)[["v", "y_edges", "crs"]])


def test_auto_fills_the_chunk_size(rechunk, era5, tmp_path):
    chunks = "time=-1,latitude=auto,longitude=auto"
    rechunk("--source", era5, "--target", "out.zarr", "--chunks", chunks, "--chunk-size", "500kB")
    time, latitude, longitude = zarr.open_group(tmp_path / "out.zarr")["t2m"].chunks
    assert time == 744
    assert 250_000 < 4 * time * latitude * longitude <= 500_000


def test_a_chunks_file_saved_on_windows(rechunk, era5, same, tmp_path):
    target_chunks = {"t2m": {"time": 744, "latitude": 5, "longitude": -1}, "time": None, "latitude": [11]}
    (tmp_path / "chunks.json").write_text(json.dumps(target_chunks, indent=2), encoding="utf-16", newline="\r\n")
    rechunk("--source", era5, "--target", "out.zarr", "--chunks-file", "chunks.json")
    source, target = zarr.open_group(era5), zarr.open_group(tmp_path / "out.zarr")
    assert [target[name].chunks for name in target_chunks] == [(744, 5, 49), source["time"].chunks, (11,)]
    same(era5, tmp_path / "out.zarr")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_variable_length_labels(rechunk, tmp_path, zarr_format):
    towns = np.array(["Oslo", "São Paulo", "Paris, TX", "St John's", "Osaka", "Rome"], object)
    dataset = field(town=towns, x=np.arange(4))
    dataset.to_zarr(tmp_path / "in.zarr", zarr_format=zarr_format, encoding={"town": {"chunks": (4,)}})
    assert zarr.open_array(tmp_path / "in.zarr/town").dtype.kind in "OT"
    job = "--source", "in.zarr", "--target", "out.zarr", "--overwrite", "--sel"
    for typed, kept in [("São Paulo", [1]), ("[Rome, 'Paris, TX', St John's, Oslo]", [0, 2, 3, 5])]:
        rechunk(*job, f"town={typed}")
        xr.testing.assert_identical(opened(tmp_path / "out.zarr"), opened(tmp_path / "in.zarr").isel(town=kept))
    assert "the nearest labels are 'Oslo' and 'Osaka'" in rechunk(*job, "town=[Rome,Osloo]", status=2).stderr


@pytest.mark.parametrize("dtype", [object, "U8"])
def test_labels_that_look_like_lists(rechunk, tmp_path, dtype):
    field(town=np.array(["x", "[x]", "(none)", "y"], dtype)).to_zarr(tmp_path / "in.zarr")
    for typed, label in [("[x]", "[x]"), ("(none)", "(none)"), ("[y]", "y")]:
        rechunk("--source=in.zarr", "--target=out.zarr", "--overwrite", f"--sel=town={typed}")
        assert opened(tmp_path / "out.zarr").town.values.tolist() == [label]


def test_a_list_does_not_lose_what_lies_across_the_seam(rechunk, tmp_path):
    field(lon=np.arange(0, 360, 10.0)).to_zarr(tmp_path / "in.zarr")
    said = rechunk("--source=in.zarr", "--target=out.zarr", "--sel=lon=[-20..20,100]", status=2).stderr
    assert "-20..20 is in another convention" in said


@pytest.mark.parametrize("target", ["out.zarr", "out{task}.zarr"])
def test_appends_with_steps_and_lists(rechunk, tmp_path, target):
    dataset, split = field(time=np.arange(200), x=np.arange(4)), ["--split=time=8"] * ("{" in target)
    for name, start in [("a", 0), ("b", 50), ("c", 100), ("d", 150)]:
        dataset.isel(time=slice(start, start + 50)).to_zarr(tmp_path / name, encoding={"v": {"chunks": (7, 4)}})
    rechunk("--source=a", f"--target={target}", "--chunks=time=4", "--isel=time=::6", *split)
    kept = [*range(0, 50, 6)]
    for name, option, added, restarts in [
        ("b", "--isel=time=4::6", range(54, 100, 6), False),
        ("c", "--isel=time=::6", range(100, 150, 6), True),
        ("d", "--sel=time=[160,161,162,170,199]", [160, 161, 162, 170, 199], False),
    ]:
        append = f"--source={name}", f"--target={target}", "--append=time", option
        assert ("starts afresh" in rechunk(*append).stderr) == restarts
        rechunk(*append)
        kept += added
    parts = [opened(tmp_path / target.format(task=task)) for task in range(-(-len(kept) // 8) if split else 1)]
    xr.testing.assert_identical(xr.concat(parts, "time"), dataset.sel(time=kept))
    if not split:
        rechunk("verify", *append)


def test_a_stepped_append_of_many_labels_works_under_the_cap_that_it_names(rechunk, tmp_path):
    field(time=np.arange(1_000_000)).to_zarr(tmp_path / "in.zarr")
    job = "--source=in.zarr", "--target=out.zarr"
    rechunk(*job, "--isel=time=:2000:2", "--chunks=1000")
    append = *job, "--isel=time=2000::2", "--append=time", "--max-mem"
    rechunk(*append, rechunk(*append, "100MB", status=2).stderr.split("a cap that works is ")[1].strip())
    xr.testing.assert_identical(opened(tmp_path / "out.zarr"), opened(tmp_path / "in.zarr").isel(time=np.s_[::2]))


def test_a_step_across_the_seam(select):
    dataset = field(lon=np.arange(0, 360, 10.0))
    _, target = select(dataset, "--sel", "lon=-50..40::3")
    expected = dataset.sel(lon=[310, 340, 10, 40]).assign_coords(lon=[-50.0, -20, 10, 40])
    xr.testing.assert_identical(opened(target), expected)


@pytest.mark.parametrize(
    ("option", "kept"), [("--isel=time=5::30", [5, 35, 65, 95]), ("--sel=time=[91,3,4]", [3, 4, 91])]
)
def test_steps_and_lists_read_only_their_chunks_and_each_once(rechunk, tmp_path, option, kept):
    dataset = field(time=np.arange(100), x=np.arange(4))
    dataset.to_zarr(tmp_path / "in.zarr", encoding={"v": {"chunks": (10, 4)}}, zarr_format=2)
    needed = {step // 10 for step in kept}
    for unneeded in set(range(10)) - needed:
        (tmp_path / f"in.zarr/v/{unneeded}.0").write_bytes(b"corrupt")
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "time=-1", option, "--report", "report.json")
    xr.testing.assert_identical(opened(tmp_path / "out.zarr"), dataset.sel(time=kept))
    assert json.loads((tmp_path / "report.json").read_text())["read_requests"] == len(needed) + len(dataset.coords)
