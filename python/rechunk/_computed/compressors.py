"""A computed source's chunks reach the library bare, so it has to be told the compressors that they stand for."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._stores import keys
from .._values import Setting

if TYPE_CHECKING:
    from .source import Computed


def default_compressors(sources: Sequence[Computed], given: Sequence[Setting]) -> list[Setting]:
    """For the arrays that the caller chooses none for. An append takes the target's."""
    chosen = [arrays for name, arrays, _ in given if name == "compressor"]
    if None in chosen or any(name == "append" for name, _, _ in given):
        return []

    def is_chosen(path: str) -> bool:
        return any(keys.is_within(path, name.strip("/")) or fnmatch.fnmatchcase(path, name) for name in chosen if name)

    found = {path: array.compressor for source in reversed(sources) for path, array in source.arrays.items()}
    return [("compressor", path or None, name) for path, name in found.items() if name and not is_chosen(path)]
