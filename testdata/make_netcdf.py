"""Writes months/, the manual's archive, and files/, which has one small file of each make for the tests to damage."""

from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np

HERE = Path(__file__).parent
MONTHS = [31, 29, 31]


def write_month(path: Path, month: int, form: Any = "NETCDF4") -> None:
    """Each value is its position in the joined array. Each file counts time from its own first day."""
    days, first = MONTHS[month], sum(MONTHS[:month])
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title = "Made-up values"
        for dim, length in [("time", days), ("latitude", 4), ("longitude", 6)]:
            file.createDimension(dim, None if dim == "time" else length)
            file.createVariable(dim, "f8", (dim,))[:] = np.arange(length)
        file["time"].units = f"days since 2000-{month + 1:02}-01"
        dims = ("time", "latitude", "longitude")
        variable = file.createVariable("count", "i4", dims, "zlib", chunksizes=(10, 4, 6))
        variable[:] = np.arange(24 * first, 24 * (first + days)).reshape(days, 4, 6)


def write_hdf5(path: Path, version: str) -> None:
    values = np.arange(120, dtype="i2").reshape(12, 10)
    with h5py.File(path, "w", libver=version) as file:
        for number, most in enumerate([(12, 10), (None, 10), (None, None)]):
            file.create_dataset(f"group/{number}", data=values, chunks=(1, 2), maxshape=most, compression="gzip")
        file["strings"], file["plain"], file["link"] = ["one", "two"], values, h5py.SoftLink("/plain")
        file["plain"].attrs.update({f"a{number}": "text" for number in range(10)})


if __name__ == "__main__":
    for folder in "months", "files":
        (HERE / folder).mkdir(exist_ok=True)
    for number in range(len(MONTHS)):
        write_month(HERE / f"months/2000-{number + 1:02}.nc", number)
    write_month(HERE / "files/classic.nc", 0, "NETCDF3_CLASSIC")
    write_month(HERE / "files/cdf5.nc", 0, "NETCDF3_64BIT_DATA")
    for name in "earliest", "latest":
        write_hdf5(HERE / f"files/{name}.h5", name)
