"""Locks that the kernel frees when their holder dies, so that none is ever stale."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from melmill.errors import MelmillError

# Some cluster file systems are mounted without locks. Atomic writes keep those correct.
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def open_lock(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def try_lock(descriptor: int, wait: bool = False, if_unsupported: bool = True) -> bool:
    """False if someone else holds the lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return if_unsupported
    return True


@contextmanager
def waiting_for(path: Path) -> Iterator[None]:
    descriptor = open_lock(path)
    try:
        try_lock(descriptor, wait=True)
        yield
    finally:
        os.close(descriptor)


def claim(path: Path, output: Path) -> BinaryIO:
    """Hold an output until the returned file is closed or this process ends."""
    descriptor = open_lock(path)
    if not try_lock(descriptor):
        os.close(descriptor)
        raise MelmillError(
            f"Another run is working on {output}. Wait for it, stop it, or choose another output."
        )
    return os.fdopen(descriptor, "rb")
