"""The arguments that say where rechunker works, and where it writes."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

from .. import _places, _values
from .._errors import Refused
from .._job import Job
from .._places import Given
from .._stores import keys
from .._stores.held import Held
from .._stores.native import Native
from .translation import some

EXECUTORS = ("dask", "python", "beam", "prefect", "pywren")

log = logging.getLogger("rechunk")


def check_executor(executor: Any) -> None:
    if isinstance(executor, str) and executor.lower() not in EXECUTORS:
        raise Refused(f"there is no executor '{executor}': leave it out, for rechunk needs none")


def check_temp_options(options: Mapping[str, Any] | None) -> None:
    if not isinstance(options or {}, Mapping):
        raise _values.wrong("temp_options", options, "a dict, or None")
    for name, value in (options or {}).items():
        if isinstance(value, Mapping):
            check_temp_options(value)
        elif name != "overwrite" and (value is not None or name in ("compressor", "filters")):
            raise Refused(
                f"`temp_options` cannot have '{name}', for the intermediate is not a Zarr store: leave them out"
            )


def scratch(temp_store: Any) -> str | None:
    """The nearest folder that exists. The job makes one of its own in there, and removes it."""
    if temp_store is None:
        return None
    place = _places.stored("temp_store", temp_store, False).place
    if not isinstance(place, Native) or not (place.is_path or place.text.startswith("file://")):
        log.info("`temp_store` is not on a disk, so the intermediate goes to the temporary folder")
        return None
    folder = place.text.removeprefix("file://")
    while not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def target(target_store: Any, array_name: str | None, is_array: bool) -> Given:
    given = _places.stored("target_store", target_store, True)
    is_group = _places.is_instance(target_store, "zarr", ("Group",))
    if array_name is not None and not is_array:
        raise Refused("`array_name` is for a source that is one array: leave it out")
    if not is_array or not is_group or given.held is None:
        if array_name is not None:
            raise Refused("`array_name` needs a `zarr.Group` as `target_store`: give one, or leave it out")
        return given
    if array_name is None:
        raise Refused("`target_store` is a group, so the array needs an `array_name`")
    held = Held(given.held.store, keys.join(given.held.folder, _values.text("array_name", array_name)))
    place = dataclasses.replace(given.place, folder=held.folder)
    return Given(place, held, zarr_format=given.zarr_format)


def check_replaceable(target: Given, replaceable: set[str], source: Any) -> None:
    """rechunker replaces single arrays in a group. A job replaces all of its target."""
    try:
        there = Job(target).info()
    except Refused:
        # It is no dataset, so the job deletes only what an earlier one has left.
        return
    others = [array.path or "an array at its root" for array in there.arrays if array.path not in replaceable]
    if there.groups:
        others += sorted(set(there.groups) - {"", *Job(source).info().groups})
        lost = target.open("r").attrs.keys() - {"coordinates", *getattr(source, "attrs", ())}
        others += [f"the attribute '{name}'" for name in sorted(lost)]
    if others:
        raise Refused(
            f"`overwrite` deletes the whole target, which also holds {some(others)}: write elsewhere, or delete those"
        )


def make_groups_between(store: Given, target: Given) -> None:
    """For an `array_name` with a slash."""
    if store.held and target.held and store.held.folder != target.held.folder:
        between = keys.parent(target.held.folder[len(store.held.folder) :].lstrip("/"))
        if between:
            store.node.require_group(between)
