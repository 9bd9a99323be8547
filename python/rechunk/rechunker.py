"""rechunker's interface, for code that was written for it.

from rechunk.rechunker import rechunk

rechunk(source, target_chunks, "8GB", "series.zarr").execute()
"""

from __future__ import annotations

import html
from collections.abc import Mapping
from typing import Any

from . import _places, _targets
from ._errors import Refused, WrongKind
from ._job import Job
from ._rechunker import arguments, translation
from ._results import Plan

__all__ = ["Rechunked", "rechunk"]


class Rechunked:
    """A job that is planned, and has written nothing yet. `plan` is its `rechunk.Plan`."""

    def __init__(self, source: Any, target: _places.Given, options: dict[str, Any], store: _places.Given) -> None:
        self._source, self._target, self._store = source, target, store
        self._replaceable: set[str] = options["overwrite"]
        self._options: Any = {**options, "overwrite": bool(self._replaceable)}
        self._job = Job(source, target, **self._options)
        self._check_target()
        self.plan: Plan = self._job.plan()

    def _check_target(self) -> None:
        if self._replaceable:
            arguments.check_replaceable(self._target, self._replaceable, self._source)

    def execute(self, **keywords: Any) -> Any:
        """Runs the job, or resumes it, and returns the target as a `zarr.Array` or a `zarr.Group`.

        `num_workers` sets the number of threads, and `progress` is that of `rechunk.Job`. `scheduler` and `retries` are
        accepted: the work is done in this process, which retries by itself.
        """
        for name in keywords.keys() - {"num_workers", "progress", "scheduler", "retries"}:
            raise WrongKind(f"`execute` cannot honour `{name}`, for no executor runs the job: leave it out")
        threads = keywords.get("num_workers")
        job = Job(self._source, self._target, threads=threads, **self._options) if threads else self._job
        self._check_target()
        arguments.make_groups_between(self._store, self._target)
        job.run(progress=keywords.get("progress"))
        # With `array_name`, it is the group above the target.
        _targets.refresh(self._store)
        return self._target.open("r+")

    def __repr__(self) -> str:
        return f"<Rechunked>\n{self.plan!r}"

    def _repr_html_(self) -> str:
        return f"<h2>{html.escape(type(self).__name__)}</h2>{self.plan._repr_html_()}"


def rechunk(
    source: Any,
    target_chunks: Any,
    max_mem: str | int | float,
    target_store: Any,
    target_options: Mapping[str, Any] | None = None,
    temp_store: Any = None,
    temp_options: Mapping[str, Any] | None = None,
    executor: Any = "dask",
    array_name: str | None = None,
) -> Rechunked:
    """Plans a job as rechunker's `rechunk` does. Whatever cannot be honoured raises `rechunk.Refused`.

    Parameters
    ----------
    source
        A `zarr.Array`, a `zarr.Group`, a Dask array or an xarray dataset. A path or a store works too.
    target_chunks
        For an array: a tuple, a dict by dimension, or None to keep its chunks. For a group: a dict of those by array,
        and arrays that it does not name are left out. For a dataset: the same, and all variables are kept; or a dict
        by dimension.
    max_mem
        The memory of **the whole job**, and not of each worker: give what all your workers had together. A value that
        is too small is refused with the least that works.
    target_store
        A path, a URL, a store, or a `zarr.Group`.
    target_options
        `compressor` and `overwrite`; for a group or a dataset, a dict of those by array. `filters` and `order` must be
        the source's. For a dataset, also its encoding: `dtype`, `scale_factor`, `_FillValue`, `filters` and so on.
    temp_store
        None is needed. The intermediate goes beside it if it is on a disk, and otherwise to the temporary folder. It is
        deleted at the end.
    temp_options
        Only `overwrite`, for the intermediate is not a Zarr store.
    executor
        Any of rechunker's. The work is done by this process's own threads all the same.
    array_name
        The name that an array gets in `target_store`, if that is a group.
    """
    arguments.check_executor(executor)
    arguments.check_temp_options(temp_options)
    if max_mem is None or target_store is None:
        raise Refused("`max_mem` and `target_store` are needed")
    source, options, is_array = translation.translate(source, target_chunks, target_options or {})
    target = arguments.target(target_store, array_name, is_array)
    options.update(max_mem=max_mem, scratch=arguments.scratch(temp_store))
    return Rechunked(source, target, options, _places.stored("target_store", target_store, True))
