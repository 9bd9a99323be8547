"""For a store that cannot take a job's temporary objects, because it holds only Zarr's keys or never deletes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote, unquote

from . import keys
from .backend import Backend, Children


class TemporariesAside(Backend):
    """Keeps them as files in `folder`, for those of an update may be as large as the target."""

    def __init__(self, inner: Backend, folder: Path) -> None:
        super().__init__()
        self.inner = inner
        self.folder = folder
        self.can_list, self.knows_sizes, self.has_versions = inner.can_list, inner.knows_sizes, inner.has_versions
        inner.written = self.written

    def file(self, key: str) -> Path:
        return self.folder / quote(key, safe="")

    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        if not keys.is_temporary(key):
            return await self.inner.get(key, start, stop)
        return (await asyncio.to_thread(self.file(key).read_bytes))[start:stop] if self.file(key).exists() else None

    async def size(self, key: str) -> int | None:
        if not keys.is_temporary(key):
            return await self.inner.size(key)
        return self.file(key).stat().st_size if self.file(key).exists() else None

    async def walk(self, folder: str) -> AsyncIterator[str]:
        async for key in self.inner.walk(folder):
            yield key
        for key in [unquote(file.name) for file in self.folder.glob("*")]:
            if keys.is_within(key, folder):
                yield key

    async def children(self, folder: str) -> Children | None:
        return await self.inner.children(folder)

    async def store(self, key: str, data: bytes) -> None:
        if not keys.is_temporary(key):
            return await self.inner.store(key, data)
        self.folder.mkdir(exist_ok=True)
        # Not in a thread, so that it cannot be cut off.
        self.file(key).write_bytes(data)

    async def remove(self, key: str) -> None:
        if not keys.is_temporary(key):
            return await self.inner.remove(key)
        self.file(key).unlink(missing_ok=True)

    def version(self, key: str) -> str:
        return self.inner.version(key)

    async def close(self) -> None:
        await self.inner.close()
