"""Finding, building and installing the programs that a run needs."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

BENCHES = Path(__file__).resolve().parents[1]
ROOT = BENCHES.parent
ZARRS_TOOLS = "zarrs_tools@0.8.1"


class Stop(Exception):
    """A problem whose message says all that the user needs."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Stop(f"{' '.join(map(str, command))} failed with status {done.returncode}")
    return done.stdout


def executable(path: Path) -> Path:
    # Not resolved: a virtual environment's interpreter is a link that must be called by its own name.
    found = shutil.which(path)
    if not found:
        raise Stop(f"{path} is not an executable")
    return Path(found).absolute()


def binary(given: Path | None) -> Path:
    if given:
        return executable(given)
    built = output_of("cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics")
    return next(Path(path) for line in built.splitlines() if (path := json.loads(line).get("executable")))


def python(given: Path | None, work: Path, requirements: str) -> Path:
    if given:
        return executable(given)
    folder, wanted = work / f"python-{Path(requirements).stem}", (BENCHES / requirements).read_text()
    installed = folder / "installed.txt"
    if not installed.is_file() or installed.read_text() != wanted:
        say(f"installing {requirements} into {folder}")
        output_of(sys.executable, "-m", "venv", "--clear", folder)
        output_of(folder / "bin/python", "-m", "pip", "install", "--quiet", "-r", BENCHES / requirements)
        installed.write_text(wanted)
    return folder / "bin/python"


def rechunker_python(given: Path | None, work: Path) -> Path | None:
    if given:
        return executable(given)
    try:
        return python(None, work, "requirements-rechunker.txt")
    except Stop as problem:
        say(f"going on without rechunker: {problem}")
        return None


def module_python(given: Path | None, work: Path) -> Path:
    found = python(given, work, "requirements-module.txt")
    if not given:
        say("building the module")
        output_of(found, "-m", "pip", "install", "--quiet", "--force-reinstall", ROOT)
    return found


def reencode(given: Path | None, work: Path) -> Path | None:
    installed = work / "zarrs_tools/bin/zarrs_reencode"
    if given or shutil.which(installed.name):
        return executable(given or Path(installed.name))
    try:
        if not installed.is_file():
            output_of("cargo", "install", ZARRS_TOOLS, "--bin", installed.name, "--root", installed.parents[1])
    except (Stop, OSError) as problem:
        say(f"going on without {installed.name}: {problem}")
        return None
    return installed


def minio(given: Path | None, work: Path) -> Path:
    installed = work / "minio-server/bin/minio"
    if given or shutil.which("minio"):
        return executable(given or Path("minio"))
    if not installed.is_file():
        if not shutil.which("micromamba"):
            raise Stop("the s3 and delay modes need MinIO: give --minio, or put minio or micromamba on PATH")
        output_of("micromamba", "create", "-q", "-y", "-p", installed.parents[1], "-c", "conda-forge", "minio-server")
    return installed


def describe(rechunk: Path, cores: int) -> str:
    names = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    processor = next(names, platform.machine()).split(":")[-1].strip()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return f"{output_of(rechunk, '--version').strip()} on {cores} cores of {processor}, {memory / 1e9:.0f} GB of memory"
