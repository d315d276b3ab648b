"""Arrays in a GPU's memory and in pinned memory, from pools, since both are slow to allocate."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike


class Pool:
    """Blocks of a few sizes. Threads may share it."""

    def __init__(self, allocate: Callable[[int], int], free: Callable[[int], None]) -> None:
        self._allocate, self._free = allocate, free
        self._spare: defaultdict[int, list[int]] = defaultdict(list)
        self.allocated = 0

    def take(self, size: int) -> "Block":
        step = max(1 << size.bit_length() >> 3, 4096)
        least = (size // step + 1) * step
        for candidate in range(least, least + 4 * step, step):
            with suppress(IndexError):
                return Block(self._spare[candidate].pop(), self._spare[candidate])
        block = Block(self._allocate(least), self._spare[least])
        self.allocated += least
        return block

    def empty(self) -> None:
        for size, spare in list(self._spare.items()):
            with suppress(IndexError):
                while True:
                    self._free(spare.pop())
                    self.allocated -= size


class Block:
    """Returns to its pool with its last reference."""

    def __init__(self, address: int, spare: list[int]) -> None:
        self.address, self._spare = address, spare

    def __del__(self) -> None:
        self._spare.append(self.address)


class _Array:
    def __init__(self, block: Block, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._block, self.shape, self.dtype = block, shape, np.dtype(dtype)

    @classmethod
    def of(cls, pool: Pool, shape: tuple[int, ...], dtype: DTypeLike) -> Self:
        shape = tuple(map(int, shape))
        return cls(pool.take(math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)

    def _interface(self) -> dict[str, Any]:
        data = self._block.address, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}


class PinnedArray(_Array):
    """For `np.asarray`."""

    __array_interface__ = property(_Array._interface)


class DeviceArray(_Array):
    """It has as much of a tensor's interface as the launching of kernels takes."""

    __cuda_array_interface__ = property(_Array._interface)

    def __len__(self) -> int:
        return self.shape[0]

    def data_ptr(self) -> int:
        return self._block.address

    def element_size(self) -> int:
        return self.dtype.itemsize

    def is_contiguous(self) -> bool:
        return True
