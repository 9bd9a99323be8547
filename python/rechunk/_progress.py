"""Showing how far a run is: a bar in a terminal or a notebook, or else a line in the log now and then."""

from __future__ import annotations

import datetime
import html
import logging
import shutil
import sys
from collections import deque
from collections.abc import Callable
from typing import Any, Union

from ._native import show_size
from ._results import Progress
from ._values import wrong

Watcher = Union[bool, Callable[[Progress], object], None]

# The pace is that of so many seconds, since blocks end in bursts.
PACE_SECONDS = 300
BAR_CELLS = 20

log = logging.getLogger("rechunk")


class Display:
    """Shows nothing."""

    def show(self, progress: Progress) -> None:
        pass

    def make_way(self) -> None:
        """Comes before a line of the log, and at the end."""


class Callback(Display):
    def __init__(self, callback: Callable[[Progress], object]) -> None:
        self.callback = callback

    def show(self, progress: Progress) -> None:
        self.callback(progress)


class Lines(Display):
    """Puts progress into words."""

    def __init__(self) -> None:
        self.history = deque([(0.0, 0)])
        self.next_at = 2.0

    def words(self, progress: Progress) -> str:
        if progress.parts_scanned < progress.parts:
            return f"{progress.stage}: {progress.parts_scanned} of {progress.parts} parts"
        report, left = progress.report, self.seconds_left(progress)
        figures = [
            f"{int(100 * progress.fraction)}%",
            f"{datetime.timedelta(seconds=round(left))} left" if left else "",
            "complete" if report.complete else progress.stage,
            f"read {show_size(report.bytes_read)}",
            f"wrote {show_size(report.bytes_written)}",
            "" if report.complete else f"waiting for {progress.waiting_for}",
        ]
        return ", ".join(filter(None, figures))

    def seconds_left(self, progress: Progress) -> float:
        now = progress.report.seconds
        if now >= self.history[-1][0] + 1:
            self.history.append((now, progress.done))
        while len(self.history) > 1 and self.history[0][0] < now - PACE_SECONDS:
            self.history.popleft()
        then, done = self.history[0]
        pace = (now - then) / (progress.done - done) if progress.done > done else 0
        return max((progress.total - progress.done) * pace, progress.throttled_seconds or 0, 0)


class Log(Lines):
    def show(self, progress: Progress) -> None:
        words, now = self.words(progress), progress.report.seconds
        if now >= self.next_at:
            self.next_at = now + (5 if now < 300 else 30)
            log.info("%s", words)


class Terminal(Lines):
    is_drawn = False

    def show(self, progress: Progress) -> None:
        cells = int(BAR_CELLS * progress.fraction)
        line = f"[{'#' * cells:.<{BAR_CELLS}}] {self.words(progress)}"
        line = "".join(filter(str.isprintable, line))[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        self.is_drawn = True

    def make_way(self) -> None:
        if self.is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self.is_drawn = False


class Notebook(Lines):
    """Plain HTML, which needs no widgets and stays in the saved notebook."""

    output: Any = None

    def show(self, progress: Progress) -> None:
        from IPython.display import display

        words = self.words(progress)
        bar = f'<progress value="{progress.fraction:.3f}" style="width: 16em"></progress> {html.escape(words)}'
        bundle = {"text/html": bar, "text/plain": words}
        if self.output is None:
            self.output = display(bundle, raw=True, display_id=True)
        else:
            self.output.update(bundle, raw=True)


def is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def display_for(watcher: Watcher) -> Display:
    if callable(watcher):
        return Callback(watcher)
    if watcher not in (None, True, False):
        raise wrong("progress", watcher, "True, False, or a function that takes a `Progress`")
    if watcher is False:
        return Display()
    if is_notebook():
        return Notebook()
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return Terminal() if watcher or is_terminal else Log()
