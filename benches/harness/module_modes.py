"""The modes that measure the Python module."""

import json
import os
from dataclasses import replace
from pathlib import Path

from . import disk
from .bench import Bench
from .modes import attempt, new_section
from .process import execute
from .report import Run, Section
from .workloads import Workload

INTO_ICECHUNK = {"module": "icechunk", "module, from xarray": "icechunk-lazy", "xarray": "icechunk-xarray"}


def in_python(bench: Bench, workload: Workload, folder: Path, python: Path, variant: str) -> Run:
    """Leaves the result in `folder/target`."""
    places = [bench.source(workload), folder / "target", folder / "scratch"]
    command = [python, "-m", "harness.jobs.in_python", workload.to_json(), *places]
    (folder / "scratch").mkdir()
    os.sync()
    run, printed = execute([*command, variant], bench.cores, time_limit=bench.patience)
    if variant != "folder":
        execute([*command, "export"], bench.cores)
    # Icechunk prints its own warnings first.
    return replace(run, **json.loads(printed.splitlines()[-1]))


def module(bench: Bench, workload: Workload, python: Path) -> Section:
    section = new_section("module", workload)
    for repeat in range(bench.repeats):
        # A run pays for some of what the one before it wrote, so the order goes there and back.
        for label in ["command", "module"][:: -1 if repeat % 2 else 1]:
            disk.warm(bench.source(workload))
            with bench.folder() as folder, attempt(section, label) as runs:
                is_command = label == "command"
                run = (
                    bench.rechunk(workload, folder)
                    if is_command
                    else in_python(bench, workload, folder, python, "folder")
                )
                runs.append(bench.check(workload, folder, run))
    section.compare("times the command's duration", "module", "command")
    section.compare("times its processor time", "module", "command", "cpu_seconds")
    return section


def icechunk(bench: Bench, workload: Workload, python: Path) -> Section:
    section = new_section("icechunk", workload)
    for _ in range(bench.repeats):
        for label, variant in INTO_ICECHUNK.items():
            disk.warm(bench.source(workload))
            with bench.folder() as folder, attempt(section, label, ours=label != "xarray", is_capped=False) as runs:
                runs.append(bench.check(workload, folder, in_python(bench, workload, folder, python, variant)))
    section.compare("times as fast as xarray", "xarray", "module")
    return section
