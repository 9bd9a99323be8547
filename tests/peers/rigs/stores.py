"""Stores of zarr-python that are slow, count, or fail."""

import asyncio

import xarray as xr
from zarr.storage import MemoryStore, WrapperStore

SERIES = {"time": -1, "lat": 2, "lon": 2}


def opened(store, **options):
    return xr.open_zarr(store, consolidated=False, **options)


def is_chunk(key):
    return "air/c/" in key


class Watched(WrapperStore):
    """Each read and write of a chunk takes `pause`, and calls `before(key)` first."""

    def __init__(self, store=None, pause=0.0, before=None):
        super().__init__(MemoryStore() if store is None else store)
        self.pause, self.before = pause, before
        self.read, self.written = [], []
        self.busy = self.busiest = 0

    async def wait(self, key):
        if is_chunk(key):
            if self.before:
                self.before(key)
            self.busy += 1
            self.busiest = max(self.busy, self.busiest)
            try:
                await asyncio.sleep(self.pause)
            finally:
                self.busy -= 1

    async def get(self, key, prototype, byte_range=None):
        await self.wait(key)
        self.read.append(key)
        return await super().get(key, prototype, byte_range)

    async def set(self, key, value):
        await self.wait(key)
        await super().set(key, value)
        self.written.append(key)
