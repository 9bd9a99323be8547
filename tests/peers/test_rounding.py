"""`--dtype` equals NumPy's `astype`, and `--keepbits` numcodecs' `BitRound`, bit for bit, alone and with selections."""

import json
import random
import shutil

import numcodecs
import numpy as np
import pandas as pd
import pytest
import tensorstore
import xarray as xr
import zarr

pytestmark = pytest.mark.filterwarnings("ignore")


def opened(store, **options):
    return xr.open_zarr(store, chunks=None, **options).load()


def rounded(values, dtype=None, keepbits=None, marks=()):
    """BitRound spoils NaN and the marks of missing data, which rechunk spares."""
    values = np.asarray(values)
    narrow = values.astype(dtype if dtype and np.dtype(dtype).itemsize < values.itemsize else f"f{values.itemsize}")
    if keepbits is None or keepbits >= np.finfo(narrow.dtype).nmant:
        return narrow
    codec = numcodecs.BitRound(keepbits)
    found = codec.decode(codec.encode(narrow.copy())).reshape(narrow.shape)
    return np.where(np.isnan(values) | np.isin(values, marks), narrow, found)


def assert_same_bits(found, expected):
    assert (found.shape, found.dtype.kind, found.itemsize) == (expected.shape, expected.dtype.kind, expected.itemsize)
    assert found.astype(expected.dtype).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("source", "dtype", "keepbits"),
    [
        ("<f8", "float32", None),
        (">f8", "float16", None),
        ("<f4", "float16", None),
        ("<f8", "float32", 9),
        ("<f8", None, 31),
        (">f4", None, 7),
        ("<f4", None, 0),
        ("<f4", None, 22),
        ("<f2", None, 3),
    ],
)
def test_any_bits(rechunk, tmp_path, source, dtype, keepbits):
    rng, size = np.random.default_rng(0), np.dtype(source).itemsize
    bits = rng.integers(0, 2 ** (8 * size), (300, 200), dtype=f"u{size}")
    # Ties, and the neighbours of ties, at every place.
    bits[::2] = (bits[::2] >> (shift := rng.integers(0, 6 * size, (150, 200), dtype=bits.dtype))) << shift
    bits[::4] += rng.integers(0, 2, (75, 200), dtype=bits.dtype)
    values = bits.view(f"f{size}")
    values[:100] = np.ldexp(np.frexp(values[:100])[0], rng.integers(-27, 15, (100, 200)))
    values[np.isnan(values) | ~np.isfinite(rounded(values, dtype, keepbits))] = 1
    values[0, :5] = np.nan, np.inf, -np.inf, -0.0, 0.0
    zarr.create_array(tmp_path / "in", data=values.astype(source), chunks=(7, 200), fill_value=np.nan, zarr_format=2)
    options = [f"--dtype={dtype}"] * bool(dtype) + [f"--keepbits={keepbits}"] * (keepbits is not None)
    rechunk("--source", "in", "--target", "out", "--chunks", "300,9", *options)
    assert_same_bits(zarr.open_array(tmp_path / "out")[:], rounded(values, dtype, keepbits))
    rechunk("verify", "--source", "in", "--target", "out")


def weather(steps=40):
    rng = np.random.default_rng(1)
    maps = rng.normal(280, 9, (60, 7, 11, 13))[:steps]
    maps[3::7, :, :2] = np.nan
    time = pd.date_range("2026-01-01", periods=steps, freq="h")
    lat = np.linspace(50, 51, 11) + 1e-9
    dataset = xr.Dataset(
        {
            "tas": (("time", "level", "lat", "lon"), maps),
            "count": (("lon", "time"), np.add.outer(np.arange(13), np.arange(steps)).astype("i4")),
            "label": (("time", "level"), np.array([[f"é{t}.{z}" for z in range(7)] for t in range(steps)], object)),
            "height": (("lat", "lon"), np.random.default_rng(2).uniform(0, 3000, (11, 13))),
            "lat_bnds": (("lat", "nv"), lat[:, None] + [-0.05, 0.05]),
        },
        {
            "time": time,
            "level": [1000, 925, 850, 700, 500, 250, 100],
            "lat": ("lat", lat, {"bounds": "lat_bnds"}),
            "lon": np.arange(13) / 3,
        },
    )
    dataset["tas"].encoding = {"_FillValue": -9999.0}
    dataset["time"].encoding = {"units": "hours since 2026-01-01"}
    return dataset


