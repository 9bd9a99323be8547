"""Fixtures for the checks that have other software read what the binary wrote, and write what it reads.

RECHUNK names the binary. A test whose server is missing is skipped, unless CI is set: then it fails. RECHUNK_CORPUS
names a folder of real datasets, which is not part of the project: a test that needs it is skipped without it.
"""

import os
import shutil
import socket
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from rigs.corpus import CORPUS
from rigs.same import difference

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("RECHUNK", ROOT / "target/debug/rechunk")).resolve()
RIGS = Path(__file__).parent / "rigs"
FOREIGN_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "SLURM_", "SBATCH_", "LSB_", "PBS_", "SGE_", "COILED_")


def require(found, what):
    """Returns `found`, or gives up on the test for want of `what`."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def unused_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """Keeps the developer's keys, proxies and scheduler away from every client, and every client on loopback."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(FOREIGN_VARIABLES) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield


@pytest.fixture(scope="session")
def need():
    """`need("sbatch")` is the program's path."""
    return lambda program: require(shutil.which(program), f"{program} on PATH")


@pytest.fixture(scope="session")
def free_port():
    """`free_port()` is a loopback port that nothing listens on."""
    return unused_port


@pytest.fixture(scope="session")
def rigs():
    """The folder of the scripts that start servers."""
    return RIGS


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("needs the corpus of real datasets: set RECHUNK_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def era5(corpus):
    """Hourly 2 m temperature, (744, 33, 49) in chunks of (6, 33, 49)."""
    return corpus / "era5-uk-2019-03.zarr"


class Command:
    """The binary, with only the variables in `env`, in the folder `cwd`."""

    def __init__(self, home, cwd):
        self.path = BINARY
        self.cwd = cwd
        self.env = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOME": str(home), "TMPDIR": str(home)}

    def start(self, *args, env=None):
        return subprocess.Popen(
            [self.path, *map(str, args)],
            env=self.env | (env or {}),
            cwd=self.cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *args, status=0, env=None, timeout=300):
        """Runs to the end, and checks the exit status unless `status` is None."""
        with self.start(*args, env=env) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert status in (None, process.returncode), f"exit {process.returncode} from {args}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.fixture
def rechunk(tmp_path, tmp_path_factory):
    """`rechunk("--source", a, "--target", b, status=0, env={})` runs the binary in `tmp_path`."""
    assert BINARY.is_file(), f"{BINARY} is missing: run `cargo build`, or set RECHUNK"
    return Command(tmp_path_factory.mktemp("home"), tmp_path)


@dataclass(frozen=True)
class Minio:
    env: dict

    @property
    def endpoint(self):
        return self.env["AWS_ENDPOINT_URL"]

    @property
    def bucket(self):
        return self.env["RIG_BUCKET"]

    @property
    def storage_options(self):
        """For s3fs."""
        key, secret = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        return {"endpoint_url": self.endpoint, "key": key, "secret": secret}


@pytest.fixture(scope="session")
def minio(rigs, tmp_path_factory):
    """One MinIO for the whole session, with a bucket."""
    require(os.environ.get("MINIO_BIN") or shutil.which("minio"), "minio on PATH, or MINIO_BIN")
    rig, folder = rigs / "minio.sh", tmp_path_factory.mktemp("minio")
    printed = subprocess.check_output(["bash", rig, "up", folder, str(unused_port())], text=True)
    exports = [line.removeprefix("export ") for line in printed.splitlines() if line.startswith("export ")]
    yield Minio(dict(export.split("=", 1) for export in exports))
    subprocess.check_call(["bash", rig, "down", folder])


@pytest.fixture
def s3(minio, rechunk, monkeypatch):
    """A fresh `s3://bucket/prefix`. MinIO's endpoint and keys are in the environment of the test and of `rechunk`."""
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    rechunk.env.update(minio.env)
    return f"s3://{minio.bucket}/{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def same():
    """`same(source, target, recompressed=False)` asserts that zarr-python finds no difference, bit for bit."""

    def check(source, target, recompressed=False):
        assert difference(source, target, recompressed) is None

    return check
