"""Answers a call's requests to Python's stores, many at a time."""

from __future__ import annotations

import asyncio
import re
import sys
import threading
from collections import deque
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from ._native import Request
from ._stores.backend import Backend

T = TypeVar("T")

WRITES = ("put", "delete")
# Of the two seconds in which a job stops, so much is left to the writes that a store has begun.
WRITE_PATIENCE = 1.2
# The query of a signed URL, and a user with a password.
SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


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

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def close(self) -> None:
        if self.is_own:
            self.loop.call_soon_threadsafe(self.loop.stop)


async def running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


class Server:
    def __init__(self, backends: Sequence[Backend]) -> None:
        self.backends = backends
        self.loop = Loop() if backends else None
        # Each with whether it writes.
        self.tasks: dict[asyncio.Task[None], bool] = {}
        self.raised: deque[tuple[str, BaseException]] = deque(maxlen=64)
        # A KeyboardInterrupt or a SystemExit that a store raised, which is the caller's to raise.
        self.interrupt: BaseException | None = None

    def submit(self, requests: list[Request]) -> None:
        if requests and self.loop:
            self.loop.loop.call_soon_threadsafe(self.start, requests)

    def start(self, requests: list[Request]) -> None:
        for request in requests:
            task = asyncio.ensure_future(self.answer(request))
            self.tasks[task] = request.method in WRITES
            task.add_done_callback(self.tasks.pop)

    async def answer(self, request: Request) -> None:
        try:
            if not request.is_abandoned() and not self.interrupt:
                method = getattr(self.backends[request.store], request.method)
                request.reply(await method(*request.take_arguments()))
        except asyncio.CancelledError:
            request.fail("the request was cancelled", False)
        except Exception as error:
            text = SECRET_IN_URL.sub("", f"{type(error).__name__}: {error}").encode(errors="replace").decode()
            self.raised.append((text, error))
            request.fail(text, isinstance(error, (ConnectionError, TimeoutError, asyncio.TimeoutError)))
        except BaseException as interrupt:
            self.interrupt = interrupt

    def cause_of(self, message: str) -> BaseException | None:
        """The exception that the library's `message` quotes."""
        return next((error for text, error in reversed(self.raised) if text in message), None)

    def close(self, patience: float = WRITE_PATIENCE) -> None:
        """Returns once nothing more is written."""
        if self.loop:
            try:
                self.loop.run(self.finish(patience))
            finally:
                self.loop.close()

    async def finish(self, patience: float) -> None:
        writes = [task for task, is_write in self.tasks.items() if is_write]
        for task in self.tasks.keys() - writes:
            task.cancel()
        if writes:
            _, late = await asyncio.wait(writes, timeout=max(patience, 0))
            for task in late:
                task.cancel()
            await asyncio.wait(writes)
        for backend in self.backends:
            await backend.close()
