"""Has a released binary write what users keep: records, targets, an intermediate and references.

    python3 testdata/make_released.py BINARY testdata/released/VERSION

`tests/it/released.rs` resumes or opens each. A record names its source by path and its objects by size and time, so
both this script and the tests work in WORK, on a source whose files have the time MODIFIED.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORK = Path("/tmp/rechunk-released")
MODIFIED = 1_600_000_000
SOURCE = "--source weather.zarr --isel time=0:48,latitude=0:4,longitude=0:6"
SERIES = f"{SOURCE} --chunks time=-1,latitude=2,longitude=3"


def run(binary: Path, line: str) -> None:
    subprocess.run([binary, *line.split(), "--quiet"], cwd=WORK, env={}, check=True, stdout=subprocess.DEVNULL)


def write_jobs(binary: Path) -> None:
    run(binary, f"{SERIES} --target finished.zarr")
    for task in (0, 2):
        run(binary, f"{SERIES} --target half.zarr --tasks 4 --task-id {task}")
    run(binary, f"{SERIES} --target scattered.zarr --tasks 4 --shared-scratch shared --stage scatter")

    parts = f"{SOURCE} --chunks time=-1,latitude=2 --split time=16"
    run(binary, f"{parts} --target parts/{{task}}.zarr")
    run(binary, f"{parts} --target some-parts/{{task}}.zarr --task-id 1")
    for output in ("parts.json", "parts.parq"):
        run(binary, f"refs parts/*.zarr --concat time --output {output}")

    slow = [*SERIES.split(), "--target", "stopped.zarr", "--max-bandwidth", "1kB", "--quiet"]
    with subprocess.Popen([binary, *slow], cwd=WORK, env={}) as process:
        while not (WORK / "stopped.zarr/longitude/0").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)


def fingerprint_cases() -> Iterator[tuple[dict[str, Any], str]]:
    """An array's document and a job's options, for each codec and for each other thing that a fingerprint holds."""
    plain = {"zarr_format": 2, "shape": [40, 6], "chunks": [8, 6], "dtype": "<f4", "order": "C", "fill_value": 0}
    plain |= {"compressor": None, "filters": None}
    for line in (HERE / "codecs.jsonl").read_text().splitlines():
        case = json.loads(line)
        is_filter = case["config"]["id"] in ("shuffle", "delta", "packbits")
        codec = {"filters": [case["config"]]} if is_filter else {"compressor": case["config"]}
        yield plain | codec | {"dtype": case["dtype"]}, "--chunks 40,2"
    for packing in (
        {"id": "fixedscaleoffset", "offset": 0, "scale": 10, "dtype": "<f4", "astype": "<i2"},
        {"id": "quantize", "digits": 2, "dtype": "<f4"},
        {"id": "bitround", "keepbits": 7},
        {"id": "astype", "encode_dtype": "<f2", "decode_dtype": "<f4"},
    ):
        yield plain | {"filters": [packing]}, "--chunks 40,2"
    for fields in (
        {"order": "F", "dimension_separator": "/"},
        {"fill_value": "NaN"},
        {"fill_value": None},
        {"dtype": "<U9", "fill_value": "none"},
        {"dtype": ">i8"},
        {"dtype": "<M8[ns]"},
        {"dtype": "|O", "filters": [{"id": "vlen-utf8"}], "fill_value": ""},
    ):
        for options in ("--chunks 40,2", "--chunks 4,2 --shards 20,6"):
            yield plain | fields, options
    for options in ("--compressor zstd:3", "--compressor gzip:5", "--zarr-format 3", "--tasks 3 --task-base 1"):
        yield plain, f"--chunks 40,2 {options}"


def write_fingerprints(binary: Path, output: Path) -> None:
    (WORK / "array").mkdir()
    with output.open("w") as out:
        for zarray, options in fingerprint_cases():
            (WORK / "array/.zarray").write_text(json.dumps(zarray))
            run(binary, f"init --source array --target out {options}")
            [ledger] = (path.name for path in (WORK / "out.rechunk").iterdir() if path.is_dir())
            shutil.rmtree(WORK / "out.rechunk")
            print(json.dumps({"zarray": zarray, "options": options, "id": ledger}), file=out)
    shutil.rmtree(WORK / "array")


def main() -> None:
    binary, output = (Path(argument).resolve() for argument in sys.argv[1:])
    WORK.mkdir()
    try:
        for path in shutil.copytree(HERE / "weather.zarr", WORK / "weather.zarr").rglob("*"):
            os.utime(path, (MODIFIED, MODIFIED))
        write_jobs(binary)
        write_fingerprints(binary, WORK / "fingerprints.jsonl")
        shutil.copytree(WORK, output, ignore=shutil.ignore_patterns("weather.zarr"))
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
