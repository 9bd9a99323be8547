"""Threads that the interpreter does not wait for, as it would for a `ThreadPoolExecutor`'s."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future


class DaemonThreads:
    """A chunk may take minutes, which must not hold up a script's end after Ctrl-C."""

    def __init__(self, most: int) -> None:
        self.most, self.started = most, 0
        self.waiting: queue.SimpleQueue[tuple[Future[bytes], Callable[[], bytes]] | None] = queue.SimpleQueue()

    def submit(self, work: Callable[[], bytes]) -> Future[bytes]:
        future: Future[bytes] = Future()
        self.waiting.put((future, work))
        if self.started < self.most:
            self.started += 1
            threading.Thread(target=self.serve, name="rechunk-compute", daemon=True).start()
        return future

    def serve(self) -> None:
        for future, work in iter(self.waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
            # The result is not kept while this thread waits.
            del future

    def dismiss(self) -> None:
        for _ in range(self.started):
            self.waiting.put(None)
