"""A store of zarr-python 3."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from . import keys
from .backend import Backend, Children, each


class ZarrBackend(Backend):
    def __init__(self, store: Any) -> None:
        super().__init__()
        self.zarr = store
        # A web server's pages are no listing.
        is_web = "http" in getattr(getattr(store, "fs", None), "protocol", ())
        self.can_list = store.supports_listing and not is_web
        self.knows_sizes = knows_sizes(store)

    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        await self.zarr._ensure_open()
        found = await self.zarr.get(key, cpu.buffer_prototype, byte_request(start, stop))
        if found is None:
            return None
        data = bytes(found.to_bytes())
        most = None if start is None else -start if start < 0 else None if stop is None else stop - start
        # Some stores, and some servers, give all of an object whatever is asked.
        return data[start:stop] if most is not None and len(data) > most else data

    async def size(self, key: str) -> int | None:
        await self.zarr._ensure_open()
        try:
            if self.knows_sizes and not await self.is_object(key):
                return None
            return int(await self.zarr.getsize(key))
        except FileNotFoundError:
            return None

    async def is_object(self, key: str) -> bool:
        """In some stores a folder exists too, and has a size."""
        return bool(await self.zarr.exists(key)) and await self.get(key, 0, 1) is not None

    async def listed_head(self, key: str) -> tuple[int, str] | None:
        if not self.knows_sizes:
            return await super().listed_head(key)
        try:
            return self.stamp(key, await self.zarr.getsize(key))
        except FileNotFoundError:
            return None

    async def walk(self, folder: str) -> AsyncIterator[str]:
        await self.zarr._ensure_open()
        async for key in self.zarr.list_prefix(f"{folder}/" if folder else ""):
            if keys.is_within(key, folder) and key != folder and not key.endswith("/"):
                yield key

    async def children(self, folder: str) -> Children | None:
        if not self.can_list:
            return None
        await self.zarr._ensure_open()
        names = {name.strip("/") async for name in self.zarr.list_dir(folder)}
        found = sorted(keys.join(folder, name) for name in names if name and "/" not in name)
        kinds = dict(zip(found, await each(self.is_object, found)))
        return [key for key in found if not kinds[key]], [key for key in found if kinds[key]]

    async def store(self, key: str, data: bytes) -> None:
        await self.zarr._ensure_open()
        if keys.name(key) == "zarr.json" and not getattr(self.zarr, "supports_consolidated_metadata", True):
            data = unconsolidated(data)
        await self.zarr.set(key, cpu.Buffer.from_bytes(data))

    async def remove(self, key: str) -> None:
        await self.zarr.delete(key)


def knows_sizes(store: Any) -> bool:
    """The `getsize` that a store inherits reads the whole object, and a wrapper's may come down to that."""
    if type(store) is MemoryStore:
        return True
    inner = getattr(store, "_store", None)
    return type(store).getsize is not Store.getsize and (not isinstance(inner, Store) or knows_sizes(inner))


def byte_request(start: int | None, stop: int | None) -> ByteRequest | None:
    if start is None:
        return None
    if start < 0:
        return SuffixByteRequest(-start)
    return OffsetByteRequest(start) if stop is None else RangeByteRequest(start, stop)


def unconsolidated(document: bytes) -> bytes:
    fields = json.loads(document)
    return json.dumps(fields, indent=2).encode() if fields.pop("consolidated_metadata", None) else document
