"""Answers a call's requests to Python's stores, many at a time."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from ._errors import Failed, quoted
from ._native import Request
from ._stores.backend import Backend
from ._stores.loop import Loop

WRITES = ("put", "delete")
# So long after a stop, the writes that a store has begun are cancelled. One that it has given to a thread goes on
# unseen, and has until the second time.
CANCEL_SECONDS, RETURN_SECONDS = 0.4, 1.7


class Server:
    def __init__(self, backends: Sequence[Backend]) -> None:
        self.backends = backends
        self.loop = Loop()
        # Each with whether it writes.
        self.tasks: dict[asyncio.Task[None], bool] = {}
        self.raised: deque[tuple[str, BaseException]] = deque(maxlen=64)
        # A KeyboardInterrupt or a SystemExit that a store raised, which is the caller's to raise.
        self.interrupt: BaseException | None = None
        self.finishing: Future[None] | None = None

    def submit(self, requests: list[Request]) -> None:
        if requests:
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
            text = quoted(error)
            self.raised.append((text, error))
            request.fail(text, isinstance(error, (ConnectionError, TimeoutError, asyncio.TimeoutError)))
        except BaseException as interrupt:
            self.interrupt = interrupt

    def cause_of(self, message: str) -> BaseException | None:
        """The exception that the library's `message` quotes."""
        return next((error for text, error in reversed(self.raised) if text in message), None)

    def close(self, waited: float) -> None:
        """Returns once nothing more is written. The job was told to stop so many seconds ago."""
        self.finishing = self.finishing or self.loop.start(self.finish(waited))
        error = self.finishing.exception()
        self.loop.close()
        if error:
            raise Failed(f"a store failed as the job ended: {quoted(error)}") from error

    async def finish(self, waited: float) -> None:
        writes = [task for task, is_write in self.tasks.items() if is_write]
        for task in self.tasks.keys() - writes:
            task.cancel()
        late = (await asyncio.wait(writes, timeout=max(CANCEL_SECONDS - waited, 0)))[1] if writes else set()
        for task in late:
            task.cancel()
        if late:
            await asyncio.gather(asyncio.wait(late), asyncio.sleep(RETURN_SECONDS - max(waited, CANCEL_SECONDS)))
        for backend in self.backends:
            await backend.close()
