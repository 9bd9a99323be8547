"""The module into a folder; the module and xarray into Icechunk; and from there into a folder, to be checked."""

import json
import re
import time
from pathlib import Path
from typing import Any

from ..workloads import read_metadata
from . import Stopwatch, Task


def memory(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def with_module(task: Task, source: Any, target: Any) -> int:
    """Returns the count of requests."""
    import rechunk

    workload = task.workload
    options: rechunk.Options = {"chunks": workload.target_chunks, "shards": workload.target_shards or None}
    options |= {"max_mem": workload.max_mem, "threads": task.cores, "scratch": task.scratch}
    report = rechunk.Job(source, target, **options).run()
    return report.read_requests + report.write_requests + report.scratch_requests


def into_folder(task: Task) -> None:
    resident, started = memory("VmRSS"), time.perf_counter()
    requests = with_module(task, task.source, task.target)
    seconds, added = time.perf_counter() - started, memory("VmHWM") - resident
    print(json.dumps({"seconds": seconds, "peak_memory_bytes": added, "requests": requests}))


def storage(task: Task) -> Any:
    import icechunk

    return icechunk.local_filesystem_storage(str(task.target.with_name("repository")))


def lazy_dataset(task: Task) -> Any:
    """With the source's compressor, in the form of Zarr v3."""
    import xarray as xr
    from zarr.codecs import BloscCodec

    dataset = xr.open_zarr(task.source, mask_and_scale=False).drop_encoding()
    variable = dataset[task.workload.array]
    variable.attrs.pop("_FillValue", None)
    if blosc := read_metadata(task.source / task.workload.array).get("compressor"):
        settings = {"cname": blosc["cname"], "clevel": blosc["clevel"], "shuffle": "shuffle"}
        variable.encoding["compressors"] = [BloscCodec(**settings)]
    return dataset


def with_xarray(task: Task, session: Any) -> None:
    workload, dataset = task.workload, lazy_dataset(task)
    dataset = dataset.chunk(dict(zip(workload.dims, workload.target_shards or workload.target_chunks, strict=True)))
    dataset[workload.array].encoding.update(chunks=workload.target_chunks, shards=workload.target_shards or None)
    dataset.to_zarr(session.store, consolidated=False)


def into_icechunk(task: Task, variant: str) -> None:
    import icechunk
    import xarray  # noqa: F401

    session = icechunk.Repository.create(storage(task)).writable_session("main")
    stopwatch, requests = Stopwatch(), 0
    if variant == "icechunk-xarray":
        with_xarray(task, session)
    else:
        requests = with_module(task, lazy_dataset(task) if variant == "icechunk-lazy" else task.source, session)
    session.commit("benchmark")
    stopwatch.report(requests)


def export(task: Task) -> None:
    import asyncio

    import icechunk
    from zarr.core.buffer import default_buffer_prototype

    async def copy(store: Any) -> None:
        async for key in store.list():
            (task.target / key).parent.mkdir(parents=True, exist_ok=True)
            (task.target / key).write_bytes((await store.get(key, default_buffer_prototype())).to_bytes())

    asyncio.run(copy(icechunk.Repository.open(storage(task)).readonly_session("main").store))


if __name__ == "__main__":
    match (given := Task.from_arguments()).variant:
        case ["folder"]:
            into_folder(given)
        case ["export"]:
            export(given)
        case [name]:
            into_icechunk(given, name)
