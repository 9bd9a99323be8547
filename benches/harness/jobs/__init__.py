"""Programs that run in the peers' interpreters, each in a process of its own."""

import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ..workloads import Workload


@dataclass(frozen=True)
class Task:
    """What a peer is asked to do. The paths are those of arrays, and of an empty folder."""

    workload: Workload
    source: Path
    target: Path
    scratch: Path
    variant: list[str]
    cores: int

    @staticmethod
    def from_arguments() -> "Task":
        workload, source, target, scratch, *variant = sys.argv[1:]
        cores = len(os.sched_getaffinity(0))
        return Task(Workload.from_json(workload), Path(source), Path(target), Path(scratch), variant, cores)


class Stopwatch:
    """Times a peer from when its imports are done."""

    def __init__(self) -> None:
        self.wall, self.cpu = time.perf_counter(), time.process_time()

    def report(self, requests: int) -> None:
        seconds, cpu_seconds = time.perf_counter() - self.wall, time.process_time() - self.cpu
        print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds, "requests": requests}))
