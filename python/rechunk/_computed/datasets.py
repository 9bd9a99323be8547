"""An xarray dataset, encoded by xarray itself.

xarray writes the metadata into a dict. It encodes a Dask array lazily, but would load any other variable whole, so it
is given one item in the place of each, and later that variable's chunks one by one.
"""

from __future__ import annotations

import datetime
import functools
import logging
from typing import Any

import numpy as np
import xarray

from .._errors import Refused
from .._stores import keys
from .array import IS_ZARR_3, ComputedArray, Region, is_dask, regular_chunks, slabs
from .source import Computed, documents_in, format_keyword

CODECS = ("compressor", "compressors", "filters", "serializer")
# The job decides these.
LAYOUT = ("chunks", "shards", "chunk_key_encoding")
# How the others are encoded, such as times and objects, depends on all their values.
NUMBERS = "biufc"

log = logging.getLogger("rechunk")


def of_xarray(source: Any, zarr_format: int | None) -> Computed:
    if isinstance(source, xarray.DataArray):
        source = as_dataset(source)
    nodes = {"": source} if isinstance(source, xarray.Dataset) else datasets_in(source)
    formats = {codec_format(variable) for node in nodes.values() for variable in node.variables.values()} - {None}
    # The library converts to the target's format, as it would the store that the codecs came from.
    zarr_format = formats.pop() if len(formats) == 1 else zarr_format or (3 if formats else None)
    computed, store = Computed(), dict[str, Any]()
    for path, dataset in nodes.items():
        for key, array in Group(store, path, zarr_format).arrays(dataset).items():
            computed.add(key, array)
    computed.documents = {**documents_in(store), **computed.documents}
    return computed


def datasets_in(tree: Any) -> dict[str, Any]:
    """By their paths from `tree`, which keeps the coordinates that it inherits."""
    below = {node.relative_to(tree): node.to_dataset(inherit=False) for node in tree.descendants}
    return {"": tree.to_dataset(), **below}


def as_dataset(array: Any) -> Any:
    """As `DataArray.to_zarr` does, so that `open_dataarray` gives it back."""
    if array.name is not None and array.name not in array.coords and array.name not in array.dims:
        return array.to_dataset()
    dataset = array.to_dataset(name="__xarray_dataarray_variable__")
    return dataset if array.name is None else dataset.assign_attrs(__xarray_dataarray_name__=array.name)


def codec_format(variable: Any) -> int | None:
    """The format of Zarr that the codecs in its encoding are for, if it has any."""
    listed = [variable.encoding.get(name) for name in CODECS]
    codecs = [codec for item in listed for codec in (item if isinstance(item, (list, tuple)) else [item])]
    if any(hasattr(codec, "get_config") for codec in codecs):
        return 2
    return 3 if any(hasattr(codec, "to_dict") for codec in codecs) else None


def chunks_of(name: str, variable: Any) -> tuple[int, ...]:
    """Dask's, or else those of its file."""
    if variable.chunks is not None:
        return regular_chunks(variable.data, f"'{name}'")
    preferred = variable.encoding.get("preferred_chunks") or {}
    lengths = [preferred.get(dim, "unknown") for dim in variable.dims]
    if not all(isinstance(length, (int, np.integer)) for length in lengths):
        return slabs(variable.shape, getattr(variable.dtype, "itemsize", 8))
    return tuple(max(min(chunk, length), 1) for chunk, length in zip(lengths, variable.shape))


class Group:
    """Writes one dataset's metadata, and stands in for the writer of its data."""

    def __init__(self, store: dict[str, Any], path: str, zarr_format: int | None) -> None:
        self.store = store
        self.path = path
        self.zarr_format = zarr_format
        self.xarray = xarray.backends.ZarrStore.open_group(
            store, mode="a", group=path or None, safe_chunks=False, **format_keyword(zarr_format)
        )
        # By path: each variable with its chunks, and whether xarray was given only one item in its place.
        self.variables: dict[str, tuple[Any, tuple[int, ...], bool]] = {}
        self.added: dict[str, tuple[Any, Any]] = {}

    def arrays(self, dataset: Any) -> dict[str, ComputedArray]:
        dataset.dump_to_store(self.xarray, writer=self, encoder=self.prepare)
        return {path: self.array(path, *self.added[path]) for path in self.variables}

    def prepare(self, variables: dict[Any, Any], attributes: Any) -> tuple[dict[Any, Any], Any]:
        """xarray calls this before it encodes."""
        self.check_attributes("the dataset", attributes)
        return {name: self.prepared(name, variable) for name, variable in variables.items()}, attributes

    def check_attributes(self, owner: str, attributes: dict[Any, Any]) -> None:
        """xarray's own refusal names neither the attribute nor its owner."""
        for name, value in attributes.items():
            if isinstance(value, (datetime.date, datetime.timedelta, set)):
                raise Refused(
                    f"the attribute '{name}' of {owner} is a {type(value).__name__}: make text or a list of it"
                )

    def prepared(self, name: Any, variable: Any) -> Any:
        if not isinstance(name, str) or not name or "/" in name:
            raise Refused(f"Zarr cannot have a variable named {name!r}: rename it to text without a slash")
        self.check_attributes(f"'{name}'", variable.attrs)
        chunks, variable = chunks_of(name, variable), variable.copy(deep=False)
        left_out = [*LAYOUT]
        if IS_ZARR_3 and codec_format(variable) not in (None, self.zarr_format):
            if variable.encoding.get("filters"):
                raise Refused(
                    f"'{name}' has filters for another format of Zarr than the codecs of other variables: give all of "
                    "them codecs of one format, or call `drop_encoding()`"
                )
            log.warning("'%s' has codecs for another format of Zarr than other variables, and gets the default", name)
            left_out += CODECS
        variable.encoding = {key: value for key, value in variable.encoding.items() if key not in left_out}
        is_number = isinstance(variable.dtype, np.dtype) and variable.dtype.kind in NUMBERS
        is_by_chunk = is_number and variable.chunks is None and variable.size > 1
        self.variables[keys.join(self.path, name)] = variable, chunks, is_by_chunk
        if not is_by_chunk:
            # xarray would refuse Dask's chunks if they have several lengths.
            variable.encoding["chunks"] = chunks
            return variable
        item = np.zeros((1,) * variable.ndim, variable.dtype)
        return xarray.Variable(variable.dims, item, variable.attrs, variable.encoding)

    def add(self, data: Any, target: Any, region: object = None) -> None:
        """xarray calls this with each variable's encoded data."""
        self.added[target.path] = data, target

    def array(self, path: str, data: Any, template: Any) -> ComputedArray:
        variable, chunks, is_by_chunk = self.variables[path]
        documents = [keys.join(path, name) for name in ("zarr.json", ".zarray")]
        (document,) = documents_in({key: self.store[key] for key in documents if key in self.store}).values()
        origin = variable.data.name if variable.chunks is not None and is_dask(variable.data) else ""
        if is_by_chunk:
            data = functools.partial(self.encoded, variable)
        elif not is_dask(data):
            data = np.asarray(data).__getitem__
        return ComputedArray(template, document, variable.shape, chunks, data, origin)

    def encoded(self, variable: Any, region: Region) -> Any:
        return self.xarray.encode_variable(variable[region].to_base_variable().load()).values
