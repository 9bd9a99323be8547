"""zarr-python stores a shard's chunks along a Z curve. Reading them must take about the requests that were planned."""

import json

import numpy as np
import pytest
import zarr

CASES = {
    "to series": ((64, 192, 192), (4, 8, 8), (64, 96, 96), ["--chunks=-1,12,12"]),
    "to maps": ((64, 192, 192), (8, 8, 8), (64, 64, 64), ["--chunks=1,-1,-1"]),
    "odd counts": ((60, 150, 210), (6, 10, 10), (30, 50, 70), ["--chunks=25,35,45"]),
    "new shards": ((64, 128, 128), (8, 8, 8), (64, 64, 64), ["--chunks=8,8,8", "--shards=16,128,128"]),
    "two axes": ((1500, 1500), (20, 20), (500, 500), ["--chunks=-1,7"]),
}


@pytest.mark.parametrize("case", CASES)
def test_requests_are_within_twice_the_plan(rechunk, same, tmp_path, case):
    shape, chunks, shards, layout = CASES[case]
    values = np.random.default_rng(0).random(shape)
    zarr.create_array(tmp_path / "in.zarr", data=values, chunks=chunks, shards=shards)
    job = ["--source", "in.zarr", *layout, "--threads", 2]
    least = rechunk("plan", *job, "--max-mem", "1MB", status=2).stderr.rsplit("works is ", 1)[1].strip()
    for name, limits in {"roomy": ["1GB"], "tight": [least], "rescan": [least, "--max-scratch", 0]}.items():
        planned = json.loads(rechunk("plan", *job, "--max-mem", *limits, "--json").stdout)["read_requests"]
        rechunk(*job, "--max-mem", *limits, "--target", name, "--report", "run.json")
        made = json.loads((tmp_path / "run.json").read_text())["read_requests"]
        assert made <= 2 * planned, (name, made, planned)
        assert name != "roomy" or made < values.size / np.prod(chunks) / 16
    same(tmp_path / "in.zarr", tmp_path / "tight")
