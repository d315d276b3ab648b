"""Host memory that a GPU can reach.

The driver's own allocation takes small pages, and holds every thread up while it clears them.
"""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from melmill.features.backends.cuda import driver

_blocks: dict[int, NDArray[np.uint8]] = {}
"""By address. None may be unmapped while the driver knows of it."""


def allocate(size: int) -> int:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_DONTFORK)  # a copy on write would leave the GPU with the old page
    with suppress(OSError):  # Linux may be built without them
        pages.madvise(mmap.MADV_HUGEPAGE)
    block = np.frombuffer(pages, np.uint8)
    block[:: mmap.PAGESIZE] = 0
    driver.call("cuMemHostRegister_v2", address := block.ctypes.data, size, 0)
    _blocks[address] = block
    return address


def free(address: int) -> None:
    driver.call("cuMemHostUnregister", address)
    del _blocks[address]
