"""One array of a computed source."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import zarr

from .._codecs import compressor_name
from .._errors import Refused

Region = tuple[slice, ...]

IS_ZARR_3 = not zarr.__version__.startswith("2.")
# Data that has no chunks of its own is read in slabs of at most this size.
SLAB_BYTES = 4 << 20
FIXED_SIZE_KINDS = "biufcMmSU"


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "numblocks")


def regular_chunks(data: Any, name: str) -> tuple[int, ...]:
    """A Dask array's."""
    if any(math.isnan(length) for length in data.shape):
        raise Refused(f"the chunks of {name} have unknown lengths: call `compute_chunk_sizes()` on it first")
    return tuple(max(*lengths, 1) for lengths in data.chunks)


def slabs(shape: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    """Chunks that are contiguous in C order."""
    chunks, room = [], SLAB_BYTES // max(item_bytes, 1)
    for length in reversed(shape):
        chunks.append(max(min(length, room), 1))
        room //= max(length, 1)
    return tuple(reversed(chunks))


def to_bytes(stored: Any) -> bytes:
    """What zarr has put into a dict."""
    return bytes(stored.to_bytes() if hasattr(stored, "to_bytes") else stored)


class ComputedArray:
    """`template` is an array that zarr has made, whose `document` is right but for the shape and the chunks.

    `data` is a Dask array, or a function that gives the values in a region.
    """

    def __init__(
        self, template: Any, document: bytes, shape: Sequence[int], chunks: Sequence[int], data: Any, origin: str
    ) -> None:
        self.shape, self.chunks = tuple(map(int, shape)), tuple(map(int, chunks))
        self.grid = tuple(-(-length // chunk) for length, chunk in zip(self.shape, self.chunks))
        self.data = data
        self.dtype = np.dtype(template.dtype)
        self.fill = template.fill_value
        self.fields = json.loads(document)
        self.is_v3 = self.fields["zarr_format"] == 3
        if self.is_v3:
            self.fields["chunk_grid"] = {"name": "regular", "configuration": {"chunk_shape": self.chunks}}
            self.fields["chunk_key_encoding"] = {"name": "default", "configuration": {"separator": "/"}}
        else:
            self.fields.update(chunks=self.chunks, dimension_separator=".")
        self.fields["shape"] = self.shape
        # To compress a chunk here would only have the library undo it. It is told what the target is to have instead.
        self.compressor = self.take_compressor() if self.dtype.kind in FIXED_SIZE_KINDS else None
        self.version = f"{origin}-{zlib.crc32(self.document()):08x}"

    def take_compressor(self) -> str | None:
        """Leaves the chunks bare, if their only codec is a compressor that has a name."""
        if not self.is_v3:
            is_plain = not self.fields["filters"] and self.fields["order"] == "C"
            name = compressor_name(self.fields["compressor"]) if is_plain else None
            self.fields.update({"compressor": None} if name else {})
            return name
        first, *rest = self.fields["codecs"]
        name = compressor_name(rest[0] if rest else None) if first["name"] == "bytes" and len(rest) < 2 else None
        if name:
            self.fields["codecs"] = [first]
            self.dtype = self.dtype.newbyteorder(">" if first.get("configuration", {}).get("endian") == "big" else "<")
        return name

    @property
    def document_name(self) -> str:
        return "zarr.json" if self.is_v3 else ".zarray"

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * int(self.dtype.itemsize)

    def document(self, **changed: object) -> bytes:
        return json.dumps({**self.fields, **changed}, indent=2).encode()

    def key(self, index: Sequence[int]) -> str:
        return "/".join(["c", *map(str, index)]) if self.is_v3 else ".".join(map(str, index)) or "0"

    def index(self, key: str) -> tuple[int, ...] | None:
        numbers = key.split("/")[1:] if self.is_v3 else key.split(".") if self.shape else []
        index = tuple(int(number) for number in numbers if number.isascii() and number.isdigit())
        is_inside = len(index) == len(self.grid) and all(at < count for at, count in zip(index, self.grid))
        return index if is_inside and self.key(index) == key else None

    def keys(self) -> Iterator[str]:
        return map(self.key, np.ndindex(*self.grid))

    def region(self, index: Sequence[int]) -> Region:
        axes = zip(index, self.chunks, self.shape)
        return tuple(slice(at * chunk, min((at + 1) * chunk, length)) for at, chunk, length in axes)

    def chunk(self, index: tuple[int, ...], block: Callable[[tuple[int, ...]], Any]) -> bytes:
        """As it is stored. `block` computes one of a Dask array."""
        region = self.region(index)
        values = np.asarray(block(index) if is_dask(self.data) else self.data(region))
        inside = tuple(slice(0, axis.stop - axis.start) for axis in region)
        if values.shape != tuple(axis.stop for axis in inside):
            raise ValueError(f"the block at {index} has the shape {values.shape}, which its array's chunks do not")
        if self.compressor is None:
            return self.encoded(values, inside)
        if values.shape != self.chunks:
            padded = (
                np.zeros(self.chunks, self.dtype) if self.fill is None else np.full(self.chunks, self.fill, self.dtype)
            )
            padded[inside], values = values, padded
        return values.astype(self.dtype, copy=False).tobytes()

    def encoded(self, values: Any, inside: Region) -> bytes:
        """By zarr's own codecs, as the only chunk of an array."""
        document = self.document(shape=self.chunks)
        if IS_ZARR_3:
            store = {self.document_name: zarr.core.buffer.cpu.Buffer.from_bytes(document)}
            array = zarr.open_array(store, mode="r+", zarr_format=self.fields["zarr_format"])
            array = with_empty_chunks(array)
        else:
            store = {self.document_name: document}  # type: ignore[dict-item]
            array = zarr.open_array(store, mode="r+", write_empty_chunks=True)
        array[inside or ...] = values
        return to_bytes(store[self.key([0] * len(self.shape))])


def with_empty_chunks(array: Any) -> Any:
    """An array of zarr 3 that stores a chunk even if it is all fill."""
    return zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, {"write_empty_chunks": True}))
