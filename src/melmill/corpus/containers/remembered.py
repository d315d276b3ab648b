"""A container is read through once. What was found is kept until the container changes."""

import marshal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from melmill.audio.containers import cache
from melmill.audio.containers.stored import Stored
from melmill.audio.fingerprint import signature
from melmill.base import digest, write_bytes
from melmill.base.locks import waiting_for

_FORMAT = 4


def remembered(find: Callable[..., Any], file: Stored, *arguments: Any) -> Any:
    """`find(file, *arguments)`, which gives plain data. A cache that fails only costs time."""
    local = None if file.is_remote else signature([file.path])
    stamp = digest(_FORMAT, file.version, local, arguments).encode()
    place = cache.place(file.path, "found")
    with ExitStack() as stack:
        with suppress(OSError, EOFError, ValueError, TypeError):
            stack.enter_context(waiting_for(place.with_suffix(".lock")))  # another may be at it
            if (saved := place.read_bytes()).startswith(stamp):
                return marshal.loads(saved[len(stamp) :])
        found = find(file, *arguments)
        with suppress(OSError):
            write_bytes(place, stamp + marshal.dumps(found))
        return found
