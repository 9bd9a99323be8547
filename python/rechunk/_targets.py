"""A target that is given as an object: what it says of the result, and what becomes of it."""

from __future__ import annotations

import logging
from typing import Any

from . import _codecs
from ._errors import Refused
from ._places import Given, is_instance
from ._results import Plan
from ._stores.held import icechunk_in
from ._stores.native import Native

log = logging.getLogger("rechunk")


def is_array(target: Given) -> bool:
    return is_instance(target.node, "zarr", ("Array",))


def defaults(target: Given, options: dict[str, Any]) -> dict[str, Any]:
    """The options that follow from the target, unless the caller gives others."""
    is_v3_only = target.held is not None and icechunk_in(target.held.store)
    if is_v3_only and options.get("zarr_format", 3) != 3:
        raise Refused("Icechunk holds only Zarr v3: leave out `zarr_format`")
    if "append" in options:
        return {}
    node = target.node
    found: dict[str, Any] = {"zarr_format": 3 if is_v3_only else target.zarr_format}
    if is_array(target) and not options.keys() & {"chunks", "chunks_file", "chunk_size", "shards"}:
        found.update(chunks=node.chunks, shards=getattr(node, "shards", None))
    if is_array(target):
        first, *more = (node.compressors if hasattr(node, "compressors") else [node.compressor]) or [None]
        found["compressor"] = None if more else _codecs.compressor_name(_codecs.describe(first))
        if found["compressor"] is None and "compressor" not in options:
            log.warning("the target array has codecs that rechunk does not write, and gets the source's")
    return {name: value for name, value in found.items() if value is not None}


def default_state(target: Given) -> Native | None:
    """Beside the store, for a target inside one: zarr would warn of a folder in a group that is no member."""
    place = target.place
    if not isinstance(place, Native) or not place.folder:
        return None
    root = place.root.rstrip("/")
    has_parent = "/" in root.rpartition("://")[2]
    return (
        Native(f"{root}.{place.folder.replace('/', '.')}.rechunk", "", place.reach, place.is_path)
        if has_parent
        else None
    )


def is_blank(target: Given, options: dict[str, Any]) -> bool:
    """Whether it is an empty group, or was given as an empty array, and the job is to take its place."""
    if target.held is None or options.get("overwrite") or options.keys() & {"append", "task_id", "stage"}:
        return False
    from ._stores import blank

    return blank.is_blank(target.held, is_array(target))


def check_suits(target: Given, plan: Plan) -> None:
    """A blank array is replaced, which must not change what its caller made it for."""
    import numpy as np

    node, arrays = target.node, plan.arrays
    if len(arrays) != 1 or arrays[0].path:
        raise Refused("the target is an array, and the source a group: give a group or a store as the target")
    try:
        is_same_type = np.dtype(arrays[0].dtype).newbyteorder("=") == node.dtype.newbyteorder("=")
    except TypeError:
        # Zarr has its own names for text and records.
        is_same_type = node.dtype.kind not in "biufc"
    if tuple(arrays[0].shape) != tuple(node.shape) or not is_same_type:
        raise Refused(
            f"the target is {node.dtype} of shape {tuple(node.shape)}, and the job writes {arrays[0].dtype} of shape "
            f"{tuple(arrays[0].shape)}: create it like that, or give `overwrite=True`"
        )


def refresh(target: Given) -> None:
    """The caller's objects have cached what the target was, and would read it by the old shape and chunks."""
    file_system = getattr(target.held and target.held.store, "fs", None)
    if file_system is not None:
        file_system.invalidate_cache()
    if target.node is not None:
        fresh = target.open("r+")
        if type(fresh) is type(target.node):
            vars(target.node).update(vars(fresh))
