"""Answers the library's requests to a computed source."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from .._stores import keys
from .._stores.backend import UNKNOWN_SIZE, Backend, Children, children_among
from .array import ComputedArray
from .source import Computed
from .threads import DaemonThreads

if TYPE_CHECKING:
    from .blocks import Blocks, SharedResults

# A job reads its arrays one after another, but small ones overlap.
GRAPHS_KEPT = 8


class ComputedBackend(Backend):
    """The chunks that are computed at once come to `room` bytes at most, unless one alone is larger. So do the results
    that are kept for other chunks."""

    def __init__(self, source: Computed, threads: int, room: int) -> None:
        super().__init__()
        self.source = source
        self.room = room
        largest = max([array.chunk_bytes for array in source.arrays.values()], default=0)
        self.threads = DaemonThreads(max(min(threads, room // max(largest, 1)), 1))
        self.stopped = threading.Event()
        self.lock = threading.Lock()
        self.shared: SharedResults | None = None
        # The most recently used last.
        self.blocks: dict[ComputedArray, Blocks] = {}

    def find(self, key: str) -> tuple[ComputedArray, tuple[int, ...]] | None:
        path = key
        while path:
            path = keys.parent(path)
            if path in self.source.arrays:
                array = self.source.arrays[path]
                index = array.index(key[len(path) :].lstrip("/"))
                return None if index is None else (array, index)
        return None

    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        found, data = self.find(key), self.source.documents.get(key)
        if found:
            array, index = found
            block = functools.partial(self.block, array)
            data = await asyncio.wrap_future(self.threads.submit(functools.partial(array.chunk, index, block)))
        return data and data[start:stop]

    def block(self, array: ComputedArray, index: tuple[int, ...]) -> Any:
        from .blocks import Blocks, SharedResults

        with self.lock:
            self.shared = self.shared or SharedResults(self.room)
            if array in self.blocks:
                blocks = self.blocks.pop(array)
            else:
                blocks = Blocks(array.data.rechunk(array.chunks, method="tasks"), self.shared, self.stopped)
            self.blocks[array] = blocks
            if len(self.blocks) > GRAPHS_KEPT:
                del self.blocks[next(iter(self.blocks))]
        return blocks.compute(index)

    async def size(self, key: str) -> int | None:
        found = self.find(key)
        if found:
            return found[0].chunk_bytes if found[0].compressor else UNKNOWN_SIZE
        return len(self.source.documents[key]) if key in self.source.documents else None

    def version(self, key: str) -> str:
        found = self.find(key)
        return found[0].version if found else ""

    async def walk(self, folder: str) -> AsyncIterator[str]:
        for key in self.source.documents:
            if keys.is_within(key, folder):
                yield key
        for path, array in self.source.arrays.items():
            for key in array.keys() if keys.is_within(path, folder) else ():
                yield keys.join(path, key)

    async def children(self, folder: str) -> Children | None:
        return children_among(self.source.documents, folder)

    async def close(self) -> None:
        self.stopped.set()
        self.threads.dismiss()