def expected_of(dataset, dtype, keepbits):
    return dataset.assign({name: dataset[name].copy(data=rounded(dataset[name], dtype, keepbits)) for name in FLOATS})


def assert_equal(found, expected):
    xr.testing.assert_equal(found, expected)
    assert [found[name].dtype for name in (*FLOATS, "lat", "lat_bnds")] == [
        expected[name].dtype for name in (*FLOATS, "lat", "lat_bnds")
    ]


FLOATS = ("tas", "height")


def write_some_source(rng, dataset, folder):
    """Returns what --source is."""
    chunks = tuple(rng.choice([1, length, rng.randint(1, length)]) for length in dataset.tas.shape[:2])
    chunks += tuple(rng.choice([length, rng.randint(3, length)]) for length in dataset.tas.shape[2:])
    kind, encoding = rng.choice(["v2", "v3", "shards", "netcdf", "stores"]), {"_FillValue": -9999.0}
    if kind == "netcdf":
        for start, stop in [(0, 13), (13, 14), (14, 40)]:
            own = {"zlib": True, "chunksizes": (min(chunks[0], stop - start), *chunks[1:])} if start else {}
            part = dataset.isel(time=slice(start, stop))
            part.to_netcdf(folder / f"in-{start}.nc", encoding={"tas": encoding | own})
        return "in-*.nc"
    encoding["chunks"] = chunks
    if kind == "shards":
        encoding["shards"] = tuple(chunk * rng.randint(1, 3) for chunk in chunks)
    for start, stop in [(0, 17), (17, 40)] if kind == "stores" else [(0, 40)]:
        part, version = dataset.isel(time=slice(start, stop)), 2 if kind == "v2" else 3
        part.to_zarr(folder / f"in-{start}.zarr", encoding={"tas": encoding}, zarr_format=version)
    return "in-*.zarr"


