"""The cap, on the binary that is shipped."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

CAMPAIGN = Path(__file__).resolve().parents[2] / "benches/cap.py"


@pytest.fixture
def campaign(tmp_path, need):
    need("time")

    def run(binary, *args):
        command = [sys.executable, CAMPAIGN, "--binary", binary, "--work", tmp_path / "work", "--parallel", 1, *args]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, check=False)

    return run


def test_random_jobs_keep_their_least_cap(campaign, rechunk):
    done = campaign(rechunk.path, "--seed", 70, "--jobs", 40, "--most-arrays", 800)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "40 jobs of up to 800 arrays, 0 faults" in done.stdout


def test_ten_thousand_arrays_are_verified_against_their_record_within_the_cap(campaign, rechunk):
    done = campaign(rechunk.path, "--seed", 799, "--jobs", 1)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("misdeed", "told"),
    [
        ("ballast = b'x' * 200_000_000", "under a cap of"),
        ("'verify' in sys.argv and [c.unlink() for c in Path('out').rglob('[0-9]*') if c.is_file()]", "differs"),
    ],
)
def test_the_campaign_notices_a_fault(campaign, rechunk, tmp_path, misdeed, told):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(
        f"#!{sys.executable}\n"
        "import subprocess, sys\nfrom pathlib import Path\n"
        f"status = subprocess.call([{str(rechunk.path)!r}, *sys.argv[1:]])\n"
        f"if status == 0:\n    {misdeed}\n"
        "sys.exit(status)\n"
    )
    wrapper.chmod(0o755)
    done = campaign(wrapper, "--seed", 0, "--jobs", 1)
    assert done.returncode == 1 and told in done.stderr, done.stdout + done.stderr


@pytest.mark.parametrize("layout", [["--split", "time=128"], ["--shards", "128,64,64"]])
def test_updates_and_appends_keep_their_least_cap(rechunk, tmp_path, layout):
    def at_least_cap(*job):
        least = re.search(r"that works is ([\d.]+) MB", rechunk(*job, "--max-mem", "1MB", status=2).stderr)[1]
        rechunk(*job, "--max-mem", f"{least}MB", "--report", "run.json")
        assert json.loads((tmp_path / "run.json").read_text())["peak_memory_bytes"] <= float(least) * 1e6

    def maps(name, data):
        return zarr.create_array(tmp_path / name, data=data, chunks=(2, 256, 256), dimension_names=["time", "y", "x"])

    values = np.random.default_rng(1).integers(0, 4000, (240, 256, 256), "u2")
    source = maps("in", values[:150])
    job = "--source", "in", "--target", "out", "--chunks", "64,16,16", *layout, "--update"
    rechunk(*job)
    source.append(values[150:200])
    source[7] = values[7] = 3
    at_least_cap(*job)
    maps("new", values[200:])
    at_least_cap("--source", "new", "--target", "out", "--append", "time")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out")[:], values)


def test_overwrite_looks_into_any_number_of_folders_within_the_cap(rechunk, tmp_path):
    count = 30_000
    zarr.create_array(tmp_path / "in", shape=(count,), chunks=(1,), dtype="u1", compressors=None, zarr_format=2)
    for number in range(count):
        chunk = tmp_path / f"archive/part-{number}/0"
        chunk.parent.mkdir(parents=True)
        chunk.write_bytes(b"x")
        (tmp_path / f"in/{number}").symlink_to(chunk)
    zarr.create_array(tmp_path / "out", shape=(1,), dtype="u1")
    job = ["--source", "in", "--target", "out", "--chunks", 1000, "--overwrite"]
    rechunk(*job, "--max-mem", "20MB", "--report", "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["peak_memory_bytes"] <= 20_000_000
    assert zarr.open_array(tmp_path / "out")[:].tobytes() == b"x" * count
