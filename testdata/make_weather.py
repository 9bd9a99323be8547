"""Writes weather.zarr with xarray: five days of made-up hourly maps, twelve to a chunk."""

from pathlib import Path

import numpy as np
import xarray as xr

hours = np.arange(120)
latitude = np.linspace(90, -90, 19)
longitude = np.arange(0.0, 360.0, 10.0)
hour, north, east = np.meshgrid(hours, np.radians(latitude), np.radians(longitude), indexing="ij")
daylight = np.cos(2 * np.pi * (hour - 14) / 24 + east)
temperature = 248 + np.cos(north) * (52 + 6 * daylight) + 3 * np.sin(3 * east - hour / 20) * np.sin(2 * north)

weather = xr.Dataset(
    {
        "temperature": (
            ("time", "latitude", "longitude"),
            (np.round(temperature * 16) / 16).astype("f4"),
            {"units": "K"},
        )
    },
    coords={
        "time": np.datetime64("2020-01-01T00", "ns") + hours.astype("m8[h]"),
        "latitude": ("latitude", latitude, {"units": "degrees_north"}),
        "longitude": ("longitude", longitude, {"units": "degrees_east"}),
    },
    attrs={"title": "Made-up hourly temperatures"},
)
weather.to_zarr(
    Path(__file__).with_name("weather.zarr"),
    mode="w",
    zarr_format=2,
    consolidated=True,
    encoding={"temperature": {"chunks": (12, 19, 36)}},
)
