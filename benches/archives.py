"""Times rechunk on archives of NetCDF files: twelve large ones beside its peers, and very many small ones.

Needs GNU time, and the packages in benches/requirements-archives.txt.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import netCDF4
import numpy as np
import zarr
from numpy.typing import NDArray

JOBS = Path(__file__).parent / "harness/jobs"
DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
STEPS_A_DAY, STEPS_A_FILE = 4, 200
COMPRESSORS = ["blosc:lz4:5:shuffle", "blosc:zstd:2:shuffle", "blosc:zstd:5:shuffle", "zstd:3"]

Field = Callable[[range], NDArray[np.float32]]


def temperature(rows: int, columns: int) -> Field:
    """A smooth field with weather and noise, in hundredths of a degree, the same whenever it is asked for."""
    y, x = np.meshgrid(np.linspace(-1.5, 1.5, rows), np.linspace(0, 6.3, columns), indexing="ij")

    def at(steps: range) -> NDArray[np.float32]:
        step = np.array(steps)[:, None, None]
        noise = np.random.default_rng(steps.start).normal(0, 0.1, (len(steps), rows, columns))
        values = 260 + 35 * np.cos(y) + 5 * np.sin(3 * x + step / 9) * np.cos(4 * y + step / 23) + noise
        return np.asarray(values.round(2), np.float32)

    return at


def write_files(folder: Path, lengths: list[int], field: Field) -> list[range]:
    """Deflate 1 with shuffle, a chunk a step."""
    folder.mkdir()
    ends = np.cumsum([0, *lengths])
    stretches = [range(start, end) for start, end in zip(ends, ends[1:], strict=False)]
    for number, steps in enumerate(stretches):
        values = field(steps)
        with netCDF4.Dataset(folder / f"{number:05}.nc", "w") as file:
            for dim, length in zip(["time", "lat", "lon"], values.shape, strict=True):
                file.createDimension(dim, None if dim == "time" else length)
                file.createVariable(dim, "f8", (dim,))[:] = np.array(steps if dim == "time" else range(length))
            file["time"].units = "hours since 2000-01-01"
            chunks = (1, *values.shape[1:])
            variable = file.createVariable("t", "f4", ("time", "lat", "lon"), "zlib", complevel=1, chunksizes=chunks)
            variable[:] = values
    return stretches


def measure(command: list[str | Path], target: Path | None, repeats: int) -> tuple[float, float]:
    """The best time in seconds, and the highest peak in megabytes."""
    runs = []
    for _ in range(repeats):
        for folder in [target, target.with_suffix(".rechunk")] if target else []:
            shutil.rmtree(folder, ignore_errors=True)
        subprocess.run(["sync"], check=True)
        start = time.perf_counter()
        done = subprocess.run(["time", "--format=%M", *command], check=False, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        runs.append((time.perf_counter() - start, int(done.stderr.splitlines()[-1]) * 1024 / 1e6))
    return min(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def check(array: Path, stretches: list[range], field: Field) -> None:
    found = zarr.open_array(array)[:]
    if not all(np.array_equal(np.asarray(found)[steps.start : steps.stop], field(steps)) for steps in stretches):
        raise SystemExit(f"{array} is wrong")


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def monthly(binary: Path, work: Path, scale: float, repeats: int) -> None:
    field = temperature(max(20, round(360 * scale)), max(20, round(720 * scale)))
    source, target = work / "monthly", work / "series"
    stretches = write_files(source, [days * STEPS_A_DAY for days in DAYS], field)
    job: list[str | Path] = [binary, f"--source={source}", f"--target={target}", "--chunks=time=-1,lat=20,lon=20"]
    commands = {f"rechunk, {name}": [*job, "--max-mem=256MB", f"--compressor={name}"] for name in COMPRESSORS}
    commands["rechunk, its default"] = [*job, "--max-mem=256MB"]
    for peer in "tensorstore-tuned", "tensorstore-memory", "xarray":
        commands[f"{peer}, {COMPRESSORS[0]}"] = [sys.executable, JOBS / "from_netcdf.py", peer, source, target]
    print(
        f"Twelve monthly files, {megabytes(source):.0f} MB\n\n| tool | time | peak memory | stored |\n|---|---|---|---|"
    )
    for name, command in commands.items():
        seconds, peak = measure(command, target, repeats)
        check(target / "t", stretches, field)
        print(f"| {name} | {seconds:.1f} s | {peak:.0f} MB | {megabytes(target):.0f} MB |", flush=True)


def many(binary: Path, work: Path, scale: float, repeats: int) -> None:
    field, count = temperature(8, 8), max(8, round(10_000 * scale))
    source, target, listed = work / "many", work / "long", work / "list.txt"
    stretches = write_files(source, [STEPS_A_FILE] * count, field)
    print("\nMany small files\n\n| files | chunks | step | time | peak memory |\n|---|---|---|---|---|")

    def row(files: int, step: str, figures: tuple[float, float]) -> None:
        print(
            f"| {files:,} | {files * STEPS_A_FILE:,} | {step} | {figures[0]:.1f} s | {figures[1]:.0f} MB |", flush=True
        )

    for files in count // 8, count // 4, count // 2, count:
        listed.write_text("\n".join(map(str, sorted(source.iterdir())[:files])))
        row(files, "scan", measure([binary, "info", f"--source-list={listed}"], None, repeats))
    job: list[str | Path] = [f"--source={source}/*.nc", f"--target={target}", "--max-mem=512MB"]
    row(count, "the whole job", measure([binary, *job, "--chunks=time=-1,lat=1,lon=2"], target, repeats))
    check(target / "t", stretches, field)
    row(count, "a plan from the saved index", measure([binary, "plan", *job], None, repeats))


def main() -> None:
    benchmarks = {"monthly": monthly, "many": many}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "target/release/rechunk")
    parser.add_argument("--only", choices=benchmarks)
    parser.add_argument("--work", type=Path, help="a folder on a disk, with 6 GB free")
    parser.add_argument("--scale", type=float, default=1, help="of the maps' sides, and of the number of files")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for name in [args.only] if args.only else benchmarks:
        with tempfile.TemporaryDirectory(dir=args.work) as folder:
            benchmarks[name](args.binary, Path(folder), args.scale, args.repeats)


if __name__ == "__main__":
    main()
