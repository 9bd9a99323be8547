"""A job's keywords: which there are, and what the library is told of them."""

from __future__ import annotations

import datetime
import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Optional, TypedDict, Union

from . import _codecs, _values
from ._errors import Refused, WrongKind
from ._values import Setting

Size = Union[str, int, float, None]
PathLike = Union[str, "os.PathLike[str]", None]
Chunks = Union[str, int, Sequence[Any], Mapping[Any, Any], None]
Selection = Union[str, Mapping[Any, Any], Sequence[Any], None]
Style = Optional[Literal["path", "virtual"]]


class Options(TypedDict, total=False):
    """The keywords of `Job`: the command's options, with `_` for `-`. None is the same as leaving one out."""

    chunks: Chunks
    chunks_file: PathLike
    chunk_size: Size
    shards: Chunks
    zarr_format: int | str | None
    vars: str | Iterable[str] | None
    drop: str | Iterable[str] | None
    isel: Selection
    sel: Selection

    compressor: Any
    dtype: Any
    keepbits: int | str | Mapping[str, int | str] | Sequence[Any] | None

    source_list: PathLike
    concat: str | None
    overlap: Literal["first", "last", "all"] | None
    mismatch: Literal["first"] | None
    unpack: bool

    overwrite: bool
    update: bool
    append: str | None
    state: Any

    max_mem: Size
    threads: int | None
    scratch: PathLike
    max_scratch: Size
    max_bandwidth: Size
    max_read_bandwidth: Size
    retry_for: str | float | datetime.timedelta | None

    tasks: int | None
    split: str | Mapping[str, int] | None
    task_id: int | str | None
    task_base: int | None
    shared_scratch: Any
    stage: Literal["scatter", "gather"] | None
    job_bandwidth: Size
    concurrent: int | None

    env_file: PathLike
    endpoint: str | None
    region: str | None
    addressing_style: Style
    profile: str | None
    anon: bool
    instance_credentials: bool
    source_env_file: PathLike
    source_endpoint: str | None
    source_region: str | None
    source_addressing_style: Style
    source_profile: str | None
    source_anon: bool
    source_instance_credentials: bool
    target_env_file: PathLike
    target_endpoint: str | None
    target_region: str | None
    target_addressing_style: Style
    target_profile: str | None
    target_anon: bool
    target_instance_credentials: bool
    allow_local_references: bool
    allow_missing_references: bool

    report: PathLike
    quiet: bool


def style(name: str, value: Any) -> str:
    if value not in ("path", "virtual"):
        raise Refused(f"`{name}` cannot be {value!r}: give 'path' or 'virtual'")
    return str(value)


KEYWORDS = frozenset(Options.__annotations__)
SWITCHES = ("unpack", "overwrite", "update")
NUMBERS = (
    *("chunk_size", "zarr_format", "max_mem", "threads", "max_scratch", "max_bandwidth", "max_read_bandwidth"),
    *("tasks", "task_id", "task_base", "job_bandwidth", "concurrent"),
)
SINGLE: dict[str, Callable[[str, Any], str]] = {
    **dict.fromkeys(NUMBERS, _values.number),
    **dict.fromkeys(("concat", "overlap", "mismatch", "append", "stage"), _values.text),
    **dict.fromkeys(("chunks_file", "scratch"), _values.path),
    "retry_for": _values.duration,
    "split": _values.split,
}
SEVERAL: dict[str, Callable[[str, Any], Iterable[Setting]]] = {
    **dict.fromkeys(("chunks", "shards"), _values.chunks),
    **dict.fromkeys(("vars", "drop"), _values.names),
    **dict.fromkeys(("isel", "sel"), _values.selections),
    "compressor": lambda name, value: _values.by_array(name, value, _codecs.compressor),
    "dtype": lambda name, value: _values.by_array(name, value, _values.dtype),
    "keepbits": lambda name, value: _values.by_array(name, value, _values.number),
}
REACH: dict[str, Callable[[str, Any], object]] = {
    **dict.fromkeys(("endpoint", "region", "profile"), _values.text),
    **dict.fromkeys(("anon", "instance_credentials"), _values.switch),
    **dict.fromkeys(("allow_local_references", "allow_missing_references"), _values.switch),
    "env_file": _values.path,
    "addressing_style": style,
}
ELSEWHERE = {
    "sample": "give it to `plan`",
    "picture": "a plan has the method `picture`",
    "json": "a result has the method `to_dict`",
    "verbose": "set the level of the logger 'rechunk'",
    "storage_options": "use `endpoint`, `anon`, `profile` or `env_file`, or open the store with zarr and give that",
}


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value."""
    for name in options.keys() - KEYWORDS:
        nearest = [f"did you mean `{other}`?" for other in difflib.get_close_matches(name, KEYWORDS, 1)]
        hint = ELSEWHERE.get(name) or (nearest or ["`rechunk.Options` lists them"])[0]
        raise WrongKind(f"a job has no keyword `{name}`: {hint}")
    # Values are read anew for each call, and a generator gives its items once.
    lasting = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    return {name: value for name, value in lasting.items() if value is not None}


def settings(options: Mapping[str, Any]) -> list[Setting]:
    found: list[Setting] = [(name, None, "") for name in SWITCHES if _values.switch(name, options.get(name))]
    # In this order, `chunks` wins over `chunks_file`.
    found += [(name, None, show(name, options[name])) for name, show in SINGLE.items() if name in options]
    return found + [each for name, show in SEVERAL.items() if name in options for each in show(name, options[name])]


def reach(options: Mapping[str, Any], side: str) -> dict[str, object]:
    """How the stores of one side are reached. `side` is "source_", "target_", or "" for both."""
    return {name: show(side + name, options[side + name]) for name, show in REACH.items() if side + name in options}


OPTION = re.compile(r"`[^`]*`|(?<![\w/.'-])--([a-z][a-z-]*[a-z])(?![\w/])")
STORE_WORDS = re.compile(r"Generic Python error: |\. The [a-z' ]+ is at the caller's object store")
VERB = re.compile(r"`rechunk (plan|init|status|finalize|verify|info)`")
TRUE = re.compile(r"unpack|overwrite|update|(source_|target_)?(anon|instance_credentials)|allow_\w+")


def in_python_words(message: str) -> str:
    """The library's messages name options and verbs as the command spells them."""

    def keyword(match: re.Match[str]) -> str:
        name = (match[1] or "").replace("-", "_")
        if name not in KEYWORDS | {"source", "target"}:
            return match[0]
        return f"`{name}=True`" if TRUE.fullmatch(name) else f"`{name}`"

    message = OPTION.sub(keyword, message).replace("the same command", "the same job")
    message = STORE_WORDS.sub("", message)
    return VERB.sub(r"`Job.\1`", message).replace("`plan --sample`", "`plan(sample=True)`")
