"""Waits for one call of the library in the caller's thread, where its logs, progress and exceptions then appear."""

from __future__ import annotations

import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Cancelled, Error, Failed, Refused, Unavailable
from ._options import in_python_words
from ._progress import Display
from ._results import Progress, Report

if TYPE_CHECKING:
    from ._server import Server
    from ._stores.backend import Backend

# Python handles a signal only between two waits.
WAIT_SECONDS = 0.05
# The library has ended its writes well before this. What it may still do is delete scratch, or wait for a hung disk.
STOP_SECONDS = 1.85
KINDS: dict[str, type[Error]] = {
    "refused": Refused,
    "failed": Failed,
    "unavailable": Unavailable,
    "cancelled": Cancelled,
}

log = logging.getLogger("rechunk")


def exception(failure: dict[str, Any]) -> Error:
    message = in_python_words(failure["message"])
    error = KINDS[failure["kind"]](message)
    if isinstance(error, Refused):
        error.smallest_max_mem, error._is_other_job = failure["smallest"], failure["is_other_job"]
    return error


def report(fields: dict[str, Any], text: str = "") -> Report:
    return Report({**fields, "commit": _native.COMMIT, "exit_status": 0, "error": None}, text)


def insistently(step: Callable[[], object]) -> None:
    """People press Ctrl-C more than once. It cuts a step of stopping short only once that is overdue."""
    started, interrupt = time.monotonic(), None
    while True:
        try:
            step()
            break
        except KeyboardInterrupt as again:
            interrupt = again
            if time.monotonic() > started + STOP_SECONDS:
                break
    if interrupt:
        raise interrupt


class Call:
    """Another thread may set `stop`, to cancel it."""

    def __init__(self, spec: dict[str, Any], backends: Sequence[Backend], display: Display, stop: threading.Event):
        self.display = display
        self.stop = stop
        self.stopped_at: float | None = None
        # The figures so far.
        self.figures: dict[str, Any] = {}
        self.server: Server | None = None
        if backends:
            # It brings in asyncio and TLS, which a job on paths has no use for.
            from . import _server

            self.server = _server.Server(backends)
        _native.set_log_level(log.getEffectiveLevel())
        self.native = _native.Call(json.dumps(spec))

    def result(self) -> dict[str, Any]:
        """Whatever is raised meanwhile, such as KeyboardInterrupt, stops the call, and is raised once it has ended."""
        try:
            outcome = self.wait()
        except BaseException:
            self.cancel()
            self.display.make_way()
            self.display = Display()
            with contextlib.suppress(Cancelled):
                insistently(self.wait)
            raise
        finally:
            insistently(self.close)
        if self.server and self.server.interrupt:
            raise self.server.interrupt
        if "failure" in outcome:
            cause = self.server.cause_of(outcome["failure"]["message"]) if self.server else None
            raise exception(outcome["failure"]) from cause
        return outcome

    def cancel(self) -> None:
        self.native.cancel()
        self.stopped_at = self.stopped_at or time.monotonic()

    def close(self) -> None:
        if self.server:
            self.server.close(time.monotonic() - self.stopped_at if self.stopped_at else 0)
        self.display.make_way()

    def wait(self) -> dict[str, Any]:
        while True:
            if self.stop.is_set() or self.server and self.server.interrupt:
                self.cancel()
            requests, progress, outcome = self.native.collect(WAIT_SECONDS)
            if self.server:
                self.server.submit(requests)
            for level, text in _native.take_logs():
                self.display.make_way()
                log.log(level, "%s", in_python_words(text))
            if progress:
                fields = json.loads(progress)
                self.figures = fields["report"]
                self.display.show(Progress({**fields, "report": report(self.figures).to_dict()}))
            if outcome:
                return dict(json.loads(outcome))
            if self.stopped_at and time.monotonic() > self.stopped_at + STOP_SECONDS:
                raise Cancelled("stopped before the end; run the same job again to resume")