def some_selection(rng, length):
    """As rechunk and xarray take it."""
    if rng.random() < 0.5:
        listed = rng.sample(range(length), rng.randint(1, length))
        return str(listed), sorted(listed)
    start, step = rng.randrange(length // 2), rng.choice([1, 2, 3, rng.randint(1, length)])
    return f"{start}::{step}", slice(start, None, step)


@pytest.mark.parametrize("seed", range(16))
def test_any_selection_of_any_source(rechunk, tmp_path, seed):
    rng, dataset = random.Random(seed), weather()
    source = write_some_source(rng, dataset, tmp_path)
    cuts = {dim: some_selection(rng, dataset.sizes[dim]) for dim in dataset.tas.dims if rng.random() < 0.7}
    dtype, keepbits = rng.choice([None, "float32"]), rng.choice([None, rng.randint(3, 20)])
    options = [f"--isel={dim}={typed}" for dim, (typed, _) in cuts.items()]
    options += [f"--dtype={dtype}"] * bool(dtype) + [f"--keepbits={keepbits}"] * bool(keepbits)
    options += rng.choice([[], ["--tasks=3"], ["--tasks=3", "--shared-scratch=shared"], ["--shards=auto"]])
    rechunk("--source", source, "--target", "out", "--chunks", "time=-1,level=2,lat=4,lon=5", *options)
    expected = dataset.isel({dim: cut for dim, (_, cut) in cuts.items()})
    assert_equal(opened(tmp_path / "out"), expected_of(expected, dtype, keepbits))
    rechunk("verify", "--source", source, "--target", "out")


@pytest.mark.parametrize("revision", [["--update"], ["--append", "time"]])
def test_revisions_round_and_select_alike(rechunk, tmp_path, revision):
    job = "--source=in", "--target=out", "--dtype=float32", "--keepbits=11", "--isel=time=::4,lat=::3"
    job += ("--sel=level=[850,500,1000]",)
    weather(24).to_zarr(tmp_path / "in", encoding={"tas": {"chunks": (5, 2, 11, 13), "_FillValue": 1e20}})
    rechunk(*job, "--chunks=time=4,lat=2", "--compressor=auto")
    grown = weather(60).isel(time=slice(0 if "--update" in revision else 24, None))
    grown.to_zarr(tmp_path / "in", mode="w", encoding={"tas": {"chunks": (5, 2, 11, 13), "_FillValue": 1e20}})
    layout = ["--chunks=time=4,lat=2", "--compressor=auto"] * ("--update" in revision)
    rechunk(*job, *layout, *revision)
    expected = weather(60).isel(time=slice(0, None, 4), lat=slice(0, None, 3)).sel(level=[1000, 850, 500])
    assert_equal(opened(tmp_path / "out"), expected_of(expected, "float32", 11))
    rechunk("verify", *job, *revision * ("--append" in revision))


def test_an_append_changes_no_value_unasked(rechunk, tmp_path):
    weather(10)[["tas"]].to_zarr(tmp_path / "old")
    weather(20)[["tas"]].isel(time=slice(10, None)).to_zarr(tmp_path / "new")
    rechunk("--source=old", "--target=out", "--dtype=float32", "--keepbits=7")
    append = "--source=new", "--target=out", "--append=time"
    assert "--dtype float32" in rechunk(*append, status=2).stderr
    assert "rounded with --keepbits 7" in rechunk(*append, "--dtype=float32").stderr
    assert_same_bits(opened(tmp_path / "out").tas.values[10:], weather(20).tas.values[10:].astype("f4"))


def test_an_append_that_keeps_fewer_bits_says_so(rechunk, tmp_path):
    weather(10)[["tas"]].to_zarr(tmp_path / "out")
    weather(20)[["tas"]].isel(time=slice(10, None)).to_zarr(tmp_path / "new")
    append = "--source=new", "--target=out", "--append=time", "--keepbits=5"
    assert "than the 5 that the new steps keep" in rechunk(*append).stderr
    assert opened(tmp_path / "out").tas.attrs == {"rechunk_keepbits": 5}
    rechunk("verify", *append)


def test_an_append_names_the_option_that_was_forgotten(rechunk, tmp_path):
    for name, steps in [("old", slice(10)), ("new", slice(10, None))]:
        part = weather(20)[["tas"]].isel(time=steps).assign(height=weather().tas[0].drop_vars("time"))
        part.to_zarr(tmp_path / name, encoding={"tas": {"_FillValue": -9999.1}})
    rechunk("--source=old", "--target=out", "--dtype=float32")
    said = rechunk("--source=new", "--target=out", "--append=time", status=2).stderr
    assert said.count("--dtype float32") == 2 and "--unpack" not in said


@pytest.mark.parametrize(
    "attributes", [{"missing_value": [np.nan, -9999.1]}, {"missing_value": "-9999.1"}, {"nodata": -9999.1}]
)
def test_marks_as_programs_write_them(rechunk, tmp_path, attributes):
    zarr.create_array(tmp_path / "in", data=np.array([1.1, -9999.1]), attributes=attributes)
    rechunk("--source=in", "--target=out", "--dtype=float32", "--keepbits=3")
    found, ((name, marks),) = zarr.open_array(tmp_path / "out"), attributes.items()
    assert found[:].tolist() == [1.125, np.float32(-9999.1)]
    np.testing.assert_array_equal(found.attrs[name], np.array(marks).astype("f4").astype("f8"))


def test_times_and_places_are_spared_though_nothing_lists_them(rechunk, tmp_path):
    units = {"when": "seconds since 1970-01-01", "lat": "degrees_north", "lon": "degree_E", "wind": "degrees"}
    values = 51.5 + np.arange(6) / 7
    xr.Dataset({name: ("obs", values, {"units": unit}) for name, unit in units.items()}).to_zarr(tmp_path / "in")
    said = rechunk("--source=in", "--target=out", "--keepbits=4", "--keepbits=l*=9").stderr
    assert "--keepbits l*=9 has no effect" in said
    found = opened(tmp_path / "out", decode_times=False)
    assert [name for name in units if (found[name] != values).any()] == ["wind"]


def test_an_update_follows_another_list_and_other_bits(rechunk, tmp_path):
    weather().to_netcdf(tmp_path / "in.nc")
    for lats, keepbits in [([0, 5, 9], 7), ([0, 5, 9], 12), ([0, 6, 9], 12)]:
        rechunk("--source=in.nc", "--target=out", "--update", f"--isel=lat={lats}", f"--keepbits={keepbits}")
        assert_equal(opened(tmp_path / "out"), expected_of(weather().isel(lat=lats), None, keepbits))


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (3, 2), (3, 3)])
@pytest.mark.parametrize("mark", [-9999.1, 1e20, -1.7976931348623157e308])
def test_what_xarray_masks_stays_masked(rechunk, tmp_path, before, after, mark):
    dataset = weather()[["tas"]]
    dataset.tas.encoding = {"_FillValue": mark, "missing_value": mark}
    dataset.to_zarr(tmp_path / "in", zarr_format=before)
    rechunk("--source=in", "--target=out", "--dtype=float32", "--keepbits=5", f"--zarr-format={after}")
    found = opened(tmp_path / "out").tas
    np.testing.assert_array_equal(found, rounded(dataset.tas, "float32", 5))
    assert found.attrs == {"rechunk_source_dtype": "float64", "rechunk_keepbits": 5}
    spec = {"driver": "zarr3" if after == 3 else "zarr", "kvstore": f"file://{tmp_path}/out/tas"}
    stored = tensorstore.open(spec).result().read().result()
    assert_same_bits(stored, zarr.open_array(tmp_path / "out/tas")[:])


