"""peers: rechunk beside the others (the default). threads: one thread against all. crowd: the processor time of 64
threads against two. s3: from MinIO to MinIO, beside the peers. delay: the same, with and without a delay. growth: the
workload against one ten times as long. forecast: `plan --sample` against the run. auto: `--compressor auto` against two
others. rounding: the processor time with `--keepbits` and `--dtype`. module: the Python module against the command.
icechunk: the module and xarray, into an Icechunk repository."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import disk, s3
from .bench import Bench
from .process import Failed, pinned
from .report import Run, Section
from .tools import say
from .workloads import Workload

ALL = ("peers", "threads", "crowd", "s3", "delay", "growth", "forecast", "auto", "rounding", "module", "icechunk")
PEERS = ("floor", "tensorstore-tuned", "tensorstore-memory", "rechunker", "zarrs_reencode")
CROWD, CROWD_MEMORY = 64, 2_000_000_000
POOLS = ("rechunk-cpu", "rechunk-io")
IN_BUCKET = f"s3://{s3.BUCKET}/source", f"s3://{s3.BUCKET}/target"
GROWTH = 10
DISK_PER_BYTE = 2.3
"""A compressed source and target, and an intermediate that is not."""


def new_section(mode: str, workload: Workload) -> Section:
    return Section(mode, workload.name, list(workload.shape), workload.data_bytes, workload.max_mem)


@contextmanager
def attempt(section: Section, label: str, *, ours: bool = True, is_capped: bool = True) -> Iterator[list[Run]]:
    """Gives the list that a run is added to. Our own failure, or a broken cap, is a fault; a peer's is a note."""
    say(f"{section.workload}: {label}")
    runs: list[Run] = []
    try:
        yield runs
    except Failed as failure:
        remarks, remark = section.faults if ours else section.notes, f"{label} failed: {failure}"
        if remark not in remarks:
            remarks.append(remark)
    for run in runs:
        section.runs.setdefault(label, []).append(run)
        if ours and is_capped and (run.peak_memory_bytes or 0) > section.max_mem_bytes:
            section.faults.append(f"{label} went over its budget, to {run.peak_memory_bytes:,} bytes")


def peers(bench: Bench, workload: Workload, names: Sequence[str]) -> Section:
    """The contenders take turns, so that a machine's changing speed falls on all alike."""
    section = new_section("peers", workload)
    contenders = ["rechunk", *(name for name in names if name != "floor")]
    for _ in range(bench.repeats):
        floor_is_due = "floor" in names
        for name in list(contenders):
            disk.warm(bench.source(workload))
            with bench.folder() as folder:
                with attempt(section, name, ours=name == "rechunk") as runs:
                    run = bench.rechunk(workload, folder) if name == "rechunk" else bench.peer(name, workload, folder)
                    runs.append(bench.check(workload, folder, run))
                if not runs and name != "rechunk":
                    contenders.remove(name)
                # The floor encodes the chunks of a finished target.
                if runs and floor_is_due:
                    floor_is_due = False
                    with attempt(section, "floor", ours=False) as runs:
                        runs.append(bench.peer("floor", workload, folder))
    return with_ratios(section)


def with_ratios(section: Section) -> Section:
    section.compare("times as fast as tensorstore-tuned", "tensorstore-tuned", "rechunk")
    section.compare("times the floor", "rechunk", "floor")
    section.compare("times tensorstore-tuned's compressed size", "rechunk", "tensorstore-tuned", "stored_bytes")
    return section


def threads(bench: Bench, workload: Workload) -> Section:
    """With one thread and all cores, the I/O threads have a core to themselves, so both cases are shown."""
    section, cores = new_section("threads", workload), len(bench.cores)
    alone, helped, together = "1 thread, 1 core", f"1 thread, {cores} cores", f"{cores} threads, {cores} cores"
    if cores == 1:
        section.notes.append("it takes --cores 2 or more")
        return section
    for _ in range(bench.repeats):
        for label, count, given in [(alone, 1, 1), (helped, 1, cores), (together, cores, cores)]:
            disk.warm(bench.source(workload))
            with bench.folder() as folder, attempt(section, label) as runs:
                run = bench.rechunk(workload, folder, threads=count, cores=bench.cores[:given])
                runs.append(bench.check(workload, folder, run))
    section.compare(f"times as fast as {helped}", helped, together)
    if speedup := section.compare(f"times as fast as {alone}", alone, together):
        section.ratios["serial share, by Amdahl's law"] = (cores / speedup - 1) / (cores - 1)
    return section


