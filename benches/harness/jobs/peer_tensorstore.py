"""TensorStore: `tuned` works in blocks chosen for the budget, and `memory` holds the whole array.

It is spared syncing, which rechunk does, and copying the blocks that it is given to write. With `bucket`, the source
and the target are those in the harness's MinIO, and only the intermediate is local.
"""

import os
from pathlib import Path
from typing import Any

import tensorstore as ts

from ..s3 import BUCKET
from ..workloads import Shape, boxes, codecs_of, read_metadata
from . import Stopwatch, Task


def on_disk(path: Path) -> dict[str, Any]:
    return {"driver": "file", "path": f"{path}/"}


def in_bucket(prefix: Path) -> dict[str, Any]:
    """The keys come from the environment alone: the default would go on to ask a metadata address."""
    server = {"endpoint": os.environ["AWS_ENDPOINT_URL"], "aws_region": os.environ["AWS_REGION"]}
    return {"driver": "s3", "bucket": BUCKET, "path": f"{prefix}/", "aws_credentials": {"type": "environment"}} | server


def open_array(store: dict[str, Any], metadata: dict[str, Any], context: Any = None, *, new: bool = False) -> Any:
    spec: dict[str, Any] = {"driver": "zarr3" if metadata["zarr_format"] == 3 else "zarr", "kvstore": store}
    return ts.open(spec | ({"metadata": metadata, "create": True} if new else {}), context=context).result()


def rechunked(metadata: dict[str, Any], chunks: Shape, shards: Shape = (), *, compressed: bool) -> dict[str, Any]:
    if metadata["zarr_format"] == 2:
        return metadata | {"chunks": chunks, "compressor": metadata["compressor"] if compressed else None}
    codecs = codecs_of(metadata) if compressed else [{"name": "bytes", "configuration": {"endian": "little"}}]
    if shards:
        codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": chunks, "codecs": codecs}}]
    grid = {"name": "regular", "configuration": {"chunk_shape": shards or chunks}}
    return metadata | {"chunk_grid": grid, "codecs": codecs}


def copy(source: Any, target: Any, block: Shape) -> None:
    for box in boxes(source.shape, block):
        target[box].write(source[box].read().result(), can_reference_source_data_indefinitely=True).result()


def requests() -> int:
    names = {f"/tensorstore/kvstore/{kind}/{verb}" for kind in ("file", "s3") for verb in ("read", "write")}
    metrics = ts.experimental_collect_matching_metrics("/tensorstore/kvstore/")
    return sum(int(metric["values"][0]["value"]) for metric in metrics if metric["name"] in names)


def main(task: Task) -> None:
    workload, stopwatch = task.workload, Stopwatch()
    context = ts.Context({"file_io_sync": False, "data_copy_concurrency": {"limit": task.cores}})
    metadata, stores = read_metadata(task.source), [on_disk(task.source), on_disk(task.target)]
    if "bucket" in task.variant:
        stores = [in_bucket(Path(name, workload.array)) for name in ("source", "target")]
    wanted = rechunked(metadata, workload.target_chunks, workload.target_shards, compressed=True)
    source, target = open_array(stores[0], metadata, context), open_array(stores[1], wanted, context, new=True)
    if "memory" in task.variant:
        copy(source, target, workload.shape)
    elif workload.middle_chunks:
        plain = rechunked(metadata, workload.middle_chunks, compressed=False)
        middle = open_array(on_disk(task.scratch), plain, context, new=True)
        copy(source, middle, workload.read_block)
        copy(middle, target, workload.write_block)
    else:
        copy(source, target, workload.write_block)
    stopwatch.report(requests())


if __name__ == "__main__":
    main(Task.from_arguments())
