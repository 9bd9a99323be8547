"""The temporary folder of a target that is called back: its record, unless `state` names a place, and what waits."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .held import Held, is_icechunk, is_same_store
from .native import Native


class Workspace:
    """It is deleted once no job has it, and its store is gone."""

    def __init__(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="rechunk-record-"))
        self.record, self.waiting = Native(str(folder / "record"), is_path=True), folder / "waiting"
        weakref.finalize(self, delete, folder, os.getpid())


def delete(folder: Path, owner: int) -> None:
    # A forked process has a copy of every object.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


# So that another `Job` for the same target resumes: what gives its store, its folder, and its workspace.
known: list[tuple[Callable[[], Any], str, Workspace]] = []
lock = threading.RLock()


def workspace_of(target: Held) -> Workspace:
    with lock:
        known[:] = [entry for entry in known if entry[0]() is not None]
        for store, folder, workspace in known:
            if folder == target.folder and is_same_store(target.store, store()):
                return workspace
        known.append((reference(target.store), target.folder, Workspace()))
        return known[-1][2]


def reference(store: Any) -> Callable[[], Any]:
    """A weak one, unless the store is only a passing handle on a session, or a plain dict."""
    return (lambda: store) if is_icechunk(store) or type(store) is dict else weakref.ref(store)


def release(target: Held) -> None:
    """Lets go of a finished target's store."""
    with lock:
        known[:] = [
            (store, folder, workspace)
            for store, folder, workspace in known
            if isinstance(store, weakref.ref) or folder != target.folder or not is_same_store(target.store, store())
        ]
