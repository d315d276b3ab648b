"""Reading excerpts, and filling their outputs, a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from melmill.ragged import Excerpts, Ragged


@dataclass(frozen=True)
class Signal:
    """One excerpt, and the place for its outputs."""

    held: torch.Tensor
    origin: int
    total: int
    first: int
    outputs: torch.Tensor

    def read(self, start: int, count: int, scale: float = 1.0) -> torch.Tensor:
        """A new float32 tensor, with zeros for whatever is not held."""
        samples = torch.empty(count, dtype=torch.float32, device=self.held.device)
        offset = start - self.origin
        low, high = max(offset, 0), min(offset + count, len(self.held))
        if high - low < count:
            samples.zero_()
        if low < high:
            samples[low - offset : high - offset] = self.held[low:high]
        scale = self._scale(scale)
        return samples if scale == 1 else samples.mul_(scale)

    def pick(self, positions: torch.Tensor, scale: float) -> torch.Tensor:
        return self.held[positions - self.origin].float() * self._scale(scale)

    def fill(self, size: int, compute: Callable[[int], torch.Tensor]) -> None:
        """`compute(first)` gives the `size` outputs from `first`, a multiple of `size`."""
        end = self.first + len(self.outputs)
        for block in range(self.first - self.first % size, end, size):
            low, high = max(block, self.first), min(block + size, end)
            wanted = compute(block)[low - block : high - block]
            self.outputs[low - self.first : high - self.first] = wanted

    def _scale(self, scale: float) -> float:
        return scale / 32768 if self.held.dtype == torch.int16 else scale


def signals(excerpts: Excerpts, outputs: torch.Tensor) -> Iterator[tuple[int, Signal]]:
    """The excerpts of which any output is wanted, each with its index."""
    bounds = (excerpts.origins.tolist(), excerpts.totals.tolist(), excerpts.firsts.tolist())
    places = Ragged.packed(outputs, excerpts.counts)
    for index, fields in enumerate(zip(excerpts.held, *bounds, places, strict=True)):
        if excerpts.counts[index]:
            yield index, Signal(*fields)
