"""Reading excerpts, and filling their outputs, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.features.ragged import Excerpts, Ragged


@dataclass(frozen=True)
class Signal:
    """One excerpt, and the place for its outputs."""

    held: torch.Tensor
    origin: int
    total: int
    first: int
    outputs: torch.Tensor

    def read(self, start: int, count: int, scale: float = 1.0) -> torch.Tensor:
        """Float32 samples, zero where none is held. If all are held, this may be a view."""
        offset, scale = start - self.origin, self._scale(scale)
        low, high = max(offset, 0), min(offset + count, self.held.shape[0])
        if high - low == count:
            samples = self.held[low:high].float()
        else:
            samples = torch.zeros(count, dtype=torch.float32, device=self.held.device)
            if low < high:
                samples[low - offset : high - offset] = self.held[low:high]
        return samples if scale == 1 else samples * scale

    def pick(self, positions: NDArray[np.int64], scale: float) -> torch.Tensor:
        index = torch.from_numpy(positions - self.origin).to(self.held.device)
        return self.held.index_select(0, index).float().mul_(self._scale(scale))

    def fill(self, size: int, step: int, compute: Callable[[int, int], torch.Tensor]) -> None:
        """`compute(first, count)` gives up to `size` outputs. Both are multiples of `step`."""
        end = self.first + len(self.outputs)
        for block in range(self.first - self.first % step, end, size):
            low, high = max(block, self.first), min(block + size, end)
            outputs = compute(block, -((block - high) // step) * step)
            self.outputs[low - self.first : high - self.first] = outputs[low - block : high - block]

    def _scale(self, scale: float) -> float:
        return scale / 32768 if self.held.dtype == torch.int16 else scale


def signals(excerpts: Excerpts, outputs: torch.Tensor) -> Iterator[tuple[int, Signal]]:
    """The excerpts of which any output is wanted, each with its index."""
    bounds = (excerpts.origins.tolist(), excerpts.totals.tolist(), excerpts.firsts.tolist())
    places = Ragged.packed(outputs, excerpts.counts)
    for index, fields in enumerate(zip(excerpts.held, *bounds, places, strict=True)):
        if excerpts.counts[index]:
            yield index, Signal(*fields)
