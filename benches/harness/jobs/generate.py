"""Writes a workload's source: smooth waves and noise, rounded as instruments and GRIB files round them."""

import sys
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from numpy.typing import NDArray

from ..workloads import Box, Workload, boxes

SEED = 7
ROWS_AT_ONCE = {"maps": 24, "volume": 40, "columns": 1000, "shards": 24}
"""Each batch of rows has a seed of its own, so these are part of the data's definition."""


def values(workload: Workload, box: Box) -> NDArray[Any]:
    waves: Any = 0
    for axis, positions in enumerate(np.ix_(*(np.arange(span.start, span.stop) for span in box))):
        waves = waves + np.sin(positions.astype(np.float32) / np.float32(9 + 40 * axis))
    noise = np.random.default_rng([SEED, box[0].start]).standard_normal(waves.shape, dtype=np.float32)
    if np.dtype(workload.dtype).kind == "u":
        return np.asarray(400 + 90 * waves + 6 * noise).astype(workload.dtype)
    kelvin = 280 + 12 * waves + np.float32(0.15) * noise
    return np.asarray(np.round(kelvin * 512) / 512, dtype=workload.dtype)


def main(workload: Workload, store: Path) -> None:
    options: dict[str, Any] = {"dimension_names": workload.dims}
    if workload.blosc:
        blosc = numcodecs.Blosc(*workload.blosc, shuffle=numcodecs.Blosc.SHUFFLE)
        options = {"compressors": blosc, "attributes": {"_ARRAY_DIMENSIONS": list(workload.dims)}}
    array = zarr.create_group(store, zarr_format=2 if workload.blosc else 3, overwrite=True).create_array(
        workload.array,
        shape=workload.shape,
        chunks=workload.source_chunks,
        dtype=workload.dtype,
        fill_value=0,
        **options,
    )
    for box in boxes(workload.shape, (ROWS_AT_ONCE[workload.data_name], *workload.shape[1:])):
        array[box] = values(workload, box)
    zarr.consolidate_metadata(store)


if __name__ == "__main__":
    main(Workload.from_json(sys.argv[1]), Path(sys.argv[2]))
