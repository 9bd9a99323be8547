"""The file of `report=`, as the command writes it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

from . import _native, _values
from ._errors import Cancelled, Refused, Unavailable
from ._places import Place
from ._stores.native import Native

EXIT_STATUSES = {Refused: 2, Unavailable: 75, Cancelled: 130, KeyboardInterrupt: 130}


class ReportFile:
    """Refuses now a file that could not be written after a night's work, or would replace one of the job's own."""

    def __init__(self, path: Any, places: Iterable[Place]) -> None:
        self.path = _values.path("report", path)
        if os.path.isdir(self.path) or not os.access(os.path.dirname(self.path), os.W_OK):
            raise Refused(f"cannot write `report` {self.path}: name a file in a folder that you can write to")
        if any(isinstance(place, Native) and place.overlaps(Native(self.path)) for place in places):
            raise Refused(f"cannot write `report` {self.path}: it is, or lies inside, one of the job's own stores")

    def write(self, figures: dict[str, Any], error: BaseException | None) -> None:
        status = next((status for kind, status in EXIT_STATUSES.items() if isinstance(error, kind)), int(bool(error)))
        ending = {"exit_status": status, "error": error and (str(error) or type(error).__name__)}
        with open(self.path, "w", encoding="utf-8") as file:
            print(json.dumps({**figures, "commit": _native.COMMIT, **ending}, indent=2), file=file)
