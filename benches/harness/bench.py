"""One timed, checked run of one contender."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from . import disk
from .process import Failed, execute
from .report import Run
from .tools import say
from .workloads import Shape, Workload, chunks_of, inner_chunks_of, read_metadata


def commas(shape: Shape) -> str:
    return ",".join(map(str, shape))


def flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


@dataclass
class Bench:
    work: Path
    cores: list[int]
    repeats: int
    binary: Path
    python: Path
    rechunker_python: Path | None
    reencode: Path | None
    patience: float
    """The seconds after which a peer is stopped."""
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
        """Generates the source unless it is there. It gets its name when it is whole."""
        source = workload.source(self.work)
        if not source.exists():
            say(f"generating {source}")
            self.job("generate", workload.to_json(), source.with_suffix(".partial"))
            source.with_suffix(".partial").rename(source)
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
        by_thread: bool = False,
        extra: Sequence[str] = (),
    ) -> Run:
        """Writes `folder/target` from the workload's source, unless `stores` names another source and target."""
        source, target = stores or (self.source(workload), folder / "target")
        (folder / "scratch").mkdir()
        places = {"source": source, "target": target, "scratch": folder / "scratch", "report": folder / "report.json"}
        os.sync()
        command = [self.binary, *flags(places), *self.layout(workload, threads), *extra]
        run, _ = execute(command, cores or self.cores, env, by_thread=by_thread)
        figures: dict[str, Any] = json.loads((folder / "report.json").read_bytes())
        run.scratch_bytes = figures["peak_scratch_bytes"]
        run.requests = figures["read_requests"] + figures["write_requests"] + figures["scratch_requests"]
        return run

    def layout(self, workload: Workload, threads: int | None = None) -> list[str]:
        options = {"chunks": commas(workload.target_chunks), "max-mem": workload.max_mem}
        shards = {"shards": commas(workload.target_shards)} if workload.target_shards else {}
        return flags(options | shards | {"threads": threads or len(self.cores)})

    def sample(self, workload: Workload) -> tuple[Run, str]:
        """`plan --sample`, and the JSON that it prints."""
        source = f"--source={self.source(workload)}"
        return execute([self.binary, "plan", "--sample", "--json", source, *self.layout(workload)], self.cores)

    def peer(self, name: str, workload: Workload, folder: Path, env: Mapping[str, str] | None = None) -> Run:
        """Writes `folder/target`; the floor reads it instead. A peer times itself, without Python's start."""
        arrays = [self.source(workload) / workload.array, folder / "target" / workload.array]
        if name == "zarrs_reencode":
            return self.zarrs_reencode(workload, arrays)
        python = self.rechunker_python if name == "rechunker" else self.python
        if python is None:
            raise Failed("it could not be installed")
        module, *variant = name.split("-")
        scratch = Path(tempfile.mkdtemp(dir=folder))
        os.sync()
        command = [python, "-m", f"harness.jobs.peer_{module}", workload.to_json(), *arrays, scratch, *variant]
        run, printed = execute(command, self.cores, env, time_limit=self.patience)
        if name == "floor":
            return Run(**json.loads(printed))
        return replace(run, scratch_bytes=disk.stored_bytes(disk.files(scratch)), **json.loads(printed))

    def zarrs_reencode(self, workload: Workload, arrays: Sequence[Path]) -> Run:
        """It has no intermediate, so half the budget goes to its cache of source chunks."""
        if self.reencode is None:
            raise Failed("it could not be installed")
        options = [f"--chunk-shape={commas(workload.target_chunks)}", f"--cache-size={workload.max_mem // 2}"]
        # It changes the chunks only along with the shards, so a chunk that has none is a shard of its own.
        options.append(f"--shard-shape={commas(workload.target_shards or workload.target_chunks)}")
        os.sync()
        return execute([self.reencode, *options, *arrays], self.cores, time_limit=self.patience)[0]

    def verify(self, workload: Workload, folder: Path, run: Run) -> Run:
        """Has rechunk compare `folder/target` with the source, and notes its size."""
        places = {"source": self.source(workload), "target": folder / "target", "scratch": folder / "scratch"}
        execute([self.binary, "verify", *flags(places)], self.cores)
        run.stored_bytes = disk.stored_bytes(disk.chunk_files(folder / "target" / workload.array))
        return run

    def check(self, workload: Workload, folder: Path, run: Run) -> Run:
        """Makes sure that `folder/target` has the chunks asked for and the source's values, and notes its size."""
        array = folder / "target" / workload.array
        if workload not in self.digests:
            self.digests[workload] = self.job("digest", self.source(workload) / workload.array)
        if self.job("digest", array) != self.digests[workload]:
            raise Failed("its output differs from the source")
        chunks, objects = inner_chunks_of(read_metadata(array)), chunks_of(read_metadata(array))
        if (chunks, objects) != (workload.target_chunks, workload.target_shards or workload.target_chunks):
            raise Failed(f"its output has chunks of {chunks}, in objects of {objects}")
        run.stored_bytes = disk.stored_bytes(disk.chunk_files(array))
        return run
