"""What people do today with a folder of NetCDF files: `from_netcdf.py TOOL FOLDER TARGET`.

TensorStore is spared syncing, which rechunk does, and copying the blocks that it is given to write.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SIDE = 20
# A quarter of the budget, as in the other workloads.
STEPS_AT_ONCE = 60
BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle"}


def open_files(files: list[Path]) -> tuple[list[int], Iterator[Any]]:
    """The joined shape, and each map in turn from netCDF4."""
    import netCDF4

    variables = [netCDF4.Dataset(file)["t"] for file in files]
    for variable in variables:
        variable.set_auto_maskandscale(False)
        variable.set_var_chunk_cache(size=0)
    maps = (variable[step] for variable in variables for step in range(len(variable)))
    return [sum(map(len, variables)), *variables[0].shape[1:]], maps


def create(path: str, shape: list[int], chunks: list[int], *, compressed: bool) -> Any:
    import tensorstore as ts

    codecs = [{"name": "bytes"}, {"name": "blosc", "configuration": BLOSC}][: 1 + compressed]
    metadata = {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}}, "codecs": codecs}
    spec = {"driver": "zarr3", "kvstore": f"file://{path}", "metadata": metadata}
    context = ts.Context({"file_io_sync": False})
    return ts.open(spec, create=True, dtype=ts.float32, shape=shape, context=context).result()


def put(place: Any, values: Any) -> Any:
    return place.write(values, can_reference_source_data_indefinitely=True)


def stack(maps: Iterator[Any], count: int, shape: list[int]) -> Any:
    import numpy as np

    values = np.empty([count, *shape[1:]], np.float32)
    for step in range(count):
        values[step] = next(maps)
    return values


def tuned(files: list[Path], target: str) -> None:
    """Through an uncompressed intermediate, in blocks that suit the budget."""
    shape, maps = open_files(files)
    array = create(f"{target}/t", shape, [shape[0], SIDE, SIDE], compressed=True)
    with tempfile.TemporaryDirectory(dir=Path(target).parent) as scratch:
        middle = create(scratch, shape, [STEPS_AT_ONCE, SIDE, shape[2]], compressed=False)
        for start in range(0, shape[0], STEPS_AT_ONCE):
            count = min(STEPS_AT_ONCE, shape[0] - start)
            put(middle[start : start + count], stack(maps, count, shape)).result()
        for row in range(0, shape[1], SIDE):
            rows = slice(row, min(row + SIDE, shape[1]))
            put(array[:, rows], middle[:, rows].read().result()).result()


def in_memory(files: list[Path], target: str) -> None:
    shape, maps = open_files(files)
    array = create(f"{target}/t", shape, [shape[0], SIDE, SIDE], compressed=True)
    put(array, stack(maps, shape[0], shape)).result()


def with_xarray(files: list[Path], target: str) -> None:
    import xarray as xr
    from zarr.codecs import BloscCodec

    dataset = xr.open_mfdataset(files, chunks={"time": -1}).drop_encoding().chunk(time=-1, lat=SIDE, lon=SIDE)
    codec = BloscCodec.from_dict({"name": "blosc", "configuration": dict(BLOSC)})
    dataset.to_zarr(target, encoding={"t": {"compressors": [codec]}})


if __name__ == "__main__":
    tool, folder, path = sys.argv[1:]
    tools = {"tensorstore-tuned": tuned, "tensorstore-memory": in_memory, "xarray": with_xarray}
    tools[tool](sorted(Path(folder).iterdir()), path)
