"""The figures of a run: as JSON, and as Markdown tables."""

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .tools import Stop

FORMAT_VERSION = 1


@dataclass
class Run:
    seconds: float
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    scratch_bytes: int | None = None
    requests: int | None = None
    """Reads and writes of source, scratch and target."""
    stored_bytes: int | None = None
    thread_seconds: dict[str, float] = field(default_factory=dict)
    """The processor time of the busiest thread of each name, where that was watched."""


@dataclass
class Section:
    """One mode on one workload."""

    mode: str
    workload: str
    shape: list[int]
    data_bytes: int
    max_mem_bytes: int
    runs: dict[str, list[Run]] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def summary(self, label: str) -> Run:
        """The run of median time, with the highest memory of any."""
        runs = self.runs[label]
        median = statistics.median_high(run.seconds for run in runs)
        peak = max(run.peak_memory_bytes or 0 for run in runs) or None
        return replace(next(run for run in runs if run.seconds == median), peak_memory_bytes=peak)

    def compare(self, meaning: str, above: str, below: str, figure: str = "seconds") -> float | None:
        """Records the ratio of two contenders' figures, if both finished."""
        if above in self.runs and below in self.runs and (divisor := getattr(self.summary(below), figure)):
            self.ratios[meaning] = getattr(self.summary(above), figure) / divisor
        return self.ratios.get(meaning)


@dataclass
class Results:
    machine: str
    sections: list[Section] = field(default_factory=list)
    version: int = FORMAT_VERSION

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_bytes())
        if not isinstance(saved, dict) or saved.get("version") != FORMAT_VERSION:
            raise Stop(f"{path} does not hold this harness's results, in version {FORMAT_VERSION}")
        for section in saved["sections"]:
            section["runs"] = {label: [Run(**run) for run in runs] for label, runs in section["runs"].items()}
        return Results(saved["machine"], [Section(**section) for section in saved["sections"]])


def megabytes(count: int | None) -> str:
    return "" if count is None else f"{count / 1e6:,.{1 if 0 < count < 1e7 else 0}f} MB"


def tables(results: Results) -> str:
    return "\n\n".join([results.machine, *map(table, results.sections)])


def table(section: Section) -> str:
    rows = [["", "seconds", "range", "CPU seconds", "peak memory", "scratch", "requests", "compressed"]]
    for label, runs in section.runs.items():
        run, times = section.summary(label), [run.seconds for run in runs]
        rows.append(
            [
                label,
                f"{run.seconds:.2f}",
                f"{min(times):.2f}–{max(times):.2f}" if len(runs) > 1 else "",
                "" if run.cpu_seconds is None else f"{run.cpu_seconds:.2f}",
                megabytes(run.peak_memory_bytes),
                megabytes(run.scratch_bytes),
                "" if run.requests is None else f"{run.requests:,}",
                megabytes(run.stored_bytes),
            ]
        )
    first, *others = (max(2, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    title = f"{section.workload}, {section.mode}: {tuple(section.shape)}, {megabytes(section.data_bytes)}"
    return "\n".join(
        [
            f"### {title}, budget {megabytes(section.max_mem_bytes)}",
            "",
            *("| " + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) + " |" for row in rows),
            "",
            *(f"- {ratio:.3f} {meaning}" for meaning, ratio in section.ratios.items()),
            *(f"- {note}" for note in section.notes),
            *(f"- FAULT: {fault}" for fault in section.faults),
        ]
    )
