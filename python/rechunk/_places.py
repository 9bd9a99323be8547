"""From whatever a caller gives as a source or a target to a place that the library can use."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Union

from . import _values
from ._computed.inputs import stored_nodes
from ._errors import Error, Refused, quoted
from ._stores.held import Held, is_store
from ._stores.native import Native, class_name, in_file_system, native

Place = Union[Native, Held]

STORED = "a path, a URL, a zarr array or group, or a store"
LAZY = {"xarray": ("Dataset", "DataArray", "DataTree"), "dask.array": ("Array",), "numpy": ("ndarray",)}


@dataclass(frozen=True)
class Given:
    """A place, with the Python objects that named it."""

    place: Place
    # The store and the folder in it, even if the library reaches them by itself.
    held: Held | None = None
    # The zarr array or group.
    node: Any = None
    # That node's format, or that of the group that it is to be a member of.
    zarr_format: int | None = None

    def open(self, mode: Literal["r", "r+"]) -> Any:
        """As a zarr array or group."""
        import zarr

        place = self.held or self.place
        if isinstance(place, Native):
            return zarr.open(place.text, mode=mode)
        return zarr.open(place.store, path=place.folder, mode=mode)


def is_instance(value: object, module: str, names: tuple[str, ...]) -> bool:
    """Without importing `module`, for whoever has one of its objects has done so."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def is_lazy(value: object) -> bool:
    return any(is_instance(value, module, names) for module, names in LAZY.items())


def is_node(value: object) -> bool:
    return is_instance(value, "zarr", ("Array", "Group"))


def is_one_source(value: object) -> bool:
    return not isinstance(value, (list, tuple, Iterator))


def stored(name: str, value: Any, is_written: bool) -> Given:
    if isinstance(value, Given):
        return value
    held = held_by(value)
    if held is None:
        return Given(named(name, value))
    is_read_only = getattr(value, "read_only", False) or getattr(held.store, "read_only", False)
    if is_written and is_read_only:
        raise Refused(f"`{name}` was opened read-only: open it for writing")
    reached = native(held.store, is_written)
    place = dataclasses.replace(reached, folder=held.folder) if reached else held
    if not is_node(value):
        return Given(place, held)
    return Given(place, held, value, value.metadata.zarr_format if hasattr(value, "metadata") else 2)


def held_by(value: Any) -> Held | None:
    kind = class_name(value)
    if is_node(value) or kind == "zarr.StorePath":
        # With consolidated metadata, the `store` of zarr 2 has nothing else.
        store = value.store if hasattr(value, "store_path") or kind == "zarr.StorePath" else value.chunk_store
        return Held(store, value.path.strip("/"))
    if kind in ("icechunk.Session", "icechunk.ForkSession"):
        return Held(value.store)
    if type(value) is dict and "zarr.abc.store" in sys.modules:
        return Held(sys.modules["zarr.storage"].MemoryStore(value))
    return Held(value) if is_store(value) else None


def named(name: str, value: Any) -> Native:
    if class_name(value).startswith("upath.") and value.protocol:
        found = in_file_system(value.fs, value.path)
        if found is None:
            raise Refused(f"only Python can reach `{name}`: give `zarr.storage.FsspecStore.from_upath(…)`")
        return found
    if not isinstance(value, (str, bytes, os.PathLike)):
        lazy = ", an xarray dataset or a Dask array, or a list of those" if name == "source" else ""
        raise _values.wrong(name, value, STORED + lazy)
    if isinstance(value, str) and "://" in value:
        return Native(_values.text(name, value))
    return Native(_values.path(name, value), is_path=True)


def computed(value: Any, zarr_format: int | None) -> Held:
    try:
        import zarr  # noqa: F401
    except ImportError as error:
        raise Refused(f"a {type(value).__name__} is described by the package zarr: install it") from error
    try:
        if is_instance(value, "xarray", LAZY["xarray"]):
            from ._computed.datasets import of_xarray

            return Held(of_xarray(value, zarr_format))
        from ._computed.source import of_array

        return Held(of_array(value, zarr_format))
    except Error:
        raise
    except Exception as error:
        raise Refused(
            f"the source has to be changed, for `to_zarr` could not store it either: {quoted(error)}"
        ) from error


def inputs(lazy_sources: list[Any]) -> list[Place]:
    """What they read. Python's own client is surer to reach a bucket, and is asked for one key only."""
    found = []
    for given in (stored("source", node, False) for node in stored_nodes(lazy_sources)):
        is_on_disk = isinstance(given.place, Native) and given.place.is_path
        found.append(given.place if is_on_disk else given.held or given.place)
    return found
