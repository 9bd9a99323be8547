"""A job, and its verbs."""

from __future__ import annotations

import contextlib
import json
import logging
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native, _options, _places, _targets, _values
from ._call import Call, exception, report
from ._errors import Refused
from ._options import Options
from ._places import Given
from ._progress import Display, Watcher, display_for
from ._report_file import ReportFile
from ._results import Info, Plan, Report, Status
from ._spec import Spec
from ._stores.held import Held
from ._stores.workspace import Workspace, release, workspace_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger("rechunk")


class Job:
    """Rewrites `source` into `target` with other chunks. Nothing is written before `init` or `run`.

    The target opens only when it is complete, and a job that was stopped, at any instant, continues when it is run
    again. Each method releases the GIL, and stops within two seconds of Ctrl-C or of `cancel`.

    Parameters
    ----------
    source
        A path or a URL of Zarr, NetCDF or references, or a pattern such as "era5/*.nc". A `zarr.Array` or `zarr.Group`,
        any store of zarr-python, or an Icechunk session. An xarray dataset, a Dask array or a NumPy array. Or a list of
        these, which are joined.
    target
        A path or a URL, a store, an Icechunk session, or a `zarr.Group` or `zarr.Array` that is still blank. Only
        `plan` and `info` can do without one.
    progress
        A function that is given a `Progress` about ten times a second, in the thread that runs the job. True or False
        turns the bar on or off. By default a terminal and a notebook show it.
    chunks, shards
        `{"time": -1, "latitude": 20}`, `(744, 20, 20)`, one length for every axis, a dict of those by array, or text as
        for the command. -1 is the whole axis, "auto" fills up to `chunk_size`, and a dimension that is left out keeps
        its chunks.
    max_mem
        The cap on rechunk's own memory: "8GB", or a number of bytes. It does not cover what Python holds, nor what a
        store or a computation allocates when it is called back.
    isel, sel
        `{"time": slice(0, 24), "level": [500, 850]}`, by index or by label, or text as for the command.
    compressor, dtype, keepbits
        One value, or a dict of them by array. A compressor is text such as "zstd:3" or "auto", or a codec.
    overwrite, update, append
        Start afresh; write only what has changed; or add the source's steps along this dimension.
    state
        Where the job's record lives. By default that is beside the target or, for a store that only Python can reach,
        in a temporary folder that lasts no longer than this process.
    **options
        Every other option of the command, with `_` for `-`. `Options` lists them.

    Raises
    ------
    Refused
        For a keyword or a value that is wrong. What is wrong with the source or the target shows in the methods.
    """

    def __init__(self, source: Any = None, target: Any = None, *, progress: Watcher = None, **options: Unpack[Options]):
        self._options = _options.given(options)
        self._progress = False if progress is None and _values.switch("quiet", options.get("quiet")) else progress
        display_for(self._progress)
        failure = _native.check_options(_options.settings(self._options))
        if failure:
            raise exception(json.loads(failure)["failure"])
        if "zarr_format" in self._options:
            self._options["zarr_format"] = 2 if "2" in str(self._options["zarr_format"]) else 3
        for side in ("", "source_", "target_"):
            _options.reach(self._options, side)

        if source is None and "source_list" not in self._options:
            raise Refused("a job needs a `source`, or a `source_list`")
        parts = [] if source is None else [source] if _places.is_one_source(source) else list(source)
        self._sources = [part if _places.is_lazy(part) else _places.stored("source", part, False) for part in parts]
        written = {"target": target, **{role: self._options.pop(role, None) for role in ("state", "shared_scratch")}}
        self._written = {
            role: _places.stored(role, given, True) for role, given in written.items() if given is not None
        }
        if target is not None:
            self._options = {**_targets.defaults(self._written["target"], self._options), **self._options}
        self._start_in_this_process()

    def _start_in_this_process(self) -> None:
        self._workspace: Workspace | None = None
        # One for each method that is running.
        self._stops: set[threading.Event] = set()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._options, self._progress, self._sources, self._written

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options, self._progress, self._sources, self._written = state
        self._start_in_this_process()

    def __repr__(self) -> str:
        # A URL or an endpoint may hold a secret.
        shown = {name: value for name, value in self._options.items() if name in ("chunks", "shards", "max_mem")}
        return f"Job({', '.join(['…', *(f'{name}={value!r}' for name, value in shown.items())])})"

    def info(self) -> Info:
        """Describes the source, with its parts joined and its arrays chosen."""
        outcome = self._call("info")
        return Info(warned(outcome["fields"]), outcome["text"])

    def plan(self, *, sample: bool = False) -> Plan:
        """Predicts what the job costs, and writes nothing.

        With `sample` it reads a little of the data, and adds the stored size, the duration and other compressors.
        """
        outcome = self._call("plan", sample=_values.switch("sample", sample))
        return Plan(warned(outcome["fields"]), outcome["text"], outcome["picture"])

    def init(self) -> Plan:
        """Checks the source and the target, and records the job for tasks that each run with a `task_id`."""
        outcome = self._call("init", None, **self._replacing_blank())
        return Plan(outcome["fields"], outcome["text"], outcome["picture"])

    def run(self, *, progress: Watcher = None) -> Report:
        """Runs the job, or its one task, from where an earlier run stopped. An Icechunk session is left to commit.

        Raises
        ------
        Refused
            Nothing was written.
        Failed
            It failed on the way.
        Unavailable, Cancelled, KeyboardInterrupt
            Running it again resumes it.
        """
        with self._stoppable() as stop:
            return self._run(self._display(progress), stop)

    async def run_async(self, *, progress: Watcher = None) -> Report:
        """`run` in a thread, while the event loop goes on. Cancelling the task stops the job."""
        import asyncio

        with self._stoppable() as stop:
            running = asyncio.ensure_future(asyncio.to_thread(self._run, self._display(progress), stop))
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                stop.set()
                ended = asyncio.gather(running, return_exceptions=True)
                while not ended.done():
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.shield(ended)
                raise

    def verify(self, *, progress: Watcher = None) -> Report:
        """Compares every value and attribute of the target with the source. `Failed` names the first difference."""
        return report(self._call("verify", self._display(progress))["fields"])

    def status(self) -> Status:
        """Which of the recorded job's tasks are done, running or missing."""
        outcome = self._call("status")
        return Status(outcome["fields"], outcome["text"])

    def finalize(self) -> None:
        """Publishes the target once every task is done. The last task does so by itself, unless it is killed first."""
        self._call("finalize")

    def cancel(self) -> None:
        """Makes the methods that are running, in any thread, raise `Cancelled`."""
        for stop in list(self._stops):
            stop.set()

    @contextlib.contextmanager
    def _stoppable(self) -> Iterator[threading.Event]:
        stop = threading.Event()
        self._stops.add(stop)
        try:
            yield stop
        finally:
            self._stops.discard(stop)

    def _display(self, progress: Watcher) -> Display:
        return display_for(self._progress if progress is None else progress)

    def _run(self, display: Display, stop: threading.Event) -> Report:
        spec = self._spec("run", **self._replacing_blank())
        try:
            outcome = self._carry_out(spec, display, stop)
        except Refused as refusal:
            # An unfinished `overwrite` goes on, unless its earlier work turns out not to hold. The record now says so.
            if not (refusal._is_other_job and spec.rechecks and self._options.get("overwrite")):
                raise
            outcome = self._carry_out(self._spec("run"), display, stop)
        log.info("%s", outcome["text"])
        target = self._written["target"]
        if outcome["fields"]["complete"]:
            _targets.refresh(target)
            if isinstance(target.place, Held):
                release(target.place)
        return report(outcome["fields"], outcome["text"])

    def _replacing_blank(self) -> dict[str, bool]:
        """The options that replace the target, if it is blank."""
        target = self._written.get("target")
        if target is None:
            raise Refused("only `plan` and `info` can do without a `target`")
        if not _targets.is_blank(target, self._options):
            return {}
        if _targets.is_array(target):
            _targets.check_suits(target, self.plan())
        return {"overwrite": True, "update": False}

    def _spec(self, verb: str, **changed: bool) -> Spec:
        """A lazy source is taken as it is now."""
        zarr_format = self._options.get("zarr_format")
        sources = [
            part.place if isinstance(part, Given) else _places.computed(part, zarr_format) for part in self._sources
        ]
        deletes = self._options.get("overwrite") and verb in ("init", "run")
        inputs = _places.inputs([part for part in self._sources if not isinstance(part, Given)]) if deletes else []
        written = {role: given.place for role, given in self._written.items()}
        target = written.get("target")
        if isinstance(target, Held):
            self._workspace = self._workspace or workspace_of(target)
            written.setdefault("state", self._workspace.record)
        elif target and (state := _targets.default_state(self._written["target"])):
            written.setdefault("state", state)
        return Spec(verb, {**self._options, **changed}, sources, inputs, written, self._workspace)

    def _call(self, verb: str, display: Display | None = None, **changed: bool) -> dict[str, Any]:
        with self._stoppable() as stop:
            return self._carry_out(self._spec(verb, **changed), display or Display(), stop)

    def _carry_out(self, spec: Spec, display: Display, stop: threading.Event) -> dict[str, Any]:
        has_report = "report" in self._options and spec.verb in ("run", "verify")
        file = ReportFile(self._options["report"], spec.places) if has_report else None
        call = Call(spec.fields, spec.backends, display, stop)
        try:
            outcome = call.result()
        except BaseException as error:
            if file:
                file.write(call.figures, error)
            raise
        if file:
            file.write(outcome["fields"], None)
        return outcome


def warned(fields: dict[str, Any]) -> dict[str, Any]:
    for warning in fields["warnings"]:
        log.warning("%s", _options.in_python_words(warning))
    return fields


def info(source: Any, **options: Unpack[Options]) -> Info:
    """Lists the arrays, dimensions, chunks, codecs and sizes of anything that `Job` takes as a source."""
    return Job(source, **options).info()
