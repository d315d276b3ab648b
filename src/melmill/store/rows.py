"""Feature matrices that may be too large for memory, and so are taken a chunk at a time."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from melmill.features import lilcom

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
    bounds: NDArray[np.int64] | None = None
    """If `values` are the bytes of lilcom's chunks: where each begins, and the last ends."""

    @classmethod
    def long(cls, row: int, values: Rows) -> "Matrices":
        rows, starts, frames = np.array([[row], [0], [len(values)]])
        return cls(rows, starts, frames, values, np.zeros(1, np.uint64))

    @classmethod
    def compact(
        cls, rows: lilcom.Integers, frames: lilcom.Integers, content: Rows, bounds: lilcom.Integers
    ) -> "Matrices":
        starts = bounds[lilcom.bounds_of(lilcom.chunk_count(frames))[:-1]]
        return cls(rows, starts, frames, content, np.zeros(len(rows), np.uint64), bounds)

    @property
    def ends(self) -> NDArray[np.int64]:
        if self.bounds is None:
            return self.starts + self.frames
        return lilcom.ends_of(self.bounds, self.starts, self.frames)

    def chunk_sizes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Of compact values: the row of each chunk, and its bytes."""
        assert self.bounds is not None
        places = lilcom.chunk_places(self.bounds, self.starts, self.frames)
        return self.rows.repeat(lilcom.chunk_count(self.frames)), np.diff(self.bounds)[places]

    def select(self, which: NDArray[np.bool_]) -> "Matrices":
        rows, starts, frames, values, known, bounds = self
        return Matrices(rows[which], starts[which], frames[which], values, known[which], bounds)

    def checksums(self) -> NDArray[np.uint64]:
        result, values = self.known.copy(), self.values
        if not isinstance(values, np.ndarray):
            return np.array([checksum_of(values) for _ in self.rows], np.uint64)
        unknown = np.flatnonzero(result == 0)
        spans = zip(self.starts[unknown].tolist(), self.ends[unknown].tolist(), strict=True)
        result[unknown] = [xxhash.xxh3_64_intdigest(values[a:b].data) for a, b in spans]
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
