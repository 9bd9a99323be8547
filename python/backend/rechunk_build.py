"""The build backend: maturin, after the command has been built where the module can use the same compiled crates.

Without this, build.rs compiles all of them a second time for the command.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any

import maturin
from maturin import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

BUILT = "RECHUNK_BUILT_COMMAND"

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # Arguments for maturin may choose another target or linker, which only build.rs gets to see.
    if BUILT not in os.environ and shutil.which("cargo") and not maturin.get_maturin_pep517_args(config_settings):
        os.environ[BUILT] = build_command()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_command() -> str:
    build = ["cargo", "build", "--locked", "--release", "--workspace", "--bin", "rechunk"]
    messages = subprocess.check_output([*build, "--message-format", "json-render-diagnostics"]).splitlines()
    return next(str(path) for message in messages if (path := json.loads(message).get("executable")))
