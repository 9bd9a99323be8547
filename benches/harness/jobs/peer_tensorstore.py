"""TensorStore: `tuned` works in blocks chosen for the budget, and `memory` holds the whole array.

It is spared syncing, which rechunk does, and copying the blocks that it is given to write.
"""

from pathlib import Path
from typing import Any

import tensorstore as ts

from ..workloads import Shape, boxes, read_metadata
from . import Stopwatch, Task


def open_array(path: Path, context: Any = None, new: dict[str, Any] | None = None) -> Any:
    driver = "zarr3" if (new or read_metadata(path))["zarr_format"] == 3 else "zarr"
    spec: dict[str, Any] = {"driver": driver, "kvstore": {"driver": "file", "path": f"{path}/"}}
    return ts.open(spec | ({"metadata": new, "create": True} if new else {}), context=context).result()


def rechunked(metadata: dict[str, Any], chunks: Shape, *, compressed: bool) -> dict[str, Any]:
    if metadata["zarr_format"] == 2:
        return metadata | {"chunks": chunks, "compressor": metadata["compressor"] if compressed else None}
    codecs = metadata["codecs"]
    while codecs[0]["name"] == "sharding_indexed":
        codecs = codecs[0]["configuration"]["codecs"]
    return metadata | {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "codecs": codecs if compressed else [{"name": "bytes", "configuration": {"endian": "little"}}],
    }


def copy(source: Any, target: Any, block: Shape) -> None:
    for box in boxes(source.shape, block):
        target[box].write(source[box].read().result(), can_reference_source_data_indefinitely=True).result()


def requests() -> int:
    names = {f"/tensorstore/kvstore/file/{verb}" for verb in ("read", "write")}
    metrics = ts.experimental_collect_matching_metrics("/tensorstore/kvstore/file/")
    return sum(int(metric["values"][0]["value"]) for metric in metrics if metric["name"] in names)


def main(task: Task) -> None:
    workload, stopwatch = task.workload, Stopwatch()
    context = ts.Context({"file_io_sync": False, "data_copy_concurrency": {"limit": task.cores}})
    metadata, source = read_metadata(task.source), open_array(task.source, context)
    target = open_array(task.target, context, rechunked(metadata, workload.target_chunks, compressed=True))
    if task.variant == ["memory"]:
        copy(source, target, workload.shape)
    elif workload.middle_chunks:
        middle = open_array(task.scratch, context, rechunked(metadata, workload.middle_chunks, compressed=False))
        copy(source, middle, workload.read_block)
        copy(middle, target, workload.write_block)
    else:
        copy(source, target, workload.write_block)
    stopwatch.report(requests())


if __name__ == "__main__":
    main(Task.from_arguments())
