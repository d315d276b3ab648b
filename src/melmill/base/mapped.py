"""Reads bytes that are needed only once, without a copy where the page cache holds them.

A plain read also has Linux promote each page in its cache, under a lock that all cores share.
"""

import ctypes
import mmap
import os
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p


def cached_bytes(descriptor: int, offset: int, size: int) -> NDArray[np.uint8] | None:
    """None unless all are in memory: a disk that failed under a map would kill the process."""
    if os.fstat(descriptor).st_uid != os.geteuid():  # Linux would say that all are
        return None
    lead = offset % mmap.PAGESIZE
    with suppress(OSError, ValueError):  # the file is too short, or its file system has no maps
        mapped = mmap.mmap(descriptor, lead + size, prot=mmap.PROT_READ, offset=offset - lead)
        mapped.madvise(mmap.MADV_SEQUENTIAL)
        content = np.frombuffer(mapped, np.uint8)
        pages = np.zeros(-(-len(content) // mmap.PAGESIZE), np.uint8)
        _mincore(content.ctypes.data, len(content), pages.ctypes.data)
        if (pages & 1).all():
            return content[lead : lead + size]
    return None
