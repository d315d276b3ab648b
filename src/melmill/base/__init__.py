"""Atomic files, locks, threads and timing: what any part may need.

It imports no other package.
"""

from melmill.base.files import (
    Json,
    atomic,
    checksum,
    digest,
    read_json,
    text_bytes,
    write_bytes,
    write_json,
)
from melmill.base.parallel import Workers, chain_in_threads, chunked, map_in_processes, map_requests
from melmill.base.stopwatch import Stopwatch
