"""The documents and the arrays of a computed source."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import zarr

from .._errors import Refused
from .._stores import keys
from .array import IS_ZARR_3, ComputedArray, is_dask, regular_chunks, slabs, to_bytes


@dataclass(eq=False)
class Computed:
    documents: dict[str, bytes] = field(default_factory=dict)
    arrays: dict[str, ComputedArray] = field(default_factory=dict)

    def add(self, path: str, array: ComputedArray) -> None:
        self.arrays[path] = array
        self.documents[keys.join(path, array.document_name)] = array.document()


def documents_in(store: dict[str, Any]) -> dict[str, bytes]:
    return {key: to_bytes(stored) for key, stored in store.items() if keys.name(key) in keys.DOCUMENTS}


def format_keyword(zarr_format: int | None) -> dict[str, Any]:
    return {"zarr_format": zarr_format} if IS_ZARR_3 else {}


def of_array(data: Any, zarr_format: int | None) -> Computed:
    """A Dask array or a NumPy array, as zarr would store it by default."""
    if data.dtype.kind == "O" or hasattr(getattr(data, "_meta", data), "mask"):
        raise Refused(
            "Zarr has no arrays of Python objects, and no masks: convert the source with `astype(str)` or "
            "`filled(value)`"
        )
    chunks = regular_chunks(data, "the Dask array") if is_dask(data) else slabs(data.shape, data.dtype.itemsize)
    store: dict[str, Any] = {}
    template = zarr.create(data.shape, chunks=chunks, dtype=data.dtype, store=store, **format_keyword(zarr_format))
    source = Computed(documents_in(store))
    document = source.documents.get("zarr.json") or source.documents[".zarray"]
    values, origin = (data, data.name) if is_dask(data) else (data.__getitem__, "")
    source.add("", ComputedArray(template, document, data.shape, chunks, values, origin))
    return source
