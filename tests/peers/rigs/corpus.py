"""Where the real datasets are, for the tests that choose their cases by what is there."""

import os
from pathlib import Path

CORPUS = Path(os.environ.get("RECHUNK_CORPUS", Path(__file__).resolve().parents[4] / "shared/corpus")).resolve()
