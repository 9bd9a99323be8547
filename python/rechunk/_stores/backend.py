"""What the library asks of a store that Python holds."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Optional, TypeVar

from . import keys

T = TypeVar("T")
# The key, the size and the version of each object, and what gives the next page if there is one.
Page = tuple[list[tuple[str, int, str]], Optional[AsyncIterator[str]]]
# The keys of the folders, and those of the objects.
Children = tuple[list[str], list[str]]

PAGE = 512
AT_ONCE = 32
# The library takes this size in the listing of a source for one that is not known.
UNKNOWN_SIZE = 0


class Backend(ABC):
    """One store during one call. A request calls `get`, `head`, `page`, `children`, `put` or `delete`."""

    can_list = True
    # Whether `size` answers without reading the object.
    knows_sizes = True
    # Whether `version` changes with every rewrite.
    has_versions = False

    def __init__(self) -> None:
        # The folders that the job writes to. Any other is a source's.
        self.written: list[str] = []
        # Added to a source's versions, to have all of it taken for changed.
        self.salt = ""
        self.sizes: dict[str, int] = {}

    @abstractmethod
    async def get(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        """The slice `start:stop` of an object, if that exists. Only `start` may be negative, and then alone."""

    @abstractmethod
    async def size(self, key: str) -> int | None: ...

    @abstractmethod
    def walk(self, folder: str) -> AsyncIterator[str]:
        """All that lie in `folder`, however deep."""

    async def store(self, key: str, data: bytes) -> None:
        raise PermissionError("it can only be read")

    async def remove(self, key: str) -> None:
        raise PermissionError("it can only be read")

    async def close(self) -> None:  # noqa: B027
        """Comes after the last request."""

    def version(self, key: str) -> str:
        return ""

    def is_written(self, key: str) -> bool:
        return any(keys.is_within(key, folder) for folder in self.written)

    async def put(self, key: str, data: bytes) -> None:
        await self.store(key, data)
        if not self.knows_sizes:
            self.sizes[key] = len(data)

    async def delete(self, key: str) -> None:
        self.sizes.pop(key, None)
        await self.remove(key)

    async def head(self, key: str) -> tuple[int, str] | None:
        size = self.sizes[key] if key in self.sizes else await self.size(key)
        if size is not None and not self.knows_sizes and self.is_written(key):
            self.sizes[key] = size
        return None if size is None else self.stamp(key, size)

    def stamp(self, key: str, size: int) -> tuple[int, str]:
        return size, f"{size}-{self.version(key)}{'' if self.is_written(key) else self.salt}"

    async def page(self, folder: str, cursor: AsyncIterator[str] | None) -> Page | None:
        """None if it cannot be listed."""
        if not self.can_list:
            return None
        listing, found = cursor or self.walk(folder), []
        async for key in listing:
            found.append(key)
            if len(found) == PAGE:
                break
        entries = [(key, *head) for key, head in zip(found, await each(self.listed_head, found)) if head]
        # A source's folder has at least its metadata, so this store hides its keys.
        if not entries and not cursor and not self.is_written(folder):
            return None
        return entries, listing if len(found) == PAGE else None

    async def listed_head(self, key: str) -> tuple[int, str] | None:
        if self.knows_sizes or self.is_written(key) or keys.name(key) in keys.DOCUMENTS:
            return await self.head(key)
        return self.stamp(key, UNKNOWN_SIZE)

    async def children(self, folder: str) -> Children | None:
        return children_among([key async for key in self.walk(folder)], folder) if self.can_list else None


def children_among(found: Iterable[str], folder: str) -> Children:
    below = [key[len(folder) :].lstrip("/").partition("/") for key in found if keys.is_within(key, folder)]
    folders = {keys.join(folder, name) for name, slash, _ in below if slash}
    return sorted(folders), sorted(keys.join(folder, name) for name, slash, _ in below if name and not slash)


async def each(ask: Callable[[str], Awaitable[T]], asked: Sequence[str]) -> list[T]:
    """The answer for each key, asked some at a time."""
    answers: list[T] = []
    for start in range(0, len(asked), AT_ONCE):
        answers += await asyncio.gather(*map(ask, asked[start : start + AT_ONCE]))
    return answers
