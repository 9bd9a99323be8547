"""Times `rechunk refs` on a million chunks, and beside kerchunk's MultiZarrToZarr on fewer.

Needs GNU time, and the packages in benches/requirements-references.txt.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path

import fsspec
import kerchunk.df
import kerchunk.zarr
import numpy as np
from kerchunk.combine import MultiZarrToZarr

PARTS, SIDE = 10, 100
DIMS = ["time", "y", "x"]


def write_array(folder: Path, dims: list[str], shape: list[int], chunks: list[int]) -> None:
    folder.mkdir(parents=True)
    fields = {"shape": shape, "chunks": chunks, "dtype": "<i4", "order": "C", "zarr_format": 2}
    (folder / ".zarray").write_text(json.dumps(fields | dict.fromkeys(["fill_value", "compressor", "filters"])))
    (folder / ".zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": dims}))


def write_parts(folder: Path, references: int) -> list[Path]:
    """Stores whose chunks hold one value each. They are hard links, because only their names matter here."""
    steps, parts = max(1, references // PARTS // SIDE**2), [folder / f"{number}.zarr" for number in range(PARTS)]
    for number, part in enumerate(parts):
        write_array(part / "time", ["time"], [steps], [steps])
        (part / "time/0").write_bytes(np.arange(number * steps, (number + 1) * steps, dtype="<i4").tobytes())
        write_array(part / "v", DIMS, [steps, SIDE, SIDE], [1, 1, 1])
        for step in range(steps):
            first = part / f"v/{step}.0.0"
            first.write_bytes(np.int32(number * steps + step).tobytes())
            for y, x in itertools.islice(itertools.product(range(SIDE), repeat=2), 1, None):
                (part / f"v/{step}.{y}.{x}").hardlink_to(first)
        (part / ".zgroup").write_text('{"zarr_format": 2}')
    return parts


def with_rechunk(binary: Path, parts: list[Path], output: Path) -> str:
    command = ["time", "--format=%M", str(binary), "refs", *map(str, parts), "--concat=time", f"--output={output}"]
    start = time.perf_counter()
    kibibytes = int(subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()[-1])
    return f"{time.perf_counter() - start:.2f} s | {kibibytes * 1024 / 1e6:.0f} MB"


def with_kerchunk(parts: list[Path], output: Path) -> str:
    start = time.perf_counter()
    singles = [kerchunk.zarr.single_zarr(str(part), inline_threshold=0) for part in parts]
    scanned = time.perf_counter()
    joined = MultiZarrToZarr(singles, concat_dims=["time"], remote_protocol="file", inline_threshold=0).translate()
    combined = time.perf_counter()
    kerchunk.df.refs_to_dataframe(joined, str(output))
    return f"{time.perf_counter() - start:.2f} s, of which MultiZarrToZarr {combined - scanned:.2f} s | "


def check(output: Path, steps: int) -> None:
    """The last chunk holds the number of its step."""
    files = fsspec.filesystem("reference", fo=str(output), remote_protocol="file")
    if files.cat(f"v/{steps - 1}.{SIDE - 1}.{SIDE - 1}") != np.int32(steps - 1).tobytes():
        raise SystemExit(f"{output} is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "target/release/rechunk")
    parser.add_argument("--references", type=int, default=1_000_000, help="for rechunk alone")
    parser.add_argument("--beside", type=int, default=200_000, help="for both")
    args = parser.parse_args()
    print("| references | tool | time | peak memory |\n|---|---|---|---|")
    for count, tools in [(args.references, ["rechunk"]), (args.beside, ["rechunk", "kerchunk"])]:
        with tempfile.TemporaryDirectory() as folder:
            parts = write_parts(Path(folder), count)
            steps = PARTS * max(1, count // PARTS // SIDE**2)
            for tool in tools:
                output = Path(folder, f"{tool}.parq")
                figures = (
                    with_rechunk(args.binary, parts, output) if tool == "rechunk" else with_kerchunk(parts, output)
                )
                check(output, steps)
                print(f"| {steps * SIDE**2:,} | {tool} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
