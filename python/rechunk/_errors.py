"""The exceptions, one for each thing that a caller can do next."""

from __future__ import annotations

import re

# The query of a signed URL, and a user with a password.
SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


class Error(Exception):
    """The base of all that rechunk raises. What a Python store or a computation raised is its `__cause__`."""


class Refused(Error, ValueError):
    """Nothing was written. The job has to be changed."""

    smallest_max_mem: int | None = None
    """The least `max_mem` that works, in bytes, if the job was refused for too little."""

    # Whether the target holds the work of another job, or of this one on another source.
    _is_other_job = False


class Failed(Error):
    """The job failed on the way, or `verify` found a difference."""


class Unavailable(Error):
    """A store made no progress for as long as `retry_for` allows. Running the job again resumes it."""


class Cancelled(Error):
    """`Job.cancel` stopped the job. Running it again resumes it."""


class WrongKind(Refused, TypeError):
    """A keyword that does not exist, or a value of a type that its keyword does not take."""


def quoted(error: BaseException) -> str:
    """Another package's exception, for a message that may be logged and recorded."""
    text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    return SECRET_IN_URL.sub("", text).encode(errors="replace").decode()
