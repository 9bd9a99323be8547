"""The stored Zarr arrays that a lazy source reads."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterator
from typing import Any

from .._stores.native import class_name

# These lead to much that the source does not read. A dataset keeps its store, to close it, even once it is loaded.
DEAD_ENDS = ("distributed.", "logging.", "asyncio.", "_asyncio.", "threading.", "xarray.ZarrStore")


def stored_arrays(source: object) -> Iterator[Any]:
    """Nothing records them: they lie somewhere in a graph of tasks, or in the wrappers of a lazy variable."""
    pending, seen = [source], set()
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (str, bytes, int, float, type, types.ModuleType, types.FrameType)):
            continue
        seen.add(id(item))
        if class_name(item) == "zarr.Array":
            yield item
        elif isinstance(item, types.FunctionType):
            # Its globals would lead to everything that the program has.
            pending += [item.__closure__, item.__defaults__]
        elif not class_name(item).startswith(DEAD_ENDS):
            pending += gc.get_referents(item)
