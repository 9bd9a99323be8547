"""Where the coroutines of stores run."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class Loop:
    """An event loop in another thread. It is zarr's own if there is one, for the clients of stores are tied to that."""

    def __init__(self) -> None:
        zarr_sync = sys.modules.get("zarr.core.sync")
        self.is_own = zarr_sync is None
        if zarr_sync is not None:
            self.loop: asyncio.AbstractEventLoop = zarr_sync.sync(running_loop())
        else:
            self.loop = asyncio.new_event_loop()
            threading.Thread(target=self.run_own, name="rechunk-stores", daemon=True).start()

    def run_own(self) -> None:
        self.loop.run_forever()
        self.loop.close()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def close(self) -> None:
        if self.is_own:
            self.is_own = False
            self.loop.call_soon_threadsafe(self.loop.stop)


async def running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()
