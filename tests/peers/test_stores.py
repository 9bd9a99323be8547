"""Stores that other software serves or writes: MinIO, Azurite, Python's web server and zarr-python's zips."""

import base64
import email.utils
import functools
import hmac
import http.client
import http.server
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zarr

ROOT = Path(__file__).resolve().parents[2]
CHUNKS = "time=-1,latitude=8,longitude=8"
# One of these waits for a minute, and the other needs an idle machine.
SKIP_SLOW = [] if os.environ.get("RECHUNK_SLOW") else ["--skip=past_the_time_out", "--skip=paced_transfers"]


def rust_tests(names, env):
    """Runs tests of tests/it, the ignored ones too, one at a time."""
    command = [os.environ.get("CARGO", "cargo"), "test", "--locked", "--test", "it", "--"]
    command += ["--include-ignored", "--test-threads=1", "--nocapture", *names]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | env, stdout=subprocess.PIPE, text=True, check=False)
    print(result.stdout)
    assert result.returncode == 0
    assert "ok. 0 passed" not in result.stdout


def test_minio_passes_the_suite_and_the_faults(minio):
    address = minio.endpoint.removeprefix("http://")
    env = minio.env | {"MINIO_ADDRESS": address, "MINIO_BUCKET": minio.bucket}
    rust_tests(["stores::back_ends::minio", "stores::services::minio", "stores::faults", *SKIP_SLOW], env)


def create_container(port, account, key):
    date, path = email.utils.formatdate(usegmt=True), f"/{account}/container"
    signed = "PUT" + "\n" * 12 + f"x-ms-date:{date}\nx-ms-version:2023-11-03\n/{account}{path}\nrestype:container"
    signature = base64.b64encode(hmac.digest(key, signed.encode(), "sha256")).decode()
    headers = {"x-ms-date": date, "x-ms-version": "2023-11-03", "Authorization": f"SharedKey {account}:{signature}"}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("PUT", f"{path}?restype=container", headers=headers)
    assert connection.getresponse().status == 201
    connection.close()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def azurite(need, free_port, tmp_path_factory):
    """The environment that reaches `az://container`."""
    port, account, key = free_port(), "dummy", b"a dummy key"
    encoded = base64.b64encode(key).decode()
    command = [need("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    with subprocess.Popen(
        command, cwd=tmp_path_factory.mktemp("azurite"), env=os.environ | {"AZURITE_ACCOUNTS": f"{account}:{encoded}"}
    ) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None
                time.sleep(0.2)
            create_container(port, account, key)
            settings = f"AccountName={account};AccountKey={encoded};BlobEndpoint=http://127.0.0.1:{port}/{account}"
            yield {"AZURE_STORAGE_CONNECTION_STRING": settings}
        finally:
            server.kill()


def test_azurite_passes_the_suite(azurite):
    rust_tests(["stores::back_ends::azurite"], azurite)


@pytest.mark.parametrize("cloud", ["s3", "azure"])
def test_a_shard_of_several_upload_parts_is_extended_and_replaced(cloud, rechunk, request, tmp_path):
    if cloud == "azure":
        rechunk.env.update(request.getfixturevalue("azurite"))
    target = f"{request.getfixturevalue('s3') if cloud == 's3' else 'az://container'}/growing"
    values = np.random.default_rng(5).integers(0, 256, (60, 400_000), "u1")
    source = zarr.create_array(tmp_path / "source", data=values[:48], chunks=(1, 400_000), compressors=None)
    job = "--source", "source", "--target", target, "--chunks", "8,50000", "--shards", "64,400000", "--update"
    rechunk(*job)
    source.append(values[48:])
    assert "closed" not in rechunk(*job).stderr
    source[3, :9] = values[3, :9] = 7
    assert "closed" in rechunk(*job).stderr
    rechunk("--source", target, "--target", "back", "--chunks", "60,100000")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "back")[:], values)


@pytest.fixture
def serve():
    """`serve(folder, tls)` is the port of Python's own web server, which knows no ranges."""
    servers = []

    def start(folder, tls=None):
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.append(server)
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_https_needs_a_trusted_certificate(rechunk, need, serve, same, era5, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    job = [
        "--source",
        f"https://127.0.0.1:{serve(era5.parent, tls)}/{era5.name}",
        "--target",
        "out",
        "--chunks",
        CHUNKS,
    ]

    assert "certificate" in rechunk(*job, status=2).stderr
    rechunk(*job, env={"AWS_CA_BUNDLE": str(certificate)})
    same(era5, tmp_path / "out")
    assert "http://" in rechunk("info", f"https://127.0.0.1:{serve(era5.parent)}/{era5.name}", status=2).stderr


def test_a_zipped_folder_is_read_from_a_disk_and_from_the_web(rechunk, serve, same, era5, tmp_path):
    shutil.make_archive(tmp_path / "era5", "zip", era5.parent, era5.name)
    for target, source in [("disk", "era5.zip"), ("web", f"http://127.0.0.1:{serve(tmp_path)}/era5.zip")]:
        rechunk("--source", source, "--target", target, "--chunks", CHUNKS)
        same(era5, tmp_path / target)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("shards", [None, (100, 300)])
def test_a_zip_store_gives_the_last_of_each_name(rechunk, tmp_path, shards):
    # Unsharded, it has more members than a zip can count without its 64-bit records.
    values = np.arange(1, 1 + 220 * 300, dtype="u4").reshape(220, 300)
    with zarr.storage.ZipStore(tmp_path / "in.zip", mode="w") as store:
        chunks = (10, 30) if shards else (1, 1)
        array = zarr.create_array(store, shape=values.shape, dtype="u4", chunks=chunks, shards=shards, compressors=None)
        array[:] = values
        array.attrs["written"] = "last"
    rechunk("--source", "in.zip", "--target", "out", "--chunks", "220,7")
    result = zarr.open_array(tmp_path / "out", mode="r")
    np.testing.assert_array_equal(result[:], values)
    assert result.attrs["written"] == "last"
