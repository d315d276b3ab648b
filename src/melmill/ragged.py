"""A batch without padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Ragged:
    """Item `i` is `data[starts[i] : starts[i] + lengths[i]]`; items may overlap or leave gaps.

    Audio is int16, or float32 with a full scale of 1. Features are float32, a row to a frame.
    The bounds stay on the host, so that using them never waits for the device.
    """

    data: torch.Tensor
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def packed(cls, data: torch.Tensor, lengths: ArrayLike) -> Self:
        """Items that lie end to end."""
        sizes = np.asarray(lengths, np.int64)
        return cls(data, np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def join(cls, items: Sequence[torch.Tensor]) -> Self:
        return cls.packed(torch.cat(list(items)), [len(item) for item in items])

    def select(self, which: ArrayLike) -> Self:
        """Some of the items, over the same data."""
        index = np.asarray(which)
        return type(self)(self.data, self.starts[index], self.lengths[index])

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[torch.Tensor]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.data[start : start + length]
