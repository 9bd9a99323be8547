"""The codec floor: the time to read and decode each source chunk, and to encode and write each target chunk.

One thread does it with numcodecs, and the time is divided by the cores. Nothing is rearranged and nothing is synced.
"""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np

from ..disk import chunk_files
from ..workloads import Workload, read_metadata
from . import Task

V3_SHUFFLES = {"noshuffle": 0, "shuffle": 1, "bitshuffle": 2}


def compressor(metadata: dict[str, Any]) -> Any:
    if metadata.get("compressor") and not metadata.get("filters"):
        return numcodecs.get_codec(metadata["compressor"])
    match metadata.get("codecs"):
        case [{"name": "bytes"}, {"name": "blosc", "configuration": blosc}]:
            return numcodecs.Blosc(blosc["cname"], blosc["clevel"], V3_SHUFFLES[blosc["shuffle"]], blosc["blocksize"])
        case [{"name": "bytes"}, {"name": "zstd" | "gzip" as name, "configuration": settings}]:
            return numcodecs.get_codec({"id": name} | settings)
    sys.exit("the floor is defined for one compressor, without filters or shards in the source")


def encoded_chunks(path: Path, workload: Workload) -> list[bytes]:
    """The chunks of one target object. A shard ends with their offsets and lengths, and a checksum."""
    stored = path.read_bytes()
    if not workload.target_shards:
        return [stored]
    count = math.prod(workload.target_shards) // math.prod(workload.target_chunks)
    index = np.frombuffer(stored[-4 - 16 * count : -4], "<u8").reshape(count, 2).tolist()
    return [stored[offset : offset + length] for offset, length in index if offset < len(stored)]


def main(task: Task) -> None:
    numcodecs.blosc.use_threads = False
    workload, codec = task.workload, compressor(read_metadata(task.source))
    item = np.dtype(f"V{workload.item_bytes}")

    chunk, paths = np.empty(math.prod(workload.source_chunks), item), chunk_files(task.source)
    start = time.perf_counter()
    for path in paths:
        codec.decode(path.read_bytes(), chunk)
    seconds = time.perf_counter() - start

    chunk = np.empty(math.prod(workload.target_chunks), item)
    for number, path in enumerate(chunk_files(task.target)):
        encoded = []
        for stored in encoded_chunks(path, workload):
            codec.decode(stored, chunk)
            start = time.perf_counter()
            encoded.append(codec.encode(chunk))
            seconds += time.perf_counter() - start
        start = time.perf_counter()
        with (task.scratch / str(number)).open("wb") as file:
            file.writelines(encoded)
        seconds += time.perf_counter() - start
    print(json.dumps({"seconds": seconds / task.cores, "cpu_seconds": seconds}))


if __name__ == "__main__":
    main(Task.from_arguments())
