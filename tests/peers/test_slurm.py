"""`rechunk submit` against a real, one-node Slurm."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import zarr

TRANSPOSE = ["--chunks", "96,32,32", "--tasks", "4", "--max-mem", "200MB", "--threads", "1"]


@pytest.fixture(scope="module")
def slurm_conf(rigs, need, free_port):
    need("slurmctld")
    if os.geteuid() != 0:
        pytest.skip("the Slurm rig needs root")
    # munged wants a short socket path that everyone can reach, which pytest's folders are not.
    rig, folder = rigs / "slurm.sh", Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
    ports = {name: str(free_port()) for name in ("RIG_PORT", "RIG_NODE_PORT")}
    subprocess.run(["bash", rig, "up", folder], env=os.environ | ports, check=True)
    yield str(folder / "slurm.conf")
    subprocess.run(["bash", rig, "down", folder], check=True)
    shutil.rmtree(folder)


@pytest.fixture
def slurm(slurm_conf, rechunk):
    """Runs a Slurm command, and returns the words that it prints."""
    rechunk.env["SLURM_CONF"] = slurm_conf
    return lambda *command: subprocess.check_output(command, env=rechunk.env, text=True).split()


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "it's a $ource.zarr"
    array = zarr.create_array(path, shape=(96, 512, 512), chunks=(1, 512, 512), dtype="u2", zarr_format=2)
    array[:] = np.random.default_rng(4).integers(1, 4096, array.shape, dtype="u2")
    return path


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)


def submitted(run):
    """Job id and tasks, for each round."""
    return {
        stage: (job, tasks) for job, stage, tasks in re.findall(r"submitted job (\d+): (\w+) tasks (\S+)", run.stdout)
    }


def test_two_chained_arrays_transpose_and_read_the_source_once(rechunk, slurm, maps, tmp_path, same):
    target, scratch = tmp_path / 'the "$target".zarr', tmp_path / "shared scratch"
    job = ["--source", maps, "--target", target, *TRANSPOSE, "--shared-scratch", scratch]
    assert json.loads(rechunk("plan", *job, "--json").stdout)["source_read_factor"] <= 1.05

    run = rechunk("submit", *job, "--report", "task.json", "--wait", "--", "--time=10")
    assert {stage: tasks for stage, (_, tasks) in submitted(run).items()} == {"scatter": "0-3", "gather": "0-3"}
    same(maps, target)
    assert zarr.open(target).chunks == (96, 32, 32)
    reports = [json.loads(path.read_text()) for path in tmp_path.glob("task.*.json")]
    assert len(reports) == 8 and sum(report["read_requests"] for report in reports) == 96
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    assert "already done" in rechunk("submit", *job).stderr


@pytest.mark.parametrize("queue", ["drained", "still busy"])
def test_submitting_again_finishes_after_a_cancelled_task(rechunk, slurm, maps, tmp_path, same, queue):
    target = tmp_path / "series.zarr"
    job = ["--source", maps, "--target", target, *TRANSPOSE, "--shared-scratch", tmp_path / "shared"]
    scatter, _ = submitted(rechunk("submit", *job, "--max-read-bandwidth", "2MB"))["scatter"]
    until(lambda: 2 in json.loads(rechunk("status", "--target", target, "--json", status=1).stdout)["running"])
    slurm("scancel", f"{scatter}_2")
    if queue == "drained":
        until(lambda: not slurm("squeue", "--noheader"))
    else:
        until(lambda: "2" not in slurm("squeue", "--noheader", "--array", f"--jobs={scatter}", "--format=%K"))
    assert not (target / ".zarray").exists()

    again = submitted(rechunk("submit", *job, "--max-read-bandwidth", "1GB", "--wait"))
    assert (again["scatter"][1], again["gather"][1]) == ("2", "0-3")
    same(maps, target)
    assert not slurm("squeue", "--noheader")


def test_an_update_submits_only_the_parts_that_change(rechunk, slurm, tmp_path):
    values = np.arange(30 * 6).reshape(30, 6)
    source = zarr.create_array(tmp_path / "source", data=values[:20], chunks=(1, 6), dimension_names=["time", "x"])
    job = "--source", "source", "--target", "parts/{task}", "--split", "time=8", "--chunks", "8,2", "--update"
    rechunk(*job)
    source.append(values[20:])
    assert "tasks 2-3" in rechunk("submit", *job, "--max-mem", "200MB", "--wait").stdout
    np.testing.assert_array_equal(np.concatenate([zarr.open(tmp_path / f"parts/{n}")[:] for n in range(4)]), values)
    assert "up to date" in rechunk("submit", *job, "--max-mem", "200MB").stderr


def test_a_hand_written_array_takes_its_id_and_memory_from_slurm(rechunk, slurm, era5, tmp_path, same):
    stores = ["--source", str(era5), "--target", str(tmp_path / "out.zarr")]
    rechunk("init", *stores, "--chunks", "time=96,latitude=8,longitude=8", "--tasks", "3")
    (tmp_path / "task.sh").write_text('#!/bin/sh\nexec rechunk "$@"\n')
    slurm("sbatch", "--array=0-2", "--mem=300M", "--wait", f"--chdir={tmp_path}", tmp_path / "task.sh", *stores)
    same(era5, tmp_path / "out.zarr")
    assert ["SLURM_MEM_PER_NODE" in log.read_text() for log in tmp_path.glob("slurm-*.out")] == [True] * 3
