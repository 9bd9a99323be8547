"""What a job tells. The fields are those of the command's JSON, which the manual's reference explains."""

from __future__ import annotations

import copy
import html
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar


class Fields(Mapping[str, Any]):
    """Fields that are read as attributes, or by key."""

    # The classes of the fields that have fields, and the fields that the JSON leaves out when they have no value.
    _nested: ClassVar[dict[str, type[Fields]]] = {}
    _optional: ClassVar[tuple[str, ...]] = ()

    def __init__(self, fields: dict[str, Any], text: str = "") -> None:
        self._fields = fields
        self._text = text
        vars(self).update(dict.fromkeys(self._optional))
        vars(self).update({name: self._wrapped(name, value) for name, value in fields.items()})

    def _wrapped(self, name: str, value: Any) -> Any:
        kind = self._nested.get(name)
        if kind is None or value is None:
            return value
        return [kind(item) for item in value] if isinstance(value, list) else kind(value)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain dicts and lists, as `json.dump` takes them."""
        return copy.deepcopy(self._fields)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields.items())
        return self._text or f"{type(self).__name__}({fields})"


class ArrayChange(Fields):
    """What an update or an append does to the objects of one array."""

    shape_before: list[int] | None
    added: int
    extended: int
    replaced: int
    left: int


class ArrayPlan(Fields):
    """One array of a `Plan`."""

    _nested = {"change": ArrayChange}

    path: str
    dims: list[str | None]
    dtype: str
    item_bytes: int | None
    source_dtype: str
    source_item_bytes: int | None
    keepbits: int | None
    compressor: str | None
    shape: list[int]
    source_chunks: list[int]
    source_shards: list[int] | None
    chunks: list[int]
    shards: list[int] | None
    strategy: str
    read_block: list[int]
    write_block: list[int]
    piece: list[int] | None
    waves: int
    source_read_factor: float
    moved_bytes: int
    fetched_bytes: int
    read_requests: int
    write_requests: int
    scratch_requests: int
    scratch_bytes: int
    change: ArrayChange | None


class Suggestion(Fields):
    """A layout to start from. `Job` takes its `chunks` as they are."""

    purpose: str
    chunks: str
    chunk_bytes: int


class CompressorForecast(Fields):
    """What the job would come to with another compressor."""

    compressor: str
    stored_bytes: int
    seconds: float


class Plan(Fields):
    """What a job is going to cost: the fields of `rechunk plan --json`. It prints as text, and draws itself."""

    _nested = {"arrays": ArrayPlan, "suggestions": Suggestion, "compressors": CompressorForecast}
    _optional = ("stored_bytes", "seconds", "compressors", "sample_bytes", "assumptions")

    tasks: int
    stages: int
    peak_memory_bytes: int
    scratch_bytes: int
    shared_scratch_bytes: int
    source_read_factor: float
    read_requests: int
    write_requests: int
    scratch_requests: int
    max_mem_bytes: int
    threads: int
    data_bytes: int
    fetched_bytes: int
    download_bytes: int | None
    download_rate: int | None
    upload_rate: int | None
    least_seconds: float | None
    files: int
    file_bytes: int
    arrays: list[ArrayPlan]
    warnings: list[str]
    up_to_date: bool | None
    suggestions: list[Suggestion]
    # These need `sample=True`.
    stored_bytes: int | None
    seconds: float | None
    compressors: list[CompressorForecast] | None
    sample_bytes: int | None
    assumptions: list[str] | None

    def __init__(self, fields: dict[str, Any], text: str, picture: str) -> None:
        super().__init__(fields, text)
        self._picture = picture

    def picture(self) -> str:
        """The source, intermediate and target layouts side by side, as an SVG document."""
        return self._picture

    def _repr_svg_(self) -> str:
        return self._picture

    def _repr_html_(self) -> str:
        return f"{self._picture}<details><summary>As text</summary><pre>{html.escape(self._text)}</pre></details>"


class Report(Fields):
    """The figures of a run or a verification: the fields of `--report`. The peak of memory is the whole process's."""

    complete: bool
    version: str
    commit: str
    seconds: float
    exit_status: int
    error: str | None
    peak_memory_bytes: int
    peak_scratch_bytes: int
    bytes_read: int
    bytes_written: int
    read_requests: int
    write_requests: int
    scratch_requests: int
    retries: int
    data_bytes: int
    objects_written: int
    objects_empty: int
    objects_resumed: int
    objects_unchanged: int
    files: int
    file_bytes: int
    left_out: list[str]
    left_out_count: int


class Progress(Fields):
    """Where a run stands. `done` and `total` are decoded bytes, and data that passes through scratch counts twice."""

    _nested = {"report": Report}

    stage: str
    done: int
    total: int
    parts_scanned: int
    parts: int
    waiting_for: str
    throttled_seconds: float | None
    memory_bytes: int
    report: Report

    @property
    def fraction(self) -> float:
        """The share that is done, from 0 to 1."""
        return 1.0 if self.report.complete else min(self.done / self.total, 1.0) if self.total else 0.0


class ArrayInfo(Fields):
    """One array of an `Info`."""

    path: str
    dims: list[str | None]
    dtype: str
    item_bytes: int | None
    shape: list[int]
    chunks: list[int]
    shards: list[int] | None
    codecs: list[str]
    fill_value: str
    data_bytes: int | None
    chunk_bytes: int | None
    objects: int
    unsupported: str | None


class Info(Fields):
    """What a source holds: the fields of `rechunk info --json`."""

    _nested = {"arrays": ArrayInfo}

    zarr_format: int
    parts: int | None
    data_bytes: int
    groups: list[str]
    arrays: list[ArrayInfo]
    warnings: list[str]


class TaskStatus(Fields):
    """One task in one stage."""

    id: int
    stage: str | None
    state: str
    host: str | None
    progress: float
    peak_memory_bytes: int | None
    error: str | None
    scheduler_job: str | None


class Status(Fields):
    """How far a job's tasks are: the fields of `rechunk status --json`."""

    _nested = {"details": TaskStatus}

    complete: bool
    tasks: int
    done: list[int]
    missing: list[int]
    scatter_missing: list[int]
    running: list[int]
    version: str
    settings: dict[str, str]
    resubmit: str
    details: list[TaskStatus]
