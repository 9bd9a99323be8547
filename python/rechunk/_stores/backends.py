"""The backend for each kind of store."""

from __future__ import annotations

from typing import Any

from .backend import Backend
from .held import icechunk_in, is_zarr3_store
from .mapping import MappingBackend


def backend_for(store: Any) -> Backend:
    if not is_zarr3_store(store):
        return MappingBackend(store)
    # These two import zarr.
    from .icechunk import IcechunkBackend
    from .zarr3 import ZarrBackend

    return IcechunkBackend(store) if icechunk_in(store) else ZarrBackend(store)