@pytest.mark.parametrize(
    "filters",
    [
        [numcodecs.Shuffle(8)],
        [numcodecs.Delta("<f8")],
        [numcodecs.Quantize(3, "<f8"), numcodecs.BitRound(40)],
        [numcodecs.FixedScaleOffset(280, 100, "<f8", "<i2")],
    ],
)
@pytest.mark.parametrize("option", ["--dtype=float32", "--keepbits=6"])
def test_the_sources_filters_give_way(rechunk, tmp_path, filters, option):
    values = np.random.default_rng(3).normal(280, 9, (20, 30))
    source = zarr.create_array(tmp_path / "in", data=values, chunks=(5, 30), filters=filters, order="F", zarr_format=2)
    rechunk("--source=in", "--target=out", "--chunks=20,7", option)
    expected = rounded(source[:], "float32", None) if "dtype" in option else rounded(source[:], None, 6)
    assert_same_bits(zarr.open_array(tmp_path / "out")[:], expected)
    rechunk("verify", "--source=in", "--target=out")


def test_unpacked_values_are_narrowed(rechunk, tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767}
    weather()[["tas"]].to_netcdf(tmp_path / "in.nc", encoding={"tas": packing})
    job = "--source=in.nc", "--target=out", "--dtype=tas=float32"
    assert "Give --unpack" in rechunk(*job, status=2).stderr
    rechunk(*job, "--unpack")
    assert_same_bits(opened(tmp_path / "out").tas.values, xr.load_dataset(tmp_path / "in.nc").tas.values.astype("f4"))


@pytest.mark.parametrize(
    ("value", "option", "told", "remedy"),
    [
        (1e39, "--dtype=float32", "1e39 at index (3, 7) of 'v': it would overflow", "--dtype=v=float64"),
        (-1024.0000001, "--dtype=float32", "become the fill value or missing_value -1024.0", "--dtype=v=float64"),
        (-1030.0, "--keepbits=4", "--keepbits cannot round -1030.0", "--keepbits=v=all"),
    ],
)
def test_a_misfit_fails_the_run_unless_it_is_left_out(rechunk, tmp_path, value, option, told, remedy):
    values = np.ones((6, 10))
    values[3, 7] = value
    xr.Dataset({"v": (("y", "x"), values)}).to_zarr(tmp_path / "in", encoding={"v": {"_FillValue": -1024.0}})
    said = rechunk("--source=in", "--target=out", option, status=1).stderr
    assert told in said and remedy.replace("=", " ", 1) in said
    assert not (tmp_path / "out/zarr.json").exists()
    rechunk("--source=in", "--target=out", option, remedy, "--overwrite")
    assert_same_bits(opened(tmp_path / "out").v.values, values)
    for cut in ["x=::2", "x=[0,6,8]", "x=:7"]:
        rechunk("--source=in", "--target=out", option, "--isel", cut, "--overwrite")
    assert "index (3, 7)" in rechunk("--source=in", "--target=cut", option, "--isel=x=1::3,y=2:", status=1).stderr


def test_verify_rounds_the_source_too(rechunk, tmp_path):
    weather()[["tas"]].to_zarr(tmp_path / "in")
    for name, keepbits in [("out", 9), ("other", 8)]:
        rechunk("--source=in", f"--target={name}", f"--keepbits={keepbits}")
    assert json.loads(rechunk("status", "--target=out", "--json").stdout)["settings"]["keepbits"] == "9"
    shutil.rmtree(tmp_path / "out.rechunk")
    rechunk("verify", "--source=in", "--target=out", "--keepbits=9")
    rechunk("verify", "--source=in", "--target=out", status=1)
    shutil.copytree(tmp_path / "other/tas/c", tmp_path / "out/tas/c", dirs_exist_ok=True)
    assert "at index" in rechunk("verify", "--source=in", "--target=out", "--keepbits=9", status=1).stderr
