"""Runs seeded random jobs, with a sample and a verification, at and just above the least cap that rechunk names.

Each must work, stay under its cap, and give zarr-python the values that numpy cuts from the source. Needs GNU time, and
an interpreter that has benches/requirements.txt.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import tools
from harness.random_job import Job

UNITS = {"kB": 10**3, "MB": 10**6, "GB": 10**9}


class Fault(Exception):
    """A job that did not work, passed its cap, or gave a wrong value."""


@dataclass
class Outcome:
    seed: int
    arrays: int
    # For each command: its name, its peak and its cap.
    peaks: list[tuple[str, int, int]] = field(default_factory=list)
    fault: str | None = None


def least_cap(binary: Path, folder: Path, arguments: list[str]) -> int:
    done = subprocess.run(
        [binary, *arguments, "--max-mem=1kB"], cwd=folder, capture_output=True, text=True, check=False
    )
    named = re.search(r"the smallest that works is ([\d.]+) (\w+)", done.stderr)
    if done.returncode != 2 or not named:
        raise Fault(f"no least cap was named: {done.stderr}")
    return round(float(named[1]) * UNITS[named[2]])


def peak_under(cap: int, binary: Path, folder: Path, arguments: list[str]) -> int:
    """The peak resident size, by the kernel. A child of this interpreter would start with the interpreter's."""
    command = ["time", "--format=%M", "--output=peak", str(binary), *arguments, f"--max-mem={cap}", "--quiet"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, timeout=1800)
    if done.returncode:
        raise Fault(f"exit {done.returncode} under a cap of {cap}: {done.stderr}")
    return int((folder / "peak").read_text()) * 1024


def try_job(binary: Path, work: Path, most_arrays: int, seed: int) -> Outcome:
    job = Job.random(seed, most_arrays)
    outcome, folder = Outcome(seed, job.arrays), Path(tempfile.mkdtemp(prefix=f"{seed}-", dir=work))
    source = job.write_source(folder / "in").name
    places = [f"--source={source}", f"--target={job.target}", "--scratch=.", f"--threads={job.threads}"]
    try:
        commands = [("run", [*places, *job.options()]), ("verify", ["verify", *places])]
        sample = (
            [("sample", ["plan", "--sample", *places, *job.options()])] if seed % 3 == 1 and job.arrays < 2000 else []
        )
        for name, arguments in [*sample, *commands]:
            cap = int(least_cap(binary, folder, arguments) * job.above_least)
            peak = peak_under(cap, binary, folder, arguments)
            outcome.peaks.append((name, peak, cap))
            if peak > cap:
                raise Fault(f"{name} took {peak} under a cap of {cap}")
        if difference := job.difference(folder):
            raise Fault(difference)
    except (Fault, subprocess.TimeoutExpired) as fault:
        outcome.fault = f"{fault}\n  in {folder}: {' '.join([*places, *job.options()])}"
    else:
        shutil.rmtree(folder)
    return outcome


def summary(outcomes: list[Outcome]) -> str:
    faults = sum(outcome.fault is not None for outcome in outcomes)
    lines = [f"{len(outcomes)} jobs of up to {max(outcome.arrays for outcome in outcomes)} arrays, {faults} faults"]
    for command in ("run", "verify", "sample"):
        peaks = [(peak / cap, o.seed, cap) for o in outcomes for name, peak, cap in o.peaks if name == command]
        if peaks:
            (highest, seed, cap), median = max(peaks), sorted(peaks)[len(peaks) // 2][0]
            lines.append(f"{command}: median {median:.1%} of the cap; highest {highest:.1%} of {cap}, with seed {seed}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--jobs", type=int, default=1000, help="default 1000")
    add("--seed", type=int, default=0, help="the first job's; each further job takes the next (default 0)")
    add("--most-arrays", type=int, default=10_000, help="default 10000")
    add("--parallel", type=int, default=2, help="jobs at once (default 2)")
    add("--binary", type=Path, help="a rechunk executable (default: build one)")
    add("--work", type=Path, default=tools.ROOT / "target/cap", help="a folder on a disk; failed jobs stay in it")
    args = parser.parse_args()
    if min(args.jobs, args.most_arrays, args.parallel) < 1:
        parser.error("--jobs, --most-arrays and --parallel are at least 1")
    try:
        tools.executable(Path("time"))
        binary = tools.binary(args.binary)
    except tools.Stop as problem:
        parser.error(str(problem))
    args.work.mkdir(parents=True, exist_ok=True)

    outcomes = []
    with ProcessPoolExecutor(args.parallel) as pool:
        seeds = range(args.seed, args.seed + args.jobs)
        for outcome in pool.map(partial(try_job, binary, args.work.resolve(), args.most_arrays), seeds):
            outcomes.append(outcome)
            if outcome.fault:
                tools.say(f"seed {outcome.seed}: {outcome.fault}")
            if len(outcomes) % 100 == 0 and len(outcomes) < args.jobs:
                tools.say(summary(outcomes))
    print(summary(outcomes))
    return int(any(outcome.fault for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
