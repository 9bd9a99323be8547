"""Computes a Dask array one block at a time, in the calling thread."""

from __future__ import annotations

import contextlib
import functools
import heapq
import itertools
import logging
import sys
import threading
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from dask.core import get_dependencies
from dask.local import get_sync
from dask.sizeof import sizeof

# A result that more tasks than this need is computed by one thread, while the others wait for it.
WIDELY_SHARED = 8
# It is worth a warning once so many tasks have been repeated for want of room.
MANY_REPEATS = 64

log = logging.getLogger("rechunk")


class Abandoned(Exception):
    """The job no longer waits for the block."""


@dataclass
class Kept:
    value: Any
    size: int
    # How many tasks went into it, and how many more are going to use it.
    cost: int
    uses: int
    rank: float


class SharedResults:
    """The results that several blocks need, within so many bytes. Without them, `x - x.mean(axis=0)` would read all of
    `x` for every block. Those that save the fewest tasks for their size go first, and any goes if it lies unused for
    long enough."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.kept: dict[Hashable, Kept] = {}
        self.ranks: list[tuple[float, int, Hashable]] = []
        self.floor = 0.0
        self.order = itertools.count()
        self.lost: set[Hashable] = set()
        self.repeats = 0
        self.lock = threading.Lock()

    def add(self, key: Hashable, value: Any, cost: int, uses: int) -> None:
        size = max(int(sizeof(value)), 1)
        with self.lock:
            if key in self.kept:
                return
            before, self.repeats = self.repeats, self.repeats + (cost if key in self.lost else 0)
            if before <= MANY_REPEATS < self.repeats:
                log.warning(
                    "results that many chunks of the source need do not fit in a quarter of `max_mem`, and are "
                    "computed again and again: raise it, or store them first"
                )
            self.kept[key] = Kept(value, size, cost, uses, self.floor + cost / size)
            heapq.heappush(self.ranks, (self.kept[key].rank, next(self.order), key))
            self.room -= size
            while self.room < 0:
                self.evict()
            if len(self.ranks) > 2 * len(self.kept) + 64:
                self.ranks = sorted((kept.rank, next(self.order), key) for key, kept in self.kept.items())

    def evict(self) -> None:
        rank, _, key = heapq.heappop(self.ranks)
        kept = self.kept.get(key)
        if kept and kept.rank > rank:
            heapq.heappush(self.ranks, (kept.rank, next(self.order), key))
        elif kept:
            self.floor = rank
            self.room += self.kept.pop(key).size
            self.lost.add(key)

    def note_use(self, key: Hashable) -> None:
        with self.lock:
            kept = self.kept.get(key)
            if kept:
                kept.uses, kept.rank = kept.uses - 1, self.floor + kept.cost / kept.size
                if kept.uses == 0:
                    self.room += self.kept.pop(key).size


class Blocks:
    """`array.blocks[index].compute()` would go through the whole graph for each block."""

    def __init__(self, array: Any, shared: SharedResults, stopped: threading.Event) -> None:
        self.array = array
        self.shared = shared
        self.stopped = stopped
        self.is_on_cluster = needs_cluster(array)
        optimised = {} if self.is_on_cluster else array.__dask_optimize__(array.__dask_graph__(), array.__dask_keys__())
        self.graph = dict(optimised)
        self.inputs = {key: get_dependencies(self.graph, key) for key in self.graph}
        self.uses: Counter[Hashable] = Counter(key for inputs in self.inputs.values() for key in inputs)
        self.computing_shared = threading.Lock()

    def compute(self, index: tuple[int, ...]) -> Any:
        if self.is_on_cluster:
            return (self.array.blocks[index] if index else self.array).compute()
        key = (self.array.name, *index)
        with contextlib.ExitStack() as turn:
            tasks, costs = self.tasks_for(key)
            if self.has_widely_shared(tasks, costs):
                turn.enter_context(self.computing_shared)
                tasks, costs = self.tasks_for(key)
                if not self.has_widely_shared(tasks, costs):
                    turn.close()
            # With callbacks of our own, Dask leaves the global ones alone, such as a `ProgressBar`'s.
            return get_sync(tasks, key, callbacks=[(None, None, None, functools.partial(self.note, costs), None)])

    def tasks_for(self, wanted: Hashable) -> tuple[dict[Hashable, Any], dict[Hashable, int]]:
        """The graph of one block, and the cost of each of its results that is at hand."""
        tasks, costs, pending = {}, {}, [wanted]
        while pending:
            key = pending.pop()
            if key in tasks:
                continue
            kept = self.shared.kept.get(key)
            if kept:
                # As a task, since a tuple or a text could be taken for one.
                tasks[key], costs[key] = (functools.partial(same, kept.value),), kept.cost
            else:
                tasks[key] = self.graph[key]
                pending += self.inputs[key]
        return tasks, costs

    def has_widely_shared(self, tasks: dict[Hashable, Any], at_hand: dict[Hashable, int]) -> bool:
        return any(self.uses[key] > WIDELY_SHARED and self.inputs[key] and key not in at_hand for key in tasks)

    def note(self, costs: dict[Hashable, int], key: Hashable, result: Any, *_: object) -> None:
        if self.stopped.is_set():
            raise Abandoned
        if key in costs:
            return
        costs[key] = min(1 + sum(costs.get(other, 0) for other in self.inputs[key]), len(self.graph))
        for other in self.inputs[key]:
            self.shared.note_use(other)
        if self.uses[key] > 1:
            self.shared.add(key, result, costs[key], self.uses[key])


def same(value: Any) -> Any:
    return value


def needs_cluster(array: Any) -> bool:
    """Whether it was persisted on a cluster, or has steps that only one can take."""
    distributed = sys.modules.get("distributed")
    return bool(distributed and (distributed.futures_of(array) or any("p2p" in name for name in array.dask.layers)))
