"""Fixtures for the checks of the Python module, which has to be installed, or built in place by `maturin develop`."""

import os
import subprocess

import numpy as np
import pytest
import xarray as xr


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def weather():
    """48 hourly maps, in memory."""
    values = np.random.default_rng(1).normal(280, 9, (48, 10, 14)).astype("f4")
    values[3, 4, 5] = np.nan
    coordinates = {
        "time": np.datetime64("2000-01-01", "ns") + np.arange(48) * np.timedelta64(1, "h"),
        "lat": np.linspace(60, 51, 10, dtype="f4"),
        "lon": np.arange(14) / 10,
    }
    return xr.Dataset({"air": (("time", "lat", "lon"), values, {"units": "K"})}, coordinates, {"title": "wéather"})


@pytest.fixture
def maps(weather, tmp_path):
    """The same in a folder, in chunks of four hours."""
    weather.to_zarr(tmp_path / "maps.zarr", encoding={"air": {"chunks": (4, 10, 14)}}, consolidated=False)
    return tmp_path / "maps.zarr"


@pytest.fixture
def other_python(need):
    """`other_python("OLDER_PYTHON", script)` runs it in the interpreter that the variable names."""

    def run(variable, script):
        subprocess.run([need(os.environ.get(variable, variable)), "-c", script], check=True, timeout=120)

    return run
