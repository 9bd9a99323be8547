"""Appends a NetCDF file to a Zarr store with xarray or zappend, and prints the seconds that this took."""

import sys
import tempfile
import time

import xarray as xr


def main() -> None:
    peer, source, target = sys.argv[1:]
    if peer == "zappend":
        from zappend.api import zappend

    start = time.perf_counter()
    if peer == "zappend":
        with tempfile.TemporaryDirectory() as folder:
            zappend([source], target_dir=target, append_dim="time", temp_dir=folder)
    else:
        xr.open_dataset(source).to_zarr(target, append_dim="time")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
