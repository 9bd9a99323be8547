"""What people do today with a folder of NetCDF files: `from_netcdf.py tensorstore|xarray FOLDER TARGET`.

Neither keeps to a cap, so each chunk of the files is decoded once.
"""

import sys
from pathlib import Path

SIDE = 20
BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle"}


def with_tensorstore(files: list[Path], target: str) -> None:
    """netCDF4 reads everything into memory, and TensorStore writes it in bands, without syncing or copying."""
    import netCDF4
    import numpy as np
    import tensorstore as ts

    variables = [netCDF4.Dataset(file)["t"] for file in files]
    values = np.empty((sum(map(len, variables)), *variables[0].shape[1:]), np.float32)
    start = 0
    for variable in variables:
        variable.set_auto_maskandscale(False)
        for step in range(len(variable)):
            values[start + step] = variable[step]
        start += len(variable)
    metadata = {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [len(values), SIDE, SIDE]}},
        "codecs": [{"name": "bytes"}, {"name": "blosc", "configuration": BLOSC}],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{target}/t", "metadata": metadata}
    context = ts.Context({"file_io_sync": False})
    array = ts.open(spec, create=True, dtype=ts.float32, shape=values.shape, context=context).result()
    bands = [np.s_[:, row : row + SIDE] for row in range(0, values.shape[1], SIDE)]
    for write in [array[band].write(values[band], can_reference_source_data_indefinitely=True) for band in bands]:
        write.result()


def with_xarray(files: list[Path], target: str) -> None:
    import xarray as xr
    from zarr.codecs import BloscCodec

    dataset = xr.open_mfdataset(files, chunks={"time": -1}).drop_encoding().chunk(time=-1, lat=SIDE, lon=SIDE)
    codec = BloscCodec.from_dict({"name": "blosc", "configuration": dict(BLOSC)})
    dataset.to_zarr(target, encoding={"t": {"compressors": [codec]}})


if __name__ == "__main__":
    tool, folder, path = sys.argv[1:]
    {"tensorstore": with_tensorstore, "xarray": with_xarray}[tool](sorted(Path(folder).iterdir()), path)
