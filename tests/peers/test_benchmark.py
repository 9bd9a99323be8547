"""The benchmark harness, at a size that takes seconds."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import zarr

RUN = Path(__file__).resolve().parents[2] / "benches/run.py"


@pytest.fixture
def harness(rechunk, tmp_path):
    """Runs the harness, and returns the sections of its results."""

    def run(*args, binary=rechunk.path, status=0):
        cores = min(2, len(os.sched_getaffinity(0)))
        command = [sys.executable, RUN, "--binary", binary, "--python", sys.executable, "--work", tmp_path / "work"]
        command += ["--scale", "0.0002", "--repeats", "1", "--cores", cores, *args]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads((tmp_path / "work/results.json").read_text())["sections"]

    return run


def test_each_workload_runs_beside_its_peers(harness, tmp_path):
    sections = harness("--peers", "floor", "tensorstore-tuned", "--chart", tmp_path / "chart.svg")
    assert [section["workload"] for section in sections] == ["maps", "volume", "columns", "tight", "shards"]
    for section in sections:
        assert set(section["runs"]) == {"rechunk", "floor", "tensorstore-tuned"}, section["notes"]
        assert section["ratios"]["times tensorstore-tuned's compressed size"] == pytest.approx(1, abs=0.02)
    assert "rechunk" in {node.text for node in ElementTree.parse(tmp_path / "chart.svg").iter()}


def test_the_other_modes_check_their_outputs_too(harness, need):
    minio = os.environ.get("MINIO_BIN") or need("minio")
    modes = "--modes", "threads", "crowd", "growth", "s3", "delay", "--peers", "floor", "tensorstore-tuned"
    _, crowd, growth, s3, delay = harness("--workloads", "maps", *modes, "--minio", minio)
    assert [len(section["runs"]) for section in (crowd, growth, s3, delay)] == [2, 2, 3, 3], s3["notes"]
    assert len({runs[0]["stored_bytes"] for runs in delay["runs"].values()}) == 1


def test_a_wrong_output_from_a_users_store_is_a_fault(harness, rechunk, tmp_path):
    array = zarr.create_array(tmp_path / "own.zarr", data=np.arange(600.0).reshape(20, 30), chunks=(1, 30))
    swapping = tmp_path / "swapping"
    swapping.write_text(
        f"#!{sys.executable}\n"
        "import shutil, subprocess, sys\n"
        f"subprocess.check_call([{str(rechunk.path)!r}, *sys.argv[1:]])\n"
        "for target in (arg.removeprefix('--target=') for arg in sys.argv if arg.startswith('--target=')):\n"
        "    for old, new in [('0/0', 'aside'), ('0/1', '0/0'), ('aside', '0/1')]:\n"
        "        shutil.move(f'{target}/c/{old}', f'{target}/c/{new}')\n"
    )
    swapping.chmod(0o755)
    own = "--store", array.store.root, "--chunks=-1,5", "--peers", "floor", "tensorstore-memory"
    [section] = harness(*own, binary=swapping, status=1)
    assert section["faults"] == ["rechunk failed: its output differs from the source"]
    assert set(section["runs"]) == {"floor", "tensorstore-memory"}, section["notes"]


def test_the_benchmark_of_revisions(rechunk, tmp_path):
    command = [sys.executable, RUN.with_name("revisions.py"), "--binary", rechunk.path, "--work", tmp_path]
    command += ["--days", "3", "--scale", "0.05", "--repeats", "1", "--tools", "rechunk --append", "rechunk --update"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split("|")[7].strip() for line in done.stdout.splitlines() if "| rechunk" in line] == ["3"] * 4


def test_the_benchmark_of_archives(rechunk, tmp_path):
    command = [sys.executable, RUN.with_name("archives.py"), "--binary", rechunk.path, "--work", tmp_path]
    done = subprocess.run([*command, "--scale", "0.002", "--repeats", "1"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 20 | 4,000 | the whole job |" in done.stdout


def test_the_modes_for_the_module(harness):
    module, icechunk = harness(
        "--workloads", "maps", "--modes", "module", "icechunk", "--module-python", sys.executable
    )
    assert (len(module["runs"]), len(icechunk["runs"])) == (2, 3), icechunk["notes"]


def test_the_modes_for_encodings(harness):
    forecast, auto, rounding = harness("--workloads", "maps", "--modes", "forecast", "auto", "rounding")
    assert forecast["ratios"]["times the size, foretold for zstd:3"] == pytest.approx(1, abs=0.15)
    assert auto["ratios"]["times the size of blosc:zstd:1:shuffle"] <= 1
    assert len(rounding["ratios"]) == 3
