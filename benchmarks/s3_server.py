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


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, files: dict[str, Path], delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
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
        with path.open("rb") as file:
            self.connection.sendfile(file, first, last + 1 - first)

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
def served(files: dict[str, Path], delay: float):
    """Gives `storage_options` for BUCKET, which holds each file under its key."""
    context = multiprocessing.get_context("fork")
    with Server(files, delay) as server:
        processes = [context.Process(target=server.serve_forever) for _ in range(PROCESSES)]
        for process in processes:
            process.start()
        try:
            yield {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        finally:
            for process in processes:
                process.kill()
                process.join()
