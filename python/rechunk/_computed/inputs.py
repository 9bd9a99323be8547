"""The stored Zarr arrays and groups that a lazy source reads."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterator
from typing import Any

from .._stores.native import class_name

# These lead to much that the source does not read. A dataset keeps its store, to close it, even once it is loaded.
DEAD_ENDS = ("distributed.", "logging.", "asyncio.", "_asyncio.", "threading.", "xarray.ZarrStore")
# No data is among the global variables of these packages.
LIBRARIES = ("dask", "xarray", "zarr", "numpy", "pandas", "scipy", "toolz", "fsspec")


def stored_nodes(source: object) -> Iterator[Any]:
    """Nothing records them: they lie somewhere in a graph of tasks, or in the wrappers of a lazy variable."""
    pending, seen = [source], {}
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (str, bytes, int, float, type, types.ModuleType, types.FrameType)):
            continue
        seen[id(item)] = item
        if class_name(item) in ("zarr.Array", "zarr.Group"):
            yield item
        elif isinstance(item, types.FunctionType):
            pending += [item.__closure__, item.__defaults__, item.__kwdefaults__]
            if (item.__module__ or "").partition(".")[0] not in LIBRARIES:
                pending += map(item.__globals__.get, names_in(item.__code__))
        elif not class_name(item).startswith(DEAD_ENDS):
            pending += gc.get_referents(item)


def names_in(code: types.CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*code.co_names, *(name for nested in inner for name in names_in(nested))]
