"""A job's places and options, as one call of the library takes them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _options, _values
from ._computed.compressors import default_compressors
from ._errors import Refused
from ._places import Place
from ._stores.held import Held, icechunk_in, is_same_store
from ._stores.native import Native, class_name
from ._stores.workspace import Workspace

if TYPE_CHECKING:
    from ._stores.backend import Backend

# What is asked of Python at once is held to this share of the cap, or to so many bytes if none is given.
PYTHON_SHARE = 4
PYTHON_ROOM = 1_000_000_000


def is_computed(place: Place) -> bool:
    return isinstance(place, Held) and class_name(place.store) == "rechunk.Computed"


class Spec:
    """`written` has the target, the state and the shared scratch, as far as there are any. `inputs` are what a computed
    source reads."""

    def __init__(
        self,
        verb: str,
        options: dict[str, Any],
        sources: Sequence[Place],
        inputs: Sequence[Place],
        written: dict[str, Place],
        workspace: Workspace | None,
    ) -> None:
        self.verb, self.options, self.workspace = verb, options, workspace
        self.places = [*sources, *written.values()]
        self.stores: list[Any] = []
        self.backends: list[Backend] = []
        # These come first, for a source may be the read-only copy of a store that is written.
        self.fields: dict[str, Any] = {role: self.place(place, True) for role, place in written.items()}
        self.fields["sources"] = [self.place(place, False) for place in sources]
        if "source_list" in options:
            self.fields["sources"].append({"list": {"path": _values.path("source_list", options["source_list"])}})
        self.fields["inputs"] = [self.place(place, False) for place in inputs]

        read = [self.backends[self.number(place.store)] for place in sources if isinstance(place, Held)]
        unversioned = [backend for backend in read if not backend.has_versions]
        if unversioned and "append" in options:
            self.make_new(unversioned)
        # A record that outlives a session may tell of work that was never committed.
        target = written.get("target")
        may_be_rolled_back = isinstance(target, Held) and icechunk_in(target.store) and not self.has_own_record(written)
        self.rechecks = bool(unversioned or may_be_rolled_back)

        settings = _options.settings(options)
        computed = [place.store for place in sources if isinstance(place, Held) and is_computed(place)]
        switches = [name for name, is_on in [("sample", options.get("sample")), ("recheck", self.rechecks)] if is_on]
        self.fields.update(
            verb=verb,
            stores=self.store_names(sources),
            settings=default_compressors(computed, settings) + settings + [(name, None, "") for name in switches],
            both_reach=_options.reach(options, ""),
            source_reach=_options.reach(options, "source_"),
            target_reach=_options.reach(options, "target_"),
        )

    def has_own_record(self, written: dict[str, Place]) -> bool:
        return self.workspace is not None and written.get("state") == self.workspace.record

    def number(self, store: Any) -> int:
        return next((at for at, other in enumerate(self.stores) if is_same_store(store, other)), len(self.stores))

    def place(self, place: Place, is_written: bool) -> dict[str, Any]:
        if isinstance(place, Native):
            return place.spec()
        number = self.number(place.store)
        if number == len(self.stores):
            self.stores.append(place.store)
            self.backends.append(self.backend(place, is_written))
        if is_written:
            self.backends[number].written.append(place.folder)
        return {"python": {"store": number, "folder": place.folder}}

    def store_names(self, sources: Sequence[Place]) -> list[str]:
        """For messages. A job's record knows a source by its name, so that depends on nothing but the sources."""
        names = [re.sub(r"[^A-Za-z0-9_]", "_", type(store).__name__) for store in self.stores]
        for position, place in enumerate(sources if len(sources) > 1 else []):
            if isinstance(place, Held):
                names[self.number(place.store)] += f"-{position}"
        return names

    def backend(self, place: Held, is_written: bool) -> Backend:
        from ._stores.aside import TemporariesAside
        from ._stores.backends import backend_for

        if is_computed(place):
            from ._computed.backend import ComputedBackend

            cap = _native.parse_size(_values.number("max_mem", self.options.get("max_mem", 0)))
            threads = int(self.options.get("threads") or len(os.sched_getaffinity(0)))
            return ComputedBackend(place.store, threads, cap // PYTHON_SHARE if cap else PYTHON_ROOM)
        backend = backend_for(place.store)
        takes_temporaries = not icechunk_in(place.store) and getattr(place.store, "supports_deletes", True)
        if is_written and self.workspace and not takes_temporaries:
            return TemporariesAside(backend, self.workspace.waiting)
        return backend

    def make_new(self, sources: list[Backend]) -> None:
        """Otherwise other steps of the same sizes would be taken for those that were appended before."""
        if "task_id" in self.options or self.verb == "init":
            raise Refused(
                "separate tasks cannot share an append of a source that only Python can read, for they cannot tell "
                "that they see the same: run it whole, without `task_id`"
            )
        salt = os.urandom(16).hex()
        for backend in sources:
            backend.salt = salt
