"""A folder in a store that only Python can reach."""

from __future__ import annotations

import sys
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any

from .native import class_name


@dataclass(frozen=True, eq=False)
class Held:
    store: Any
    folder: str = ""


def is_zarr3_store(value: object) -> bool:
    stores = sys.modules.get("zarr.abc.store")
    return stores is not None and isinstance(value, stores.Store)


def is_store(value: object) -> bool:
    # An open HDF5 file is a mapping too.
    return is_zarr3_store(value) or isinstance(value, MutableMapping) and class_name(value).split(".")[0] != "h5py"


def is_icechunk(store: object) -> bool:
    return class_name(store) == "icechunk.IcechunkStore"


def icechunk_in(store: Any) -> Any:
    """The store of Icechunk that `store` is, or wraps. Otherwise None."""
    while is_zarr3_store(store) and not is_icechunk(store):
        store = getattr(store, "_store", None)
    return store if is_icechunk(store) else None


def identity(store: Any) -> Any:
    """What a store shares with its read-only copy. Two stores in memory are *equal* whenever their contents are."""
    return getattr(store, "_store_dict", getattr(store, "_mutable_mapping", store))


def is_same_store(one: Any, other: Any) -> bool:
    # A session makes a new store each time that it is asked for one.
    return bool(one == other) if is_icechunk(one) else identity(one) is identity(other)
