"""Batches as one flat tensor and the bounds of their items."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = Any
"""A tensor, or what a launcher has in its place. On the CPU it may be NumPy's."""

BLOCK_FRAMES = 2048
"""Numba and torch start running sums afresh this often, which bounds their error and memory."""


def dtype_of(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Ragged:
    """Item `i` is `data[starts[i] : starts[i] + lengths[i]]`; items may overlap or leave gaps.

    Audio is int16, or float32 with a full scale of 1. Features are float32, a row to a frame.
    The bounds stay on the host, so that using them never waits for the device.
    """

    data: Array
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    used: Array | None = None
    """In a padded batch, the true lengths, on the device. `lengths` is then the room for each.

    The frontend reads no padding, and pads its results with zeros. The methods here see the room.
    """

    @classmethod
    def packed(cls, data: Array, lengths: ArrayLike, used: Array | None = None) -> Self:
        """Items that lie end to end."""
        sizes = np.asarray(lengths, np.int64)
        return cls(data, np.cumsum(sizes) - sizes, sizes, used)

    @classmethod
    def padded(cls, data: Array, starts: NDArray[np.int64], width: int, used: Array) -> Self:
        """`used` is clamped, since checking it would wait for the device."""
        return cls(data, starts, np.full(len(starts), width, np.int64), used.long().clamp(0, width))

    @classmethod
    def join(cls, items: Sequence[Array]) -> Self:
        import torch

        return cls.packed(torch.cat(list(items)), [len(item) for item in items])

    def compact(self) -> Self:
        """The same items end to end, copied only if they do not lie so already."""
        if np.array_equal(self.starts, np.cumsum(self.lengths) - self.lengths):
            return self.packed(self.data[: int(self.lengths.sum())], self.lengths)
        return self.join(list(self))

    def unpadded(self) -> Self:
        """Waits for the device, if that holds the lengths."""
        if self.used is None:
            return self
        return type(self)(self.data, self.starts, self.used.cpu().numpy())

    def select(self, which: ArrayLike) -> Self:
        """Some of the items, over the same data."""
        index = np.asarray(which)
        return type(self)(self.data, self.starts[index], self.lengths[index])

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Array]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.data[start : start + length]


@dataclass(frozen=True)
class Excerpts:
    """Stretches of longer signals, and which of each signal's outputs to compute from them.

    A batch holds every signal whole; a stream holds only what its next outputs need.
    """

    held: Ragged
    origins: NDArray[np.int64]
    """Where in its signal each held item begins."""
    totals: NDArray[np.int64]
    """The length of each signal, as far as it is known."""
    firsts: NDArray[np.int64]
    """The first output wanted of each signal."""
    counts: NDArray[np.int64]
    """How many outputs are wanted of each."""
    used: Array | None = None
    """If `held` is a padded batch of whole signals: the true counts, as in `Ragged.used`."""

    @classmethod
    def whole(cls, audio: Ragged, counts: ArrayLike, used: Array | None = None) -> Self:
        zeros = np.zeros(len(audio), np.int64)
        return cls(audio, zeros, audio.lengths, zeros, np.asarray(counts, np.int64), used)

    def unpadded(self) -> Self:
        """Waits for the device, if that holds the lengths."""
        if self.used is None:
            return self
        return self.whole(self.held.unpadded(), self.used.cpu().numpy())
