"""Times a day that is added to a year of maps: rechunk's `--append` and `--update`, xarray's `append_dim`, and zappend.

Needs GNU time, s3fs, and the packages in benches/requirements-archives.txt. zappend works only with zarr-python 2, so
it has a Python of its own, with benches/requirements-zappend.txt. With MinIO, the targets are in a bucket too.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import xarray as xr
from archives import JOBS, temperature, write_files
from harness.process import clean_environment
from harness.s3 import BUCKET, counting_proxy, server

STEPS_A_DAY = 4
CHUNK_STEPS = [120, 2920]
TOOLS = ["rechunk --append", "rechunk --update", "xarray", "zappend"]


@dataclass
class Place:
    """Where the target is, and how programs reach it."""

    name: str
    folder: str
    env: Mapping[str, str]
    requests: list[int]

    def files(self) -> fsspec.AbstractFileSystem:
        if not self.env:
            return fsspec.filesystem("file")
        keys = {"key": self.env["AWS_ACCESS_KEY_ID"], "secret": self.env["AWS_SECRET_ACCESS_KEY"]}
        return fsspec.filesystem("s3", endpoint_url=self.env["AWS_ENDPOINT_URL"], use_listings_cache=False, **keys)


def timed(command: list[str | Path], place: Place) -> tuple[float, float, int, str]:
    """Seconds, peak megabytes, HTTP requests, and what it printed."""
    subprocess.run(["sync"], check=True)
    before, start = place.requests[0], time.perf_counter()
    env = clean_environment() | dict(place.env)
    done = subprocess.run(["time", "--format=%M", *command], env=env, check=False, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(done.stderr)
    return seconds, int(done.stderr.splitlines()[-1]) * 1024 / 1e6, place.requests[0] - before, done.stdout


def compare(args: argparse.Namespace, work: Path, place: Place, chunk_steps: int) -> None:
    binary, pythons = args.binary, {"xarray": sys.executable, "zappend": args.zappend_python}
    archive, day, report = work / "days", work / "day.nc", work / "report.json"
    target, files = f"{place.folder}/series.zarr", place.files()
    # One long slab keeps the chunks' length where the year is shorter.
    layout = [f"--chunks=time={chunk_steps},lat=20,lon=20", "--split=time=8760"]
    job: list[str | Path] = [binary, f"--source={archive}", f"--target={target}", *layout, "--zarr-format=2"]
    limits = ["--max-mem=256MB", f"--report={report}"]
    commands: dict[str, list[str | Path]] = {
        "rechunk --append": [binary, f"--source={day}", f"--target={target}", "--append=time", *limits],
        "rechunk --update": [*job, "--update", *limits],
        **{peer: [python, JOBS / "append.py", peer, day, target] for peer, python in pythons.items()},
    }
    for tool in args.tools:
        runs = []
        for _ in range(args.repeats):
            (archive / "new.nc").unlink(missing_ok=True)
            timed([*job, "--overwrite", "--max-mem=2GB"], place)
            shutil.copy(day, archive / "new.nc")
            seconds, peak, requests, printed = timed(commands[tool], place)
            runs.append((float(printed or seconds), peak, requests))
        with xr.open_zarr(files.get_mapper(target), chunks=None) as found, xr.open_dataset(day) as new:
            end, days = found.isel(time=slice(-STEPS_A_DAY - 1, None)), sorted(archive.glob("0*.nc"))
            with xr.open_dataset(days[-1]) as old:
                expected = xr.concat([old.isel(time=[-1]), new], "time")
            if found.sizes["time"] != (len(days) + 1) * STEPS_A_DAY or not end.equals(expected):
                raise SystemExit(f"{tool} wrote something else")
        figures = json.loads(report.read_text()) if tool.startswith("rechunk") else None
        moved = f"{figures['objects_written']} | {figures['bytes_written'] / 1e6:.1f} MB" if figures else " | "
        seconds, peak, requests = statistics.median(run[0] for run in runs), max(run[1] for run in runs), runs[-1][2]
        cells = f"{seconds:.2f} s | {peak:.0f} MB | {requests or ''} | {moved}"
        print(f"| {place.name} | {chunk_steps} | {tool} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "target/release/rechunk")
    parser.add_argument("--work", type=Path, help="a folder on a disk, with 4 GB free")
    parser.add_argument("--minio", type=Path, help="MinIO's program")
    parser.add_argument("--zappend-python", type=Path, default=sys.executable)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--days", type=int, default=365, help="that the target has")
    parser.add_argument("--scale", type=float, default=1, help="of the maps' sides")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    if args.work:
        args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.work) as folder, ExitStack() as servers:
        work = Path(folder)
        sides = [max(20, round(side * args.scale)) for side in (360, 720)]
        write_files(work / "days", [STEPS_A_DAY] * (args.days + 1), temperature(*sides))
        shutil.move(work / f"days/{args.days:05}.nc", work / "day.nc")
        places = [Place("disk", folder, {}, [0])]
        if args.minio:
            requests = [0]
            endpoint = servers.enter_context(counting_proxy(servers.enter_context(server(args.minio, work)), requests))
            places.append(Place("MinIO", f"s3://{BUCKET}", endpoint.environment, requests))
            places[-1].files().mkdir(BUCKET)
        chunks = int(np.prod([-(-side // 20) for side in sides]))
        print(f"A day of {STEPS_A_DAY} maps of {sides[0]} x {sides[1]} touches {chunks} chunks.\n")
        print("| target | steps in a chunk | tool | time | peak memory | requests | objects written | bytes written |")
        print("|---|---|---|---|---|---|---|---|")
        for place in places:
            for chunk_steps in CHUNK_STEPS:
                compare(args, work, place, chunk_steps)


if __name__ == "__main__":
    main()
