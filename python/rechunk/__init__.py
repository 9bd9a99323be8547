"""Change the chunk layout of datasets far larger than memory, inside a hard memory cap.

    job = rechunk.Job("era5/*.nc", "series.zarr", chunks={"time": -1, "latitude": 20}, max_mem="8GB")
    job.plan()
    job.run()
    job.verify()

See `Job`. Code that was written for rechunker imports `rechunk` from `rechunk.rechunker`.
"""

from . import rechunker
from ._errors import Cancelled, Error, Failed, Refused, Unavailable
from ._job import Job, info
from ._native import VERSION as __version__
from ._options import Options
from ._results import ArrayInfo, ArrayPlan, Info, Plan, Progress, Report, Status

__all__ = [
    "ArrayInfo",
    "ArrayPlan",
    "Cancelled",
    "Error",
    "Failed",
    "Info",
    "Job",
    "Options",
    "Plan",
    "Progress",
    "Refused",
    "Report",
    "Status",
    "Unavailable",
    "__version__",
    "info",
    "rechunker",
]

# Tracebacks, help and pickles then name them as they are imported.
for _name in __all__:
    if _name not in ("__version__", "rechunker"):
        globals()[_name].__module__ = __name__
