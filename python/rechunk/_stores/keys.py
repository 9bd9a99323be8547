"""Keys, which have `/` between their names and at neither end."""

from __future__ import annotations

DOCUMENTS = ("zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")


def join(*parts: str) -> str:
    return "/".join(part.strip("/") for part in parts if part.strip("/"))


def name(key: str) -> str:
    return key.rpartition("/")[2]


def parent(key: str) -> str:
    return key.rpartition("/")[0]


def is_within(key: str, folder: str) -> bool:
    return not folder or key == folder or key.startswith(folder + "/")


def overlap(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def is_temporary(key: str) -> bool:
    """Whether it is one of those that a job puts into its target for a while: see the manual's page on the record."""
    return name(key).startswith((".rechunk-tmp.", "rechunk-probe."))
