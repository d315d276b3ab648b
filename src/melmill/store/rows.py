"""Feature matrices that may be too large for memory, and so are taken a chunk at a time."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, Protocol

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
    state = xxhash.xxh3_64()
    for chunk in chunks(rows):
        state.update(chunk.data)
    return state.intdigest()


class Matrices(NamedTuple):
    """Some utterances of a shard, each a stretch of `values`."""

    rows: NDArray[np.int64]
    starts: NDArray[np.int64]
    frames: NDArray[np.int64]
    values: Rows
    """An array, unless this is one utterance that is too long for memory."""
    known: NDArray[np.uint64]
    """Checksums that were computed where the values were, or 0."""

    @classmethod
    def long(cls, row: int, values: Rows) -> "Matrices":
        rows, starts, frames = np.array([[row], [0], [len(values)]])
        return cls(rows, starts, frames, values, np.zeros(1, np.uint64))

    def select(self, which: NDArray[np.bool_]) -> "Matrices":
        rows, starts, frames, values, known = self
        return Matrices(rows[which], starts[which], frames[which], values, known[which])

    def checksums(self) -> NDArray[np.uint64]:
        result, values = self.known.copy(), self.values
        for at in np.flatnonzero(result == 0):
            own = slice(self.starts[at], self.starts[at] + self.frames[at])
            result[at] = checksum_of(values[own] if isinstance(values, np.ndarray) else values)
        return result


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
