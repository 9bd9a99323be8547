"""Running a program on given cores, and measuring it."""

import math
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .report import Run
from .tools import BENCHES, Stop

FOREIGN_VARIABLES = ("AWS_", "SLURM_", "LSB_", "PBS_", "SGE_", "COILED_")
SAMPLE_SECONDS = 0.05


class Failed(Stop):
    """A program ended with an error, or wrote something wrong."""


def clean_environment() -> dict[str, str]:
    """Without the user's keys, proxies and scheduler, none of which a run should meet."""
    foreign = {name for name in os.environ if name.startswith(FOREIGN_VARIABLES) or name.lower().endswith("_proxy")}
    return {name: value for name, value in os.environ.items() if name not in foreign} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "PYTHONPATH": str(BENCHES),
    }


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Threads and processes that start meanwhile stay on `cores`."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def thread_times(pid: int) -> dict[str, tuple[str, float]]:
    """The name and the processor seconds of each thread that lives now, by its id."""
    found = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            nanoseconds = int((thread / "schedstat").read_text().split()[0])
            found[thread.name] = (thread / "comm").read_text().strip(), nanoseconds / 1e9
    return found


def watch(pid: int, time_limit: float, by_thread: bool) -> dict[str, float]:
    """Waits for a process to end. Returns, if asked, the most processor time that a thread of each name took."""
    deadline, ending = time.monotonic() + time_limit, os.pidfd_open(pid)
    threads: dict[str, tuple[str, float]] = {}
    try:
        while not select.select([ending], [], [], SAMPLE_SECONDS if by_thread else 1)[0]:
            if time.monotonic() > deadline:
                raise Failed(f"it was stopped after {time_limit:.0f} s")
            threads |= thread_times(pid) if by_thread else {}
    finally:
        os.close(ending)
    return {name.rstrip("-0123456789"): seconds for name, seconds in sorted(threads.values(), key=lambda t: t[1])}


def execute(
    command: Sequence[object],
    cores: Sequence[int],
    env: Mapping[str, str] | None = None,
    *,
    time_limit: float = math.inf,
    by_thread: bool = False,
) -> tuple[Run, str]:
    """Runs a program to its end. Returns what the kernel says it used, and what it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log, pinned(cores):
        start, environment = time.perf_counter(), clean_environment() | dict(env or {})
        with subprocess.Popen(list(map(str, command)), stdout=out, stderr=log, env=environment) as process:
            try:
                busiest = watch(process.pid, time_limit, by_thread)
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
            finally:
                process.kill()
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if process.returncode:
            raise Failed(f"status {process.returncode}: {' '.join(log.read().strip().splitlines()[-1:])}")
        run = Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, thread_seconds=busiest)
        return run, out.read()
