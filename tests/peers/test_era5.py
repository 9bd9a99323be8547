"""The jobs that the product exists for, against MinIO, read back by xarray."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import xarray as xr

WALK_THROUGH = Path(__file__).parents[2] / "docs/era5.md"


def test_the_corpus_becomes_time_series_on_s3(rechunk, era5, s3, same, tmp_path):
    target = f"{s3}/era5.zarr"
    chunks = "time=-1,latitude=8,longitude=8"
    rechunk("--source", era5, "--target", target, "--chunks", chunks, "--max-mem", "256MB", "--report", "report.json")
    result = xr.open_zarr(target, consolidated=True)
    assert result.identical(xr.open_zarr(era5))
    assert result.t2m.encoding["chunks"] == (744, 8, 8)
    same(era5, target)
    assert json.loads((tmp_path / "report.json").read_text())["peak_memory_bytes"] <= 256e6


def test_the_walk_through_works_as_written(rechunk, minio, tmp_path, monkeypatch):
    """Runs the page's own commands, with the sample for ERA5 and MinIO for Ceph."""
    smaller = {
        "gs://gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3": "global.zarr",
        "https://ceph.example": minio.endpoint,
        "s3://bucket/": f"s3://{minio.bucket}/walk-through/",
        "1950..2022": "2020-01-02..2020-01-30",
        "34560": "240",
        "20GB": "200MB",
    }
    page = WALK_THROUGH.read_text()
    for real, scaled in smaller.items():
        assert real in page
        page = page.replace(real, scaled)
    rechunk("sample", "global.zarr")
    keys = {name: minio.env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    (tmp_path / "osn_keys.env").write_text("".join(f"{name}={value}\n" for name, value in keys.items()))

    steps = [step for step in re.findall(r"```sh\n(.*?)```", page, re.S) if "rechunk submit" not in step]
    steps = [f"for ARRAY_ID in 2 0 1; do\n{step}done\n" if "$ARRAY_ID" in step else step for step in steps]
    subprocess.run(["bash", "-euc", "".join(steps)], cwd=tmp_path, env=rechunk.env, check=True)

    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    expected = xr.open_zarr(tmp_path / "global.zarr").sel(
        time=slice("2020-01-02", "2020-01-30"), latitude=slice(65, 25), longitude=slice(230, 300)
    )
    assert dict(names["era5"].sizes) == {"time": 696, "latitude": 17, "longitude": 29}
    np.testing.assert_array_equal(names["era5"].longitude % 360, expected.longitude)
    xr.testing.assert_equal(names["era5"].drop_vars("longitude"), expected.drop_vars("longitude"))
