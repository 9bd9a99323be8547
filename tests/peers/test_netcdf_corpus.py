"""Real NetCDF and HDF5 files, one by one and in series, against netCDF4, h5py and xarray."""

import numpy as np
import pytest
import xarray as xr
from rigs.corpus import CORPUS
from rigs.netcdf import assert_equals_h5py, assert_equals_netcdf4, assert_shows, joined, open_target

FILES = [path for path in sorted(CORPUS.glob("netcdf/*/*")) if path.parent.name != "licences"]


def run(rechunk, source, *options, status=0):
    job = ["--source", source, "--target", "out", *options]
    done = rechunk(*job, "--chunks", "auto", "--chunk-size", "200kB", "--max-mem", "200MB", status=status)
    if status == 0:
        rechunk("verify", "--source", source, "--target", "out")
    return done.stderr


def series(corpus, name):
    return sorted((corpus / "netcdf" / name).iterdir())


@pytest.mark.parametrize("file", FILES, ids=lambda path: f"{path.parent.name}/{path.name[-24:]}")
def test_each_file(rechunk, tmp_path, file):
    run(rechunk, file)
    if file.suffix == ".hdf5":
        assert_equals_h5py(tmp_path / "out", file)
        return
    assert_equals_netcdf4(tmp_path / "out", [file])
    # JSON has no 32-bit floats, so packed values are compared by --unpack below.
    options = {"mask_and_scale": False, "decode_times": False}
    xr.testing.assert_equal(open_target(tmp_path / "out", **options), joined([file], None, **options))
    assert open_target(tmp_path / "out").load().variables.keys() == joined([file], None).variables.keys()


@pytest.mark.parametrize("file", [file for file in FILES if file.suffix != ".hdf5"], ids=lambda path: path.name[-24:])
def test_each_file_unpacked(rechunk, tmp_path, file):
    run(rechunk, file, "--unpack")
    assert_shows(open_target(tmp_path / "out"), joined([file], None))


@pytest.mark.parametrize(
    ("name", "dim", "options"),
    [
        ("cmip6-seaice", "time", []),
        ("cmip6-360day", "time", []),
        ("cmip5-overlap", "time", ["--overlap", "all"]),
        ("swath-groups", "time", []),
        ("swath-unequal", "NUMROWS", ["--concat", "NUMROWS"]),
    ],
)
def test_series_bit_for_bit(rechunk, corpus, tmp_path, name, dim, options):
    run(rechunk, corpus / "netcdf" / name, *options)
    assert_equals_netcdf4(tmp_path / "out", series(corpus, name), dim)


@pytest.mark.parametrize(
    ("name", "dim", "option", "refusal"),
    [
        ("era5-packed", "time", "--unpack", "scale_factor"),
        ("roms", "ocean_time", "--concat=ocean_time", None),
        ("arm-records", "time", "--mismatch=first", "'base_time' has other values"),
    ],
)
def test_series_that_are_converted(rechunk, corpus, tmp_path, name, dim, option, refusal):
    if refusal:
        said = run(rechunk, corpus / "netcdf" / name, status=2)
        assert refusal in said
        assert option.replace("=", " ") in said
    run(rechunk, corpus / "netcdf" / name, option)
    assert_shows(open_target(tmp_path / "out"), joined(series(corpus, name), dim))


@pytest.mark.parametrize("rule", ["first", "last"])
def test_an_overlap(rechunk, corpus, tmp_path, rule):
    files = series(corpus, "cmip5-overlap")
    said = run(rechunk, files[0].parent, status=2)
    assert all(text in said for text in (files[1].name, files[2].name, "2099-12-16", "--overlap"))
    run(rechunk, files[0].parent, "--overlap", rule)
    assert_shows(open_target(tmp_path / "out"), joined(files, "time").drop_duplicates("time", keep=rule))


def test_old_and_new_era5_do_not_join(rechunk, corpus, tmp_path):
    run(rechunk, corpus / "netcdf/era5-old-and-new", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "dim"), [("cmip6-seaice", "time"), ("cmip6-360day", "time"), ("roms", "ocean_time")])
def test_references(rechunk, corpus, name, dim):
    line = rechunk("refs", corpus / "netcdf" / name / "*", "--output", "all.json").stdout
    scope = {}
    exec(line, scope)
    expected = joined(series(corpus, name), dim)
    for path, variable in expected.variables.items():
        assert np.array_equal(scope["ds"][path], variable, equal_nan=variable.dtype.kind == "f"), path


def test_the_default_compressor_is_no_larger_than_deflate(rechunk, era5, tmp_path):
    dataset = xr.load_dataset(era5, engine="zarr").drop_encoding()
    (name,) = [name for name, variable in dataset.data_vars.items() if variable.ndim == 3]
    encoding = {"zlib": True, "complevel": 4, "shuffle": True, "chunksizes": (1, *dataset[name].shape[1:])}
    dataset.to_netcdf(tmp_path / "in.nc", encoding={name: encoding})
    rechunk("--source", "in.nc", "--target", "out", "--chunks", f"{name}:-1,20,20")
    assert (
        sum(file.stat().st_size for file in tmp_path.glob("out/**/*") if file.is_file())
        < (tmp_path / "in.nc").stat().st_size
    )
