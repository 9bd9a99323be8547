"""The modes that measure what a plan foretells, what `auto` chooses, and what rounding costs."""

import json
from collections.abc import Mapping

from . import disk
from .bench import Bench
from .modes import attempt, new_section
from .report import Run, Section
from .workloads import Workload, read_metadata

SMALL, QUICK = "blosc:zstd:1:shuffle", "zstd:3"
NARROWER = {"<f8": "float32", "float64": "float32", "<f4": "float16", "float32": "float16"}


def take_turns(bench: Bench, workload: Workload, section: Section, contenders: Mapping[str, list[str]]) -> None:
    """Runs each with its options. A rounded output is checked by `verify`, and any other as in every mode."""
    for repeat in range(bench.repeats):
        # A run pays for some of what the one before it wrote, so the order goes there and back.
        for label, options in list(contenders.items())[:: -1 if repeat % 2 else 1]:
            disk.warm(bench.source(workload))
            with bench.folder() as folder, attempt(section, label) as runs:
                run = bench.rechunk(workload, folder, extra=options)
                is_rounded = any(option.startswith(("--dtype", "--keepbits")) for option in options)
                runs.append((bench.verify if is_rounded else bench.check)(workload, folder, run))


def forecast(bench: Bench, workload: Workload) -> Section:
    """The job as it is, and with the two compressors that `auto` is held to, each beside what was foretold of it."""
    section = new_section("forecast", workload)
    contenders: dict[str, list[str]] = {"as it is": []}
    contenders |= {name: [f"--compressor={name}"] for name in (SMALL, QUICK)}
    for _ in range(bench.repeats):
        disk.warm(bench.source(workload))
        with attempt(section, "the sample") as runs:
            run, printed = bench.sample(workload)
            runs.append(run)
            plan = json.loads(printed)
            foretold = {"as it is": plan} | {other["compressor"]: other for other in plan["compressors"]}
            for label in contenders:
                figures = Run(foretold[label]["seconds"], stored_bytes=foretold[label]["stored_bytes"])
                section.runs.setdefault(f"{label}, foretold", []).append(figures)
    take_turns(bench, workload, section, contenders)
    for label in contenders:
        section.compare(f"times the size, foretold for {label}", f"{label}, foretold", label, "stored_bytes")
        section.compare(f"times the duration, foretold for {label}", f"{label}, foretold", label)
    return section


def auto(bench: Bench, workload: Workload) -> Section:
    section = new_section("auto", workload)
    take_turns(bench, workload, section, {name: [f"--compressor={name}"] for name in ("auto", SMALL, QUICK)})
    section.compare(f"times the size of {SMALL}", "auto", SMALL, "stored_bytes")
    section.compare(f"times the duration of {QUICK}", "auto", QUICK)
    return section


def rounding(bench: Bench, workload: Workload) -> Section:
    """Dropping one bit leaves the codecs all their work, so it shows what the rounding itself costs."""
    section, metadata = new_section("rounding", workload), read_metadata(bench.source(workload) / workload.array)
    narrower = NARROWER.get(str(metadata.get("dtype") or metadata["data_type"]))
    if narrower is None:
        section.notes.append("it has no floats to round")
        return section
    options = [f"--keepbits={22 if narrower == 'float16' else 51}", "--keepbits=10", f"--dtype={narrower}"]
    take_turns(bench, workload, section, {"unrounded": []} | {option: [option] for option in options})
    for option in options:
        section.compare(f"times the processor time, with {option}", option, "unrounded", "cpu_seconds")
    return section
