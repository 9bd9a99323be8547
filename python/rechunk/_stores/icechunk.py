"""An Icechunk session, made to behave as a plain store.

Icechunk takes a chunk only inside the grid of an array that exists, and deletes a node's chunks with its document. A
job writes documents last, and deletes them to close a target. So a node without a document, or with chunks beyond its
end, is held by a *stand-in*: a document that Icechunk accepts and no reader opens. The job does not see stand-ins. A
session that is committed half way thus has no array that reads as fill where data is missing.
"""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from . import keys
from .backend import Children, children_among
from .held import icechunk_in
from .zarr3 import ZarrBackend, unconsolidated

DOCUMENT = "zarr.json"
CHUNK = re.compile(r"(?:(?P<array>.*)/)?c(?P<index>(?:/[0-9]+)*)", re.DOTALL)
# The field that makes a stand-in. It has a `format`, and as `document` the text of the one that it replaced, if any.
STAND_IN = "rechunk_unfinished"
FORMAT = 1


@dataclass
class Node:
    # The count of chunks along each axis. A group has none.
    grid: list[int] | None
    # The one that the job sees.
    document: bytes | None
    is_stand_in: bool

    @classmethod
    def parse(cls, document: bytes) -> Node:
        fields, grid = json.loads(document), None
        if fields.get("node_type") == "array":
            shape = fields["shape"]
            chunks = fields["chunk_grid"]["configuration"].get("chunk_shape", [1] * len(shape))
            grid = [-(-length // max(chunk, 1)) for length, chunk in zip(shape, chunks)]
        if STAND_IN not in fields:
            return cls(grid, document, False)
        if fields[STAND_IN]["format"] > FORMAT:
            raise ValueError("a newer rechunk left this node unfinished: upgrade rechunk")
        replaced = fields[STAND_IN]["document"]
        return cls(grid, replaced and replaced.encode(), True)

    def stand_in(self) -> bytes:
        fields: dict[str, Any] = {"zarr_format": 3, "node_type": "group" if self.grid is None else "array"}
        if self.grid is not None:
            fields["shape"] = self.grid
            fields["chunk_grid"] = {"name": "regular", "configuration": {"chunk_shape": [1] * len(self.grid)}}
        replaced = self.document and self.document.decode()
        return json.dumps(
            {**fields, STAND_IN: {"must_understand": True, "format": FORMAT, "document": replaced}}
        ).encode()

    def has_axes_of(self, grid: list[int] | None) -> bool:
        return self.grid is grid if grid is None or self.grid is None else len(self.grid) == len(grid)

    def holds(self, index: list[int]) -> bool:
        return self.has_axes_of(index) and all(at < count for at, count in zip(index, self.grid or []))


def chunk_at(key: str) -> tuple[str, list[int]] | None:
    match = CHUNK.fullmatch(key)
    return (match["array"] or "", [int(at) for at in match["index"].split("/")[1:]]) if match else None


class IcechunkBackend(ZarrBackend):
    def __init__(self, store: Any) -> None:
        super().__init__(store)
        # A wrapper would read a chunk to tell its size.
        self.icechunk, self.knows_sizes = icechunk_in(store), True
        session = self.icechunk.session
        self.has_versions = session.read_only
        self.snapshot = session.snapshot_id if session.read_only else ""
        self.nodes: dict[str, Node | None] = {}
        self.changing = asyncio.Lock()
        self.has_changed = False

    def version(self, key: str) -> str:
        return str(self.snapshot)

    async def node(self, path: str) -> Node | None:
        if path not in self.nodes:
            document = await super().get(keys.join(path, DOCUMENT))
            self.nodes.setdefault(path, Node.parse(document) if document else None)
        return self.nodes[path]

    async def may_hold(self, key: str) -> bool:
        """Icechunk raises for any other key but a document's."""
        chunk = chunk_at(key)
        node = chunk and await self.node(chunk[0])
        return bool(chunk and node and node.holds(chunk[1]))

    async def document(self, path: str) -> bytes | None:
        node = await self.node(path)
        return node.document if node else None

    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        if keys.name(key) == DOCUMENT:
            document = await self.document(keys.parent(key))
            return document and document[start:stop]
        if not await self.may_hold(key):
            return None
        # Icechunk refuses a range that passes the end, and has taken a suffix for a prefix.
        size = None if start is None else await self.size(key)
        if size is not None:
            start, stop, _ = slice(start, stop).indices(size)
        return b"" if size is not None and start == stop else await super().get(key, start, stop)

    async def size(self, key: str) -> int | None:
        if keys.name(key) == DOCUMENT:
            document = await self.document(keys.parent(key))
            return None if document is None else len(document)
        # No chunk is empty, and Icechunk gives that size to one that is absent.
        return (await self.icechunk.getsize(key) or None) if await self.may_hold(key) else None

    async def listed_head(self, key: str) -> tuple[int, str] | None:
        return await self.head(key)

    async def walk(self, folder: str) -> AsyncIterator[str]:
        if folder and await self.node(folder) is None:
            return
        async for key in self.zarr.list_prefix(folder):
            if keys.name(key) != DOCUMENT or await self.document(keys.parent(key)):
                yield key

    async def children(self, folder: str) -> Children | None:
        node = await self.node(folder)
        if node is None or node.grid is not None:
            return children_among([key async for key in self.walk(folder)], folder)
        folders = [keys.join(folder, name) async for name in self.zarr.list_dir(folder) if name != DOCUMENT]
        return folders, [keys.join(folder, DOCUMENT)] if node.document else []

    async def store(self, key: str, data: bytes) -> None:
        chunk = chunk_at(key)
        if keys.name(key) == DOCUMENT:
            async with self.changing:
                await self.place(keys.parent(key), Node.parse(unconsolidated(data)))
        elif chunk:
            if not await self.may_hold(key):
                await self.make_room(*chunk)
            await super().store(key, data)
        else:
            raise ValueError(
                "Icechunk holds only Zarr v3 documents, and chunks under keys such as c/0/0. Leave other files out "
                "with --drop; give an array with other keys as an xarray dataset or a Dask array"
            )

    async def make_room(self, path: str, index: list[int]) -> None:
        async with self.changing:
            node = await self.node(path)
            if node is None or not node.has_axes_of(index):
                node = Node([1] * len(index), None, True)
            elif node.holds(index):
                return
            grid = [count if at < count else 2 * at + 1 for at, count in zip(index, node.grid or [])]
            await self.place(path, Node(grid, node.document, True))

    async def place(self, path: str, node: Node) -> None:
        above = await self.node(keys.parent(path))
        if path and (above is None or above.grid is not None):
            # The job has no document for a group above its target.
            bare = Node.parse(b'{"zarr_format": 3, "node_type": "group", "attributes": {}}')
            await self.place(keys.parent(path), Node(None, None, True) if self.is_written(keys.parent(path)) else bare)
        before = await self.node(path)
        if before and not before.has_axes_of(node.grid):
            if before.document:
                raise FileExistsError(f"'{path}' is in the way, as a node of another kind")
            await self.drop(path)
        await super().store(keys.join(path, DOCUMENT), node.stand_in() if node.is_stand_in else node.document or b"")
        self.nodes[path], self.has_changed = node, True

    async def drop(self, path: str) -> None:
        await super().remove(keys.join(path, DOCUMENT))
        self.nodes.update({other: None for other in self.nodes if keys.is_within(other, path)})

    async def remove(self, key: str) -> None:
        if keys.name(key) == DOCUMENT:
            async with self.changing:
                node = await self.node(keys.parent(key))
                if node and node.document:
                    await self.place(keys.parent(key), Node(node.grid, None, True))
        elif await self.may_hold(key):
            await super().remove(key)

    async def close(self) -> None:
        """Drops the stand-ins that hold nothing, as those of what `overwrite` has deleted."""
        hidden = [path for path, node in self.nodes.items() if node and not node.document and self.is_written(path)]
        for path in sorted(hidden, reverse=True) if self.has_changed else []:
            if self.nodes[path] and await self.is_hollow(path):
                await self.drop(path)

    async def is_hollow(self, path: str) -> bool:
        async for key in self.zarr.list_prefix(path):
            if key != keys.join(path, DOCUMENT):
                return False
        return True
