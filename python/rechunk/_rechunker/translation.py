"""rechunker's `target_chunks` and `target_options`, which mean other things for each kind of source."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from .. import _codecs, _places, _values
from .._errors import Refused
from .._job import Job
from .._results import ArrayInfo

# Options that are honoured if they ask for what happens anyway.
ALWAYS = {"cache_metadata": True, "cache_attrs": True, "write_empty_chunks": False}
ENCODING = (
    *("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units", "calendar"),
    *("fill_value", "filters", "serializer"),
)
NAMES_SHOWN = 10

log = logging.getLogger("rechunk")


def translate(source: Any, chunks: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any], bool]:
    """The source and the options of the job, and whether that source is one array. `overwrite` is the set of arrays
    that may be replaced."""
    if _places.is_instance(source, "xarray", ("Dataset",)):
        return *of_dataset(source, by_array("target_chunks", chunks), by_array("target_options", options)), False
    if _places.is_instance(source, "xarray", ("DataArray", "DataTree")):
        raise _values.wrong("source", source, "a dataset, as from `to_dataset()`, or use `rechunk.Job`")
    arrays = {array.path: array for array in Job(source).info().arrays}
    if "" not in arrays:
        return source, of_group(source, arrays, by_array("target_chunks", chunks), options), False
    translated = {"chunks": lengths(chunks, arrays[""].chunks, arrays[""].dims, set(arrays[""].dims))}
    return source, {**translated, **storage(source, {"": options})}, True


def by_array(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _values.wrong(name, value, "a dict by array, since the source is a group or a dataset")
    return value


def check_names(argument: str, named: Mapping[str, Any], arrays: Mapping[Any, Any]) -> None:
    for name in named.keys() - arrays.keys():
        raise Refused(f"`{argument}` is a dict by array, and names '{name}'. This job has: {some(list(arrays))}")


def some(names: list[Any]) -> str:
    return ", ".join(map(str, names[:NAMES_SHOWN])) + (" and more" if len(names) > NAMES_SHOWN else "")


def lengths(chunks: Any, kept: list[int], dims: Any, all_dims: set[Any]) -> Any:
    """One array's, as a list or a dict, so that its name is not taken for a dimension's. The same dict may serve arrays
    that have only some of its dimensions."""
    if not isinstance(chunks, Mapping):
        return kept if chunks is None else [chunks] if _values.is_number(chunks) else chunks
    own = {dim: length for dim, length in chunks.items() if dim in dims or dim not in all_dims}
    # If none is its own, the library says so.
    return own or dict(chunks) or kept


def of_group(source: Any, arrays: dict[str, ArrayInfo], chunks: Mapping[str, Any], options: Any) -> dict[str, Any]:
    chunks = {str(name).strip("/"): own for name, own in chunks.items()}
    options = {str(name).strip("/"): own for name, own in by_array("target_options", options).items()}
    check_names("target_chunks", chunks, arrays)
    check_names("target_options", options, chunks)
    left_out = [name for name in arrays if name not in chunks]
    if left_out:
        log.warning("as in rechunker, arrays that `target_chunks` does not name are left out: %s", some(left_out))
    all_dims = {dim for array in arrays.values() for dim in array.dims}
    own_chunks = {name: lengths(own, arrays[name].chunks, arrays[name].dims, all_dims) for name, own in chunks.items()}
    return {"chunks": own_chunks, "drop": left_out, **storage(source, options)}


def of_dataset(dataset: Any, chunks: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    check_names("target_options", options, dataset.variables)
    dataset, own_chunks, others = dataset.copy(), {}, {}
    given = [length for length in chunks.values() if length is not None]
    is_by_dim = chunks.keys() <= set(dataset.dims) and bool(given or not chunks) and all(map(is_length, given))
    if not is_by_dim:
        check_names("target_chunks", chunks, dataset.variables)
    for name, variable in dataset.variables.items():
        # Without Dask's chunks a variable is one chunk.
        kept = [max(*axis, 1) for axis in variable.chunks] if variable.chunks else [-1] * variable.ndim
        if is_by_dim:
            wanted = [chunk if chunks.get(dim) is None else chunks[dim] for dim, chunk in zip(variable.dims, kept)]
            own_chunks[name] = list(map(clipped, wanted, variable.shape))
        elif name in chunks:
            own_chunks[name] = lengths(chunks[name], kept, variable.dims, set(dataset.dims))
    for name in options:
        own = by_array("target_options", options[name] or {})
        if own.keys() & {"units", "calendar"} and dataset.variables[name].dtype.kind not in "MmO":
            raise Refused(f"'{name}' holds no times, so its encoding has no units or calendar: set its attributes")
        dataset.variables[name].encoding.update({key: value for key, value in own.items() if key in ENCODING})
        others[name] = {key: value for key, value in own.items() if key not in ENCODING}
    return dataset, {"chunks": own_chunks, **storage(dataset, others)}


def is_length(value: Any) -> bool:
    return _values.is_number(value) or isinstance(value, str)


def clipped(chunk: Any, length: int) -> Any:
    return -1 if _values.is_number(chunk) and not 0 <= chunk <= length else chunk


def storage(source: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """From the options of each array."""
    compressors, overwrite = {}, set()
    for array, own in options.items():
        if not isinstance(own or {}, Mapping):
            raise _values.wrong("target_options", own, "a dict of options for each array")
        for name, value in (own or {}).items():
            if name in ("compressor", "compressors"):
                compressors[array] = compressor(name, value)
            elif name == "overwrite":
                overwrite |= {array} if _values.switch(name, value) else set()
            else:
                check_holds(name, value, source, array)
    return {"compressor": compressors.get("") or compressors or None, "overwrite": overwrite}


def listed(codecs: Any) -> list[Any]:
    return list(codecs) if isinstance(codecs, (list, tuple)) else [] if codecs is None else [codecs]


def compressor(name: str, value: Any) -> str:
    codecs = listed(value)
    if len(codecs) > 1:
        raise Refused(f"`{name}` has several codecs, and rechunk writes one compressor: choose one")
    return _codecs.compressor(name, codecs[0] if codecs else None)


def check_holds(name: str, value: Any, source: Any, array: str) -> None:
    """Refuses an option unless the target is going to be as it asks."""
    if name == "chunks":
        raise Refused("chunks go in `target_chunks`, and not in `target_options`")
    if name not in (*ALWAYS, "filters", "order"):
        raise Refused(f"`target_options` cannot have '{name}': it takes compressor, overwrite, filters and order")
    if name not in ALWAYS and not (_places.is_node(source) or _places.is_lazy(source)):
        raise Refused(f"`target_options` can have '{name}' only for a source that is opened with zarr: leave it out")
    node = None if not _places.is_node(source) else source[array] if array else source
    if name == "filters":
        has = [_codecs.describe(codec) for codec in getattr(node, "filters", None) or ()]
        holds, instead = [_codecs.describe(codec) for codec in listed(value)] == has, "keeps the source's filters"
    elif name == "order":
        holds, instead = value == getattr(node, "order", "C"), "keeps the source's order"
    else:
        holds, instead = value == ALWAYS[name], f"works as with {name}={ALWAYS[name]}"
    if not holds:
        raise Refused(f"`target_options` cannot have {name}={value!r}, for rechunk {instead}: leave it out")
