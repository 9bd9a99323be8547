"""A MinIO server on the loopback interface, and a proxy that makes it seem far away."""

import fcntl
import os
import secrets
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from .process import clean_environment
from .tools import Stop

BUCKET = "bench"
HOST = "127.0.0.1"
PIPE_BYTES = 256 << 10


@dataclass(frozen=True)
class Endpoint:
    port: int
    key: str = field(default_factory=lambda: secrets.token_hex(8), repr=False)
    secret: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)

    @property
    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }


@contextmanager
def server(minio: Path, folder: Path) -> Iterator[Endpoint]:
    """A server with keys of its own, which keeps everything in `folder`."""
    with socket.create_server((HOST, 0)) as probe:
        endpoint = Endpoint(probe.getsockname()[1])
    env = clean_environment() | {"MINIO_ROOT_USER": endpoint.key, "MINIO_ROOT_PASSWORD": endpoint.secret}
    env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
    command = [str(minio), "server", "--address", f"{HOST}:{endpoint.port}", str(folder / "objects")]
    log = folder / "minio.log"
    with log.open("w") as sink, subprocess.Popen(command, env=env, stdout=sink, stderr=sink) as process:
        try:
            deadline = time.monotonic() + 60
            # Its own word, rather than an open port, shows that it is this server that listens.
            while "\nAPI: http" not in "\n" + log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Stop(f"MinIO did not start: {log.read_text()[-500:]}")
                time.sleep(0.1)
            yield endpoint
        finally:
            process.kill()


def delaying_proxy(upstream: Endpoint, seconds: float) -> AbstractContextManager[Endpoint]:
    """Holds back the start of each request."""
    return proxy(upstream, lambda: time.sleep(seconds))


def counting_proxy(upstream: Endpoint, count: list[int]) -> AbstractContextManager[Endpoint]:
    """Adds each request to `count[0]`."""
    lock = threading.Lock()

    def add() -> None:
        with lock:
            count[0] += 1

    return proxy(upstream, add)


@contextmanager
def proxy(upstream: Endpoint, on_request: Callable[[], None]) -> Iterator[Endpoint]:
    """Calls `on_request` before it passes each request on.

    In HTTP/1.1 a client's first bytes after an answer open a new request, so nothing is parsed, and the bytes pass
    through the kernel alone: the proxy takes little from the cores that it shares.
    """

    class Connection(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            answered = threading.Event()
            answered.set()

            def note_if_new() -> None:
                if answered.is_set():
                    answered.clear()
                    on_request()

            with socket.create_connection((HOST, upstream.port)) as onward:
                answers = threading.Thread(target=relay, args=(onward, self.request, answered.set), daemon=True)
                answers.start()
                relay(self.request, onward, note_if_new)
                answers.join()

    class Proxy(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 1024

    with Proxy((HOST, 0), Connection) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield replace(upstream, port=listener.server_address[1])
        finally:
            listener.shutdown()


def relay(source: socket.socket, sink: socket.socket, before_sending: Callable[[], None]) -> None:
    """Passes bytes on until either side hangs up."""
    drain, feed = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(feed, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while held := os.splice(source.fileno(), feed, PIPE_BYTES):
            before_sending()
            while held:
                held -= os.splice(drain, sink.fileno(), held)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
    os.close(drain)
    os.close(feed)
