"""One timed, checked run of one contender."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from . import disk
from .report import Run
from .tools import BENCHES, Stop, say
from .workloads import Workload, chunks_of, read_metadata

FOREIGN_VARIABLES = ("AWS_", "SLURM_", "LSB_", "PBS_", "SGE_", "COILED_")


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


def execute(command: Sequence[object], cores: Sequence[int], env: Mapping[str, str] | None = None) -> tuple[Run, str]:
    """Runs a program to its end. Returns what the kernel says it used, and what it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log, pinned(cores):
        start, environment = time.perf_counter(), clean_environment() | dict(env or {})
        with subprocess.Popen(list(map(str, command)), stdout=out, stderr=log, env=environment) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
            finally:
                process.kill()
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if process.returncode:
            raise Failed(f"status {process.returncode}: {' '.join(log.read().strip().splitlines()[-1:])}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024), out.read()


@dataclass
class Bench:
    work: Path
    cores: list[int]
    repeats: int
    binary: Path
    python: Path
    rechunker_python: Path | None
    digests: dict[Workload, str] = field(default_factory=dict)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A new folder on the disk under test, removed afterwards."""
        with tempfile.TemporaryDirectory(prefix="run-", dir=self.work) as name:
            yield Path(name)

    def job(self, name: str, *args: object, env: Mapping[str, str] | None = None) -> str:
        """Runs a module of `jobs` that is not being timed."""
        return execute([self.python, "-m", f"harness.jobs.{name}", *args], sorted(os.sched_getaffinity(0)), env)[1]

    def source(self, workload: Workload) -> Path:
        """Generates the source unless it is there. Its consolidated metadata is written last."""
        source = workload.source(self.work)
        if not workload.store and not (source / ".zmetadata").is_file():
            say(f"generating {source}")
            self.job("generate", workload.to_json(), source)
        return source

    def rechunk(
        self,
        workload: Workload,
        folder: Path,
        *,
        threads: int | None = None,
        cores: Sequence[int] | None = None,
        stores: tuple[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Run:
        """Writes `folder/target` from the workload's source, unless `stores` names another source and target."""
        source, target = stores or (self.source(workload), folder / "target")
        (folder / "scratch").mkdir()
        options = {
            "source": source,
            "target": target,
            "chunks": ",".join(map(str, workload.target_chunks)),
            "max-mem": workload.max_mem,
            "threads": threads or len(self.cores),
            "scratch": folder / "scratch",
            "report": folder / "report.json",
        }
        os.sync()
        run, _ = execute([self.binary, *(f"--{k}={v}" for k, v in options.items())], cores or self.cores, env)
        figures: dict[str, Any] = json.loads((folder / "report.json").read_bytes())
        run.scratch_bytes = figures["peak_scratch_bytes"]
        run.requests = figures["read_requests"] + figures["write_requests"] + figures["scratch_requests"]
        return run

    def peer(self, name: str, workload: Workload, folder: Path) -> Run:
        """Writes `folder/target`; the floor reads it instead. A peer times itself, without Python's start."""
        python = self.rechunker_python if name == "rechunker" else self.python
        if python is None:
            raise Failed("it could not be installed")
        module, *variant = name.split("-")
        arrays = [self.source(workload) / workload.array, folder / "target" / workload.array]
        scratch = Path(tempfile.mkdtemp(dir=folder))
        os.sync()
        command = [python, "-m", f"harness.jobs.peer_{module}", workload.to_json(), *arrays, scratch, *variant]
        run, printed = execute(command, self.cores)
        if name == "floor":
            return Run(**json.loads(printed))
        return replace(run, scratch_bytes=disk.stored_bytes(disk.files(scratch)), **json.loads(printed))

    def check(self, workload: Workload, folder: Path, run: Run) -> Run:
        """Makes sure that `folder/target` has the chunks asked for and the source's values, and notes its size."""
        array = folder / "target" / workload.array
        if workload not in self.digests:
            self.digests[workload] = self.job("digest", self.source(workload) / workload.array)
        if self.job("digest", array) != self.digests[workload]:
            raise Failed("its output differs from the source")
        if (chunks := chunks_of(read_metadata(array))) != workload.target_chunks:
            raise Failed(f"its output has chunks of {chunks}")
        run.stored_bytes = disk.stored_bytes(disk.chunk_files(array))
        return run
