"""Tunes the C library's allocator for work that frees and takes megabytes with every batch."""

import ctypes

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # glibc's


def keep_freed_memory() -> None:
    """By default it goes back to the kernel at once, and each page faults again when it returns."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, megabytes in ((_MMAP_THRESHOLD, 32), (_TRIM_THRESHOLD, 128), (_TOP_PAD, 64)):
            mallopt(setting, megabytes << 20)
