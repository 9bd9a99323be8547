"""rechunker, on dask's threads, each with an equal share of the budget, and with an uncompressed intermediate."""

import importlib
import itertools
import sys
from typing import Any

from ..workloads import read_metadata
from . import Stopwatch, Task

# Imported by name, because the zarr 3 that type checks see has another interface.
dask, rechunker, zarr = map(importlib.import_module, ("dask", "rechunker", "zarr"))


def count_requests() -> "itertools.count[int]":
    """Counts each chunk that any directory store reads or writes from now on."""
    counter = itertools.count()

    def counted(method: Any) -> Any:
        def call(store: Any, key: str, *value: Any) -> Any:
            if key.rpartition("/")[2][:1].isdigit():
                next(counter)
            return method(store, key, *value)

        return call

    for name in ("__getitem__", "__setitem__"):
        setattr(zarr.DirectoryStore, name, counted(getattr(zarr.DirectoryStore, name)))
    return counter


def main(task: Task) -> None:
    if read_metadata(task.source)["zarr_format"] != 2:
        sys.exit("rechunker reads only Zarr v2")
    requests, stopwatch = count_requests(), Stopwatch()
    source = zarr.open_array(str(task.source), mode="r")
    plan = rechunker.rechunk(
        source,
        task.workload.target_chunks,
        task.workload.max_mem // task.cores,
        str(task.target),
        target_options={"compressor": source.compressor},
        temp_store=str(task.scratch / "middle"),
        temp_options={"compressor": None},
    )
    with dask.config.set(scheduler="threads", num_workers=task.cores):
        plan.execute()
    stopwatch.report(next(requests))


if __name__ == "__main__":
    main(Task.from_arguments())
