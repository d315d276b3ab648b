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
from melmill.base.parallel import chain_in_threads, chunked, map_in_processes
from melmill.base.stopwatch import Stopwatch
