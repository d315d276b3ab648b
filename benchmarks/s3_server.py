"""An S3 server on 127.0.0.1 that, like a real one, is not what a client has to wait for.

moto lists the objects. It does not serve them: its one process would copy a whole object for each
range, and close the connection after it.
"""

import multiprocessing
import re
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends

BUCKET = "corpus"
PROCESSES = 8
PACKET_BYTES = 1 << 16


class Link:
    """A bandwidth that all connections share, by turns."""

    def __init__(self, megabits: float) -> None:
        self._bytes_a_second = megabits * 1e6 / 8
        self._free_at = multiprocessing.get_context("fork").Value("d")

    def pass_through(self, size: int) -> None:
        with self._free_at.get_lock():
            now = time.monotonic()
            self._free_at.value = max(now, self._free_at.value) + size / self._bytes_a_second
            seconds = self._free_at.value - now
        time.sleep(seconds)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, files: dict[str, Path], delay: float, link: Link | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.link = link
        self.delay, self.objects, self.moto = delay, {}, create_backend_app("s3")
        (backend := s3_backends[DEFAULT_ACCOUNT_ID]["aws"]).reset()
        backend.create_bucket(BUCKET, "us-east-1")
        for key, path in files.items():
            listed = backend.put_object(BUCKET, key, key.encode())
            listed.contentsize = path.stat().st_size
            self.objects[f"/{BUCKET}/{key}"] = path, listed.etag


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(self.server.delay)
        with suppress(ConnectionError):  # a client may end with requests under way
            if self.command == "GET" and self.path in self.server.objects:
                self._send_range(*self.server.objects[self.path])
            else:
                self._ask_moto()

    do_HEAD = do_GET

    def _send_range(self, path: Path, version: str) -> None:
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self._begin(206, {"Content-Length": last + 1 - first, "ETag": version})
        step = PACKET_BYTES if (link := self.server.link) else last + 1
        with path.open("rb") as file:
            for begin in range(first, last + 1, step):
                size = min(step, last + 1 - begin)
                if link:
                    link.pass_through(size)
                self.connection.sendfile(file, begin, size)

    def _ask_moto(self) -> None:
        client = self.server.moto.test_client()
        answer = client.open(self.path, method=self.command, headers=dict(self.headers))
        self._begin(answer.status_code, dict(answer.headers))
        self.wfile.write(answer.data)

    def _begin(self, status: int, headers: dict) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def served(files: dict[str, Path], delay: float, megabits: float | None = None):
    """Gives `storage_options` for BUCKET, which holds each file under its key."""
    context = multiprocessing.get_context("fork")
    with Server(files, delay, Link(megabits) if megabits else None) as server:
        processes = [context.Process(target=server.serve_forever) for _ in range(PROCESSES)]
        for process in processes:
            process.start()
        try:
            yield {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        finally:
            for process in processes:
                process.kill()
                process.join()
