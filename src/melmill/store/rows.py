"""Feature matrices that may be too large for memory, and so are taken a chunk at a time."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO, Protocol

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

CHUNK_FRAMES = 1 << 17
"""Fixed, since sums over a long utterance are rounded chunk by chunk."""


class Rows(Protocol):
    """A NumPy matrix, or something that yields one for each slice."""

    def __len__(self) -> int: ...

    def __getitem__(self, where: slice, /) -> NDArray[Any]: ...


def chunks(rows: Rows) -> Iterator[NDArray[Any]]:
    for first in range(0, len(rows), CHUNK_FRAMES):
        yield rows[first : first + CHUNK_FRAMES]


def checksum_of(rows: Rows) -> int:
    if isinstance(rows, HeldRows):
        return rows.checksum
    state = xxhash.xxh3_64()
    for chunk in chunks(rows):
        state.update(chunk.data)
    return state.intdigest()


class HeldRows:
    """A matrix in memory, whose checksum may have been computed where its values were."""

    def __init__(self, values: NDArray[Any], checksums: NDArray[np.uint64], place: int) -> None:
        """`checksums[place]` may still be on its way, as may `values`. It is 0 if unknown."""
        self.values, self._checksums, self._place = values, checksums, place

    @property
    def checksum(self) -> int:
        return self._checksums.item(self._place) or checksum_of(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        return self.values[where]


class FileRows:
    """A row-major matrix within a file. Unlike a memory map, it does not count as memory."""

    def __init__(self, file: BinaryIO, offset: int, frames: int, dim: int, dtype: DTypeLike):
        self._file, self._offset, self._frames, self._dim = file, offset, frames, dim
        self._dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        first, stop, _ = where.indices(self._frames)
        values = np.empty((max(0, stop - first), self._dim), self._dtype)
        self.read_into(values, first)
        return values

    def read_into(self, values: NDArray[Any], first: int = 0) -> None:
        rest = values.reshape(-1).view(np.uint8).data
        offset = self._offset + first * self._dim * self._dtype.itemsize
        while rest:
            count = os.preadv(self._file.fileno(), [rest], offset)
            if count == 0:
                raise EOFError(f"{self._file.name} ends at byte {offset}, within its features.")
            rest, offset = rest[count:], offset + count
