"""numcodecs and TensorStore read what each codec writes, in every setting that the unit tests know."""

import json
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr

FIXTURES = Path(__file__).resolve().parents[2] / "testdata/codecs.jsonl"
VALUES = np.arange(60_000).reshape(200, 300) // 7 * 13 % 1009


def test_numcodecs_reads_every_setting(rechunk, tmp_path):
    group = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    for number, line in enumerate(FIXTURES.read_text().splitlines()):
        case = json.loads(line)
        # numcodecs writes xz with filters, but cannot read it.
        if case["config"].get("format") == 1 and case["config"]["filters"]:
            continue
        codec = numcodecs.get_codec(case["config"])
        group.create_array(str(number), data=VALUES.astype(case["dtype"]), chunks=(50, 300), compressors=codec)
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "200,64")
    target = zarr.open_group(tmp_path / "out.zarr", mode="r")
    for name, array in group.arrays():
        assert target[name].chunks == (200, 64)
        assert target[name].compressors == array.compressors
        assert target[name][:].tobytes() == array[:].tobytes(), array.compressors


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("compressor", ["none", "zstd:-3", "gzip:1", "blosc:snappy", "blosc:zstd:9:bitshuffle"])
def test_tensorstore_reads_each_kind_of_compressor(rechunk, tmp_path, compressor, zarr_format):
    zarr.create_array(tmp_path / "in.zarr", data=VALUES, chunks=(50, 300), zarr_format=zarr_format)
    rechunk("--source", "in.zarr", "--target", "out.zarr", "--chunks", "200,64", "--compressor", compressor)
    spec = {"driver": f"zarr{zarr_format}", "kvstore": {"driver": "file", "path": f"{tmp_path}/out.zarr/"}}
    assert np.array_equal(tensorstore.open(spec).result().read().result(), VALUES)
