"""Prints a digest of an array's type, shape and bits that does not depend on its chunks.

It is the sum, modulo 2^64, of each value times a random odd weight for each of its coordinates. So each array is read
once, in its own order and in little memory, and a value that is changed or misplaced changes the sum.
"""

import math
import sys
from pathlib import Path

import numpy as np

from ..workloads import boxes, chunks_of, grow, read_metadata
from .peer_tensorstore import on_disk, open_array

BLOCK_BYTES = 64 << 20


def digest(path: Path) -> str:
    array = open_array(on_disk(path), read_metadata(path))
    shape, item_bytes = tuple(array.shape), array.dtype.numpy_dtype.itemsize
    # Wide items count as several 32-bit lanes, or two flipped sign bits would cancel.
    lane_bytes = math.gcd(item_bytes, 4)
    lanes = item_bytes // lane_bytes
    random = np.random.default_rng(0)
    weights = [random.integers(2**64, size=n, dtype=np.uint64) | np.uint64(1) for n in (*shape[:-1], shape[-1] * lanes)]
    total = 0
    for box in boxes(shape, grow(chunks_of(read_metadata(path)), shape, BLOCK_BYTES // item_bytes)):
        sums = array[box].read(order="C").result().view(f"u{lane_bytes}")
        spans = (*box[:-1], slice(box[-1].start * lanes, box[-1].stop * lanes))
        for weight, span in reversed(list(zip(weights, spans, strict=True))):
            sums = np.einsum("...i,i", sums, weight[span], dtype=np.uint64)
        total += int(sums)
    return f"{array.dtype.name} {shape} {total % 2**64:016x}"


if __name__ == "__main__":
    print(digest(Path(sys.argv[1])))
