"""A mapping from keys to bytes, which is what the stores of zarr-python 2 are."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from . import keys
from .backend import Backend

T = TypeVar("T")

THREADS = 16


class MappingBackend(Backend):
    knows_sizes = False

    def __init__(self, mapping: Any) -> None:
        super().__init__()
        self.mapping = mapping
        self.can_list = "http" not in getattr(getattr(mapping, "fs", None), "protocol", ())
        self.readers = ThreadPoolExecutor(THREADS, "rechunk-read")
        self.writers = ThreadPoolExecutor(THREADS, "rechunk-write")

    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        def read() -> bytes | None:
            found = self.mapping.get(key)
            return None if found is None else bytes(found)[start:stop]

        return await call(self.readers, read)

    async def size(self, key: str) -> int | None:
        data = await self.get(key)
        return None if data is None else len(data)

    async def walk(self, folder: str) -> AsyncIterator[str]:
        for key in await call(self.readers, lambda: list(self.mapping)):
            if keys.is_within(key, folder) and key != folder:
                yield key

    async def store(self, key: str, data: bytes) -> None:
        await call(self.writers, lambda: self.mapping.__setitem__(key, data))

    async def remove(self, key: str) -> None:
        await call(self.writers, lambda: self.mapping.pop(key, None))

    async def close(self) -> None:
        self.readers.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self.writers.shutdown, cancel_futures=True)


async def call(threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, work)
