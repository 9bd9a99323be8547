"""The codecs of zarr-python and numcodecs, as the library names compressors."""

from __future__ import annotations

from typing import Any

from ._errors import Refused
from ._values import wrong

SHUFFLES = {0: "noshuffle", 1: "shuffle", 2: "bitshuffle"}
LEVELS = {"zstd": "level", "gzip": "level", "zlib": "level", "bz2": "level", "lz4": "acceleration"}


def describe(codec: Any) -> dict[str, Any] | None:
    """A codec's entry in an array's metadata."""
    for method in ("to_dict", "get_config"):
        if hasattr(codec, method):
            return dict(getattr(codec, method)())
    return None


def compressor_name(entry: dict[str, Any] | None) -> str | None:
    """From an entry in metadata of either format. None if the library has no name for just this codec."""
    if entry is None:
        return "none"
    kind = str(entry.get("id") or entry.get("name")).removeprefix("numcodecs.")
    settings = entry.get("configuration", entry)
    if kind == "blosc":
        shuffle, block = settings.get("shuffle"), settings.get("blocksize")
        # numcodecs' -1 chooses by the size of an item.
        shuffle = SHUFFLES.get(shuffle, shuffle) if shuffle != -1 else None
        name = f"blosc:{settings.get('cname', 'lz4')}:{settings.get('clevel', 5)}:{shuffle}"
        return name + (f":{block}" if block else "") if shuffle and not 0 < (block or 0) < 1024 else None
    if kind == "lzma" and settings.get("format", 1) == 1 and settings.get("check", -1) == -1:
        preset = settings.get("preset")
        return None if settings.get("filters") else "lzma" if preset is None else f"lzma:{preset}"
    if kind in LEVELS and not settings.get("checksum"):
        return f"{kind}:{settings[LEVELS[kind]]}" if LEVELS[kind] in settings else kind
    return None


def compressor(name: str, value: Any) -> str:
    """From text, a codec, or None for no compression."""
    if isinstance(value, str):
        return value
    entry = describe(value)
    if entry is None and value is not None:
        raise wrong(name, value, "text such as 'zstd:3', or a codec")
    found = compressor_name(entry)
    if found is None:
        raise Refused(
            f"`{name}` cannot be {value!r}: rechunk writes Blosc with a chosen shuffle, Zstd without a checksum, GZip, "
            "Zlib, BZ2, LZ4 and LZMA with a preset"
        )
    return found
