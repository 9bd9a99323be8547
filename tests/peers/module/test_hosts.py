"""The module among signals, threads, asyncio, Dask's workers, terminals, notebooks and mypy."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import distributed
import nbclient
import nbformat
import numpy as np
import pytest
import xarray as xr
import zarr
from rechunk import Cancelled, Job
from rigs.stores import SERIES, Watched, opened

SLOWLY = "20kB/s"


def files(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


INTERRUPTED = """
import sys, xarray as xr, zarr, rechunk
from rigs.stores import SERIES, Watched
source, target = {places}
def progress(progress):
    if progress.report.objects_written > 3:
        print("under way", flush=True)
try:
    rechunk.Job(source, target, chunks=SERIES, max_bandwidth="10kB/s").run(progress=progress)
except KeyboardInterrupt:
    print("stopped", flush=True)
input()
print(rechunk.Job(source, target, chunks=SERIES, max_bandwidth="1GB/s").run().objects_resumed)
"""


@pytest.mark.parametrize(
    "places",
    [
        "'maps.zarr', 'out.zarr'",
        "xr.open_zarr('maps.zarr', consolidated=False), Watched(zarr.storage.LocalStore('out.zarr'), pause=0.3)",
    ],
)
def test_ctrl_c_stops_every_write_and_the_job_resumes(maps, weather, rigs, places):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(rigs.parent), *sys.path])}
    command = [sys.executable, "-c", INTERRUPTED.format(places=places)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as child:
        assert child.stdout.readline() == "under way\n"
        child.send_signal(signal.SIGINT)
        assert next(line for line in child.stdout if line != "under way\n") == "stopped\n"
        written = files(".")
        time.sleep(0.7)
        assert files(".") == written and not Path("out.zarr/zarr.json").exists()
        assert int(child.communicate("\n", timeout=60)[0]) > 3
    xr.testing.assert_identical(opened("out.zarr"), weather)


def test_a_store_or_a_computation_that_hangs_does_not_hold_up_a_stop(maps):
    begun, freed = threading.Event(), threading.Event()
    hanging = da.ones(4, chunks=2).map_blocks(lambda block: (begun.set(), freed.wait(), block)[2], meta=np.ones(0))
    target = Watched(pause=3600, before=lambda key: begun.set())
    with ThreadPoolExecutor() as threads:
        for job in (Job(maps, target, chunks=SERIES), Job(hanging, "out.zarr", chunks=1)):
            running = threads.submit(job.run)
            assert begun.wait(60)
            job.cancel()
            assert isinstance(running.exception(60), Cancelled)
            begun.clear()
    freed.set()
    assert target.busy == 0


def test_a_write_that_a_store_gave_to_a_thread_lands_before_the_job_stops(maps):
    begun, landed = threading.Event(), []

    class Threaded(Watched):
        async def wait(self, key):
            if "air/c/" in key:
                await asyncio.to_thread(lambda: (begun.set(), time.sleep(0.5), landed.append(key)))

    job = Job(maps, Threaded(), chunks=SERIES)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(job.run)
        assert begun.wait(60)
        job.cancel()
        assert isinstance(running.exception(60), Cancelled)
    count = len(landed)
    time.sleep(0.6)
    assert len(landed) == count > 0


def test_jobs_run_in_threads_while_python_goes_on(maps, weather):
    targets = ["a.zarr", "b.zarr", zarr.storage.MemoryStore(), zarr.storage.MemoryStore()]
    all_under_way = threading.Barrier(len(targets))

    def run(target):
        waits = [all_under_way.wait]
        job = Job(maps, target, chunks=SERIES, max_bandwidth="100kB/s", max_mem="200MB")
        return job.run(progress=lambda progress: waits and waits.pop()(60)).complete

    with ThreadPoolExecutor(len(targets)) as threads:
        assert all(threads.map(run, targets))
    for target in targets:
        xr.testing.assert_identical(opened(target), weather)


def test_under_a_running_loop(maps, weather):
    async def main():
        target = Watched()
        running = asyncio.create_task(Job(maps, target, chunks=SERIES, max_bandwidth=SLOWLY).run_async())
        while len(target.written) < 9:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.sleep(0)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert Job(maps, target, chunks=SERIES, max_bandwidth="1GB/s").run().objects_resumed
        assert (await Job(target, "back.zarr", chunks=5).run_async()).complete

    asyncio.run(main())
    xr.testing.assert_identical(opened("back.zarr"), weather)


def test_in_a_dask_worker_and_from_a_cluster(maps, weather):
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        job = Job(opened(maps) + 1, "worker.zarr", chunks=SERIES, max_mem="200MB")
        assert client.submit(job.run).result(60).complete
        Job((opened(maps) + 1).persist(), "persisted.zarr", chunks=SERIES).run()
    for target in ("worker.zarr", "persisted.zarr"):
        xr.testing.assert_equal(opened(target), weather + 1)


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_gets_a_bar(maps, quiet):
    ours, theirs = pty.openpty()
    script = f"import rechunk; rechunk.Job('maps.zarr', 'out.zarr', chunks=5, quiet={quiet}).run()"
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True, timeout=60)
    os.write(theirs, b"end")
    assert (b"[####################] 100%" in os.read(ours, 1 << 16)) != quiet


def test_a_notebook_draws_the_plan_and_a_bar(maps, weather):
    cells = [
        "import rechunk, xarray as xr\n"
        f"job = rechunk.Job(xr.open_zarr('maps.zarr', consolidated=False), 'out.zarr', chunks={SERIES})\n"
        "job.plan()",
        "job.run().complete",
        "(await job.run_async(progress=False)).objects_written",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    (plan,), (bar, complete), (written,) = ([output.data for output in cell.outputs] for cell in notebook.cells)
    assert (
        plan["image/svg+xml"].startswith("<svg") and "<svg" in plan["text/html"] and "(48, 2, 2)" in plan["text/plain"]
    )
    assert '<progress value="1.000"' in bar["text/html"]
    assert (complete["text/plain"], written["text/plain"]) == ("True", "0")
    xr.testing.assert_identical(opened("out.zarr"), weather)


TYPED = """
from pathlib import Path
import rechunk
from rechunk.rechunker import rechunk as like_rechunker

def show(progress: rechunk.Progress) -> None:
    print(progress.fraction + progress.report.seconds)

job = rechunk.Job("a/*.nc", Path("b.zarr"), chunks={"time": -1}, max_mem="8GB", overlap="last", scratch=Path("c"))
lengths: list[int] = job.plan(sample=True).arrays[0].chunks
try:
    complete: bool = job.run(progress=show).complete and job.verify().complete
except rechunk.Refused as error:
    least: int | None = error.smallest_max_mem
tasks: int = like_rechunker("a.zarr", (1, 2), 10**9, "b.zarr", temp_store="c").plan.tasks

# Under --strict, an ignore that is not needed is an error.
rechunk.Job("a", max_memory=1)  # type: ignore[call-arg]
rechunk.Job("a", threads="two")  # type: ignore[arg-type]
job.run().finished  # type: ignore[attr-defined]
"""


def test_mypy_passes_a_typed_use_and_finds_mistakes(tmp_path_factory):
    Path("use.py").write_text(TYPED)
    cache = os.environ.get("MYPY_CACHE_DIR", tmp_path_factory.mktemp("mypy"))
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={cache}/use", "use.py"], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout
