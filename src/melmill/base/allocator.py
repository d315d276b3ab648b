"""Tunes the C library's allocator for work that frees and takes megabytes with every batch."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # glibc's


def keep_freed_memory() -> None:
    """By default it goes back to the kernel at once, and each page faults again when it returns."""
    for setting, megabytes in ((_MMAP_THRESHOLD, 32), (_TRIM_THRESHOLD, 128), (_TOP_PAD, 64)):
        _tune(setting, megabytes << 20)


def share_freed_memory() -> None:
    """By default each thread keeps its own, and dozens of them download."""
    _tune(_ARENA_MAX, 1)


def _tune(setting: int, value: int) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(setting, value)


@contextmanager
def without_collections() -> Iterator[None]:
    """For a block that builds many objects and no cycles: the collector would walk them in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
