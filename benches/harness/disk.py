"""Folders, the page cache, and the disk's own speed."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

STRIDE = 8 << 20


def files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def chunk_files(array: Path) -> list[Path]:
    return sorted(path for path in files(array) if path.name.removeprefix("c.")[0].isdigit())


def stored_bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def warm(folder: Path) -> None:
    """Reads every file, so that no contender pays for being first."""
    buffer = bytearray(STRIDE)
    for path in files(folder):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def chill(folder: Path) -> None:
    """Drops the files from the page cache."""
    os.sync()
    for path in files(folder):
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rates(empty_folder: Path, size: int) -> tuple[float, float]:
    """Bytes a second at which one file of about `size` bytes is read from the disk, and written to it."""
    strides, noise = max(1, size // STRIDE), os.urandom(STRIDE)
    os.sync()
    start = time.perf_counter()
    with (empty_folder / "noise").open("wb") as file:
        for _ in range(strides):
            file.write(noise)
        os.fsync(file.fileno())
    writing = time.perf_counter() - start
    chill(empty_folder)
    start = time.perf_counter()
    warm(empty_folder)
    return strides * STRIDE / (time.perf_counter() - start), strides * STRIDE / writing
