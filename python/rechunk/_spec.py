"""A job's places and options, as one call of the library takes them."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _options, _values
from ._errors import Refused
from ._places import Place
from ._stores import keys
from ._stores.held import Held, is_icechunk, is_same_store
from ._stores.native import Native, class_name
from ._stores.workspace import Workspace
from ._values import Setting

if TYPE_CHECKING:
    from ._stores.backend import Backend

# What is asked of Python at once is held to this share of the cap, or to so many bytes if none is given.
PYTHON_SHARE = 4
PYTHON_ROOM = 1_000_000_000


def is_computed(place: Place) -> bool:
    return isinstance(place, Held) and class_name(place.store) == "rechunk.Computed"


class Spec:
    """`written` has the target, the state and the shared scratch, as far as there are any."""

    def __init__(
        self,
        verb: str,
        sources: Sequence[Place],
        written: dict[str, Place],
        options: dict[str, Any],
        workspace: Workspace | None,
    ) -> None:
        self.options = options
        self.workspace = workspace
        self.places = [*sources, *written.values()]
        self.stores: list[Any] = []
        self.backends: list[Backend] = []
        # These come first, for a source may be the read-only copy of a store that is written.
        self.fields: dict[str, Any] = {role: self.place(place, True) for role, place in written.items()}
        self.fields["sources"] = [self.place(place, False) for place in sources]
        self.fields["stores"] = self.store_names(sources)
        if "source_list" in options:
            self.fields["sources"].append({"list": {"path": _values.path("source_list", options["source_list"])}})
        self.settings = self.default_compressors(sources) + _options.settings(options)
        reaches = {f"{side}_reach": _options.reach(options, f"{side}_") for side in ("source", "target")}
        self.fields.update(reaches, both_reach=_options.reach(options, ""), verb=verb, settings=self.settings)

        read = [self.backends[self.number(place.store)] for place in sources if isinstance(place, Held)]
        self.unversioned = [backend for backend in read if not backend.has_versions]
        if self.unversioned:
            self.distrust_earlier_work()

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
        takes_temporaries = not is_icechunk(place.store) and getattr(place.store, "supports_deletes", True)
        if is_written and self.workspace and not takes_temporaries:
            return TemporariesAside(backend, self.workspace.waiting)
        return backend

    def default_compressors(self, sources: Sequence[Place]) -> list[Setting]:
        """Those that xarray or zarr would give a computed source's arrays, unless the caller chooses."""
        chosen = [arrays for name, arrays, _ in _options.settings(self.options) if name == "compressor"]
        if "append" in self.options or None in chosen:
            return []

        def is_chosen(path: str) -> bool:
            return any(
                keys.is_within(path, name.strip("/")) or fnmatch.fnmatchcase(path, name) for name in chosen if name
            )

        computed = [place.store for place in reversed(sources) if isinstance(place, Held) and is_computed(place)]
        found = {path: array.compressor for source in computed for path, array in source.arrays.items()}
        return [("compressor", path or None, name) for path, name in found.items() if name and not is_chosen(path)]

    def distrust_earlier_work(self) -> None:
        """Nothing shows whether the source is as an earlier run saw it."""
        if not (self.options.get("update") or "append" in self.options):
            self.settings.append(("recheck", None, ""))
            return
        if "task_id" in self.options or self.fields["verb"] == "init":
            raise Refused(
                "separate tasks cannot share an update or an append of a source that only Python can read, for they "
                "cannot tell that they see the same: run it whole, without `task_id`"
            )
        salt = os.urandom(16).hex()
        for backend in self.unversioned:
            backend.salt = salt
