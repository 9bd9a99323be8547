"""Python's values as the text that the library parses."""

from __future__ import annotations

import datetime
import json
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Optional

from ._errors import Refused, WrongKind

# An option's name, the arrays that it is for if not all, and its value.
Setting = tuple[str, Optional[str], str]


def wrong(name: str, value: object, wanted: str) -> WrongKind:
    shown = repr(value) if isinstance(value, (str, numbers.Number)) else f"this {type(value).__name__}"
    return WrongKind(f"`{name}` cannot be {shown}: give {wanted}")


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def is_sequence(value: object) -> bool:
    is_scalar_array = getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)) and not is_scalar_array


def unicode(name: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refused(f"`{name}` {text!a} is not UTF-8: rename it, or link to it") from None
    return text


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise wrong(name, value, "text")
    if not value.strip():
        raise Refused(f"`{name}` is empty: give a value, or None")
    return unicode(name, value)


def path(name: str, value: Any) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise wrong(name, value, "a path")
    # The folder that it means must not change with a later `os.chdir`.
    return os.path.abspath(os.path.expanduser(text(name, os.fsdecode(value))))


def number(name: str, value: Any) -> str:
    """A number, or text with a unit."""
    if isinstance(value, str):
        return text(name, value)
    if not is_number(value):
        raise wrong(name, value, "a number, or text")
    return str(int(value)) if float(value).is_integer() else repr(float(value))


def duration(name: str, value: Any) -> str:
    return number(name, value.total_seconds() if isinstance(value, datetime.timedelta) else value)


def switch(name: str, value: Any) -> bool:
    # The text "false" would be true.
    if value is not None and (isinstance(value, Iterable) or value not in (True, False)):
        raise wrong(name, value, "True or False")
    return bool(value)


def names(name: str, value: Any) -> Iterator[Setting]:
    listed = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not isinstance(listed, Iterable):
        raise wrong(name, value, "names")
    listed = list(listed)
    if name == "vars" and not listed:
        raise Refused("`vars` is empty: name some arrays, or give None for all")
    return ((name, None, text(name, item)) for item in listed)


def chunks(name: str, value: Any) -> Iterator[Setting]:
    specs = [value] if isinstance(value, str) else value
    if isinstance(value, str) and value.strip().lstrip("-").isdigit():
        yield f"{name}_json", None, value
    elif isinstance(specs, (list, tuple)) and specs and all(is_spec(value, spec) for spec in specs):
        yield from ((name, None, unicode(name, spec)) for spec in specs)
    elif not isinstance(value, Mapping) or value:
        yield f"{name}_json", None, unicode(name, json.dumps(lengths(name, value), ensure_ascii=False))


def is_spec(whole: object, item: object) -> bool:
    """Whether `item` is what the command takes for one `--chunks`, as opposed to a length such as "auto"."""
    return isinstance(item, str) and (item is whole or "=" in item or ":" in item)


def lengths(name: str, value: Any, is_axis: bool = False) -> Any:
    if value is None or isinstance(value, str):
        return value
    if is_number(value):
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, Mapping) and not is_axis:
        # A dataset's `chunks` have Dask's for each dimension.
        is_by_dim = type(value).__name__ == "Frozen"
        return {str(key): lengths(name, item, is_by_dim) for key, item in value.items()}
    if not is_sequence(value):
        raise wrong(name, value, "lengths, by position or in a dict by name")
    items = [lengths(name, item, True) for item in value]
    if not is_axis:
        return items
    # Dask lists every chunk of an axis.
    if not items or not all(map(is_number, items)):
        raise wrong(name, value, "lengths, by position or in a dict by name")
    if len(set(items[:-1])) > 1 or items[-1] > items[0]:
        raise Refused(f"`{name}` has chunks of several lengths along one axis, and Zarr's have one: give that length")
    return items[0]


def by_array(name: str, value: Any, show: Any) -> Iterator[Setting]:
    """One value, a dict of them by array, or a list of either. Text may be `ARRAY=VALUE`."""
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(item, Mapping):
            yield from ((name, text(name, arrays), show(name, own)) for arrays, own in item.items())
        elif isinstance(item, str) and "=" in item:
            arrays, _, own = item.rpartition("=")
            yield name, text(name, arrays.strip()), text(name, own)
        else:
            yield name, None, show(name, item)


def dtype(name: str, value: Any) -> str:
    # A NumPy dtype has a name, and so has its scalar type.
    return text(name, getattr(value, "name", getattr(value, "__name__", value)))


def split(name: str, value: Any) -> str:
    if isinstance(value, Mapping) and len(value) == 1:
        return next(f"{quoted(dim)}={number(name, length)}" for dim, length in value.items())
    if not isinstance(value, str):
        raise wrong(name, value, "one dimension and a length, such as {'time': 8760}")
    return text(name, value)


def selections(name: str, value: Any) -> Iterator[Setting]:
    """Text as for the command, or a dict as for xarray's `isel` and `sel`."""
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(item, Mapping):
            for dim, picked in item.items():
                yield name, None, unicode(name, f"{quoted(dim)}={interval(name, picked)}")
        elif isinstance(item, str):
            yield name, None, text(name, item)
        else:
            raise wrong(name, item, "a dict such as {'time': slice(0, 24)}, or text")


def interval(name: str, value: Any) -> str:
    show = label if name == "sel" else number
    if isinstance(value, slice) or name == "isel" and isinstance(value, range) and value.start >= 0:
        start, stop = ("" if end is None else show(name, end) for end in (value.start, value.stop))
        step = "" if value.step is None else number(name, value.step)
        if name == "isel":
            return f"{start}:{stop}:{step}"
        return f"{start}..{stop}::{step}" if step else f"{start}..{stop}"
    # A DataArray's items are DataArrays.
    value = value.to_numpy() if hasattr(value, "dims") else value
    if is_sequence(value):
        return f"[{','.join(show(name, item) for item in value)}]"
    value = value[()] if hasattr(value, "ndim") else value
    # Text may be a range, as for the command.
    return value if isinstance(value, str) and (name == "isel" or ".." in value) else show(name, value)


def label(name: str, value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    # `str` gives a float32 its own digits, and a datetime64 those of ISO 8601.
    if is_number(value) or type(value).__name__ == "datetime64":
        return str(value)
    raise wrong(name, value, "numbers, dates or text as labels")


def quoted(word: object) -> str:
    word = str(word)
    if word == word.strip() and not set(word) & set(",=[]()'\""):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
