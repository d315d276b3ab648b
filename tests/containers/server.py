"""moto's S3 on 127.0.0.1, behind a gate that can delay, refuse or drop a request."""

import logging
import re
import socket
import threading
import time
import uuid
from contextlib import contextmanager

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy-key-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-value",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "NO_PROXY": "127.0.0.1",
}
_ERRORS = {"throttle": ("503 Slow Down", "SlowDown"), "refuse": ("403 Forbidden", "AccessDenied")}


class Bucket:
    def __init__(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.moto_server.werkzeug_app import create_backend_app
        from moto.s3.models import s3_backends

        self.name, self.requests, self.delay = f"corpus-{uuid.uuid4().hex}", [], 0.0
        self.ranges = []
        self.fault = lambda method, path: None
        """Gives `throttle`, `refuse` or `drop` for a request that is to fail."""
        self._app, self._backend = create_backend_app("s3"), s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._backend.create_bucket(self.name, "us-east-1")

    def put(self, key, content, public=False):
        from moto.s3.models import get_canned_acl

        stored = self._backend.put_object(self.name, key, content)
        stored.set_acl(get_canned_acl("public-read" if public else "private"))
        return f"s3://{self.name}/{key}"

    def __call__(self, request, respond):
        self.requests.append(asked := (request["REQUEST_METHOD"], request["PATH_INFO"]))
        self.latest = request
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.get("HTTP_RANGE", "")):
            self.ranges.append(range(int(span[1]), int(span[2]) + 1))
        time.sleep(self.delay)
        if (fault := self.fault(*asked)) == "drop":
            if asked[0] == "HEAD":  # which has no body to cut short
                request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            respond("206 Partial Content", [("Content-Length", "9999"), ("Connection", "close")])
            return [b"too little"]
        if fault:
            status, code = _ERRORS[fault]
            respond(status, [("Content-Type", "application/xml")])
            message = f"not for {ENVIRONMENT['AWS_ACCESS_KEY_ID']}"
            return [f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()]
        return self._app(request, respond)


@contextmanager
def served(bucket):
    """Gives `storage_options`. The environment has to hold ENVIRONMENT."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, bucket, threaded=True)
    (thread := threading.Thread(target=server.serve_forever, args=(0.02,))).start()
    try:
        yield {"endpoint_url": f"http://127.0.0.1:{server.port}"}
    finally:
        server.shutdown()
        thread.join()