def crowd(bench: Bench, workload: Workload) -> Section:
    """Work that grows with the threads, or that one thread does for all, bounds the speed on a large node."""
    workload = replace(workload, max_mem=CROWD_MEMORY)
    section, few, many = new_section("crowd", workload), "2 threads", f"{CROWD} threads"
    for _ in range(bench.repeats):
        for label, count in [(few, 2), (many, CROWD)]:
            disk.warm(bench.source(workload))
            with bench.folder() as folder, attempt(section, label) as runs:
                run = bench.rechunk(workload, folder, threads=count, by_thread=True)
                runs.append(bench.check(workload, folder, run))
    if section.compare(f"times the processor time of {few}", many, few, "cpu_seconds"):
        run = section.summary(many)
        alone = max((seconds for name, seconds in run.thread_seconds.items() if name not in POOLS), default=0)
        section.ratios["of it in the busiest thread outside the pools"] = alone / (run.cpu_seconds or 1)
    return section


@contextmanager
def filled_bucket(bench: Bench, workload: Workload, minio: Path) -> Iterator[s3.Endpoint]:
    """A server that holds the source, on the same cores as the contenders."""
    source = bench.source(workload)
    with pinned(bench.cores), bench.folder() as data, s3.server(minio, data) as server:
        bench.job("bucket", "upload", source, "source/", env=server.environment)
        yield server


def run_in_bucket(bench: Bench, workload: Workload, name: str, server: s3.Endpoint, through: s3.Endpoint) -> Run:
    """Runs a contender, checks its target, and deletes it."""
    try:
        with bench.folder() as folder:
            if name == "floor":
                return bench.peer("copy", workload, folder, through.environment)
            if name == "rechunk":
                run = bench.rechunk(workload, folder, stores=IN_BUCKET, env=through.environment)
            else:
                run = bench.peer(f"{name}-bucket", workload, folder, through.environment)
            bench.job("bucket", "download", "target/", folder / "target", env=server.environment)
            return bench.check(workload, folder, run)
    finally:
        bench.job("bucket", "delete", "target", env=server.environment)


def object_store(bench: Bench, workload: Workload, minio: Path, names: Sequence[str]) -> Section:
    section = new_section("s3", workload)
    with filled_bucket(bench, workload, minio) as server:
        for _ in range(bench.repeats):
            for name in ["rechunk", *(name for name in names if name.startswith(("floor", "tensorstore")))]:
                with attempt(section, name, ours=name == "rechunk") as runs:
                    runs.append(run_in_bucket(bench, workload, name, server, server))
    return with_ratios(section)


def delay(bench: Bench, workload: Workload, minio: Path, delay_ms: float) -> Section:
    """The proxy shares the cores with rechunk, so its own cost is a row of its own."""
    section, prompt, delayed = new_section("delay", workload), "through the proxy", f"with {delay_ms:g} ms a request"
    with (
        filled_bucket(bench, workload, minio) as server,
        s3.delaying_proxy(server, 0) as near,
        s3.delaying_proxy(server, delay_ms / 1000) as far,
    ):
        for _ in range(bench.repeats):
            for label, endpoint in [("direct", server), (prompt, near), (delayed, far)]:
                with attempt(section, label) as runs:
                    runs.append(run_in_bucket(bench, workload, "rechunk", server, endpoint))
    section.compare("times as long with the delay as through the proxy without it", delayed, prompt)
    section.compare("times as long with the delay as direct", delayed, "direct")
    return section


def growth(bench: Bench, workload: Workload) -> Section:
    """Both sizes start with a source that is not in the page cache, since the larger may not fit there."""
    room = 0.9 * shutil.disk_usage(bench.work).free / (DISK_PER_BYTE * (GROWTH + 1) * workload.data_bytes)
    small = workload.shrunk(min(1.0, room))
    section = new_section("growth", small)
    if small != workload:
        section.notes.append(f"both sizes are cut to {small.data_bytes / workload.data_bytes:.0%} to fit the disk")
    with bench.folder() as folder:
        reading, writing = disk.rates(folder, min(GROWTH * small.data_bytes, 4 * 10**9))
    section.notes.append(f"the disk reads {reading / 1e6:.0f} MB/s and writes {writing / 1e6:.0f} MB/s")
    once, tenfold = "1 × the size", f"{GROWTH} × the size"
    for label, sized in [(once, small), (tenfold, small.longer(GROWTH))]:
        was_there = sized.source(bench.work).exists()
        try:
            source_bytes = disk.stored_bytes(disk.files(bench.source(sized)))
            for _ in range(bench.repeats):
                disk.chill(bench.source(sized))
                with bench.folder() as folder, attempt(section, label) as runs:
                    runs.append(bench.check(sized, folder, bench.rechunk(sized, folder)))
        finally:
            if not was_there:
                shutil.rmtree(sized.source(bench.work), ignore_errors=True)
        if label in section.runs:
            run = section.summary(label)
            scratch = run.scratch_bytes or 0
            seconds = (source_bytes + scratch) / reading + (scratch + (run.stored_bytes or 0)) / writing
            section.notes.append(f"{label}: source, scratch and target take the disk alone {seconds:.1f} s")
    if slowdown := section.compare("times as long", tenfold, once):
        section.ratios["times as long for each byte"] = slowdown / GROWTH
    section.compare("times the peak memory", tenfold, once, "peak_memory_bytes")
    return section
