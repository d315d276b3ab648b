"""Resampling: a matrix product for ordinary ratios, tap by tap for awkward ones."""

from functools import lru_cache, partial

import numpy as np
import torch

from melmill.filters import Sinc
from melmill.portable.blocks import Signal, product, signals
from melmill.ragged import Excerpts

BLOCK_OUTPUTS = 16384
MATRIX_COLUMNS = 32
"""A product with fewer columns wastes the vector units, so short periods are laid side by side."""
MOST_DENSE_WEIGHTS = 1 << 20
"""Beyond this, nearly all of torchaudio's matrix is zeros: 1 GB of them for 16,001 Hz."""


def resample(excerpts: Excerpts, sinc: Sinc) -> torch.Tensor:
    device = excerpts.held.data.device
    result = torch.empty(int(excerpts.counts.sum()), dtype=torch.float32, device=device)
    for _, signal in signals(excerpts, result):
        if sinc.inputs == sinc.outputs:
            signal.outputs.copy_(signal.read(signal.first, len(signal.outputs)))
        else:
            method = _method(sinc, device)
            signal.fill(method.size, partial(method.block, signal))
    return result


class _Dense:
    """torchaudio's kernel. Its convolution would round by length, and in TF32 on a GPU."""

    def __init__(self, sinc: Sinc, device: torch.device) -> None:
        from torchaudio.transforms import Resample

        resampler = Resample(sinc.inputs, sinc.outputs, dtype=torch.float64)
        kernel = resampler.kernel[:, 0].T
        periods = -(-MATRIX_COLUMNS // sinc.outputs)
        shifted = [
            torch.nn.functional.pad(
                kernel, (0, 0, i * sinc.inputs, (periods - 1 - i) * sinc.inputs)
            )
            for i in range(periods)
        ]
        self.matrix = torch.cat(shifted, dim=1).float().contiguous().to(device)
        self.sinc = sinc
        self.margin: int = resampler.width
        self.step = periods * sinc.inputs
        self.rows = -(-BLOCK_OUTPUTS // self.matrix.shape[1])
        self.size = self.rows * self.matrix.shape[1]

    def block(self, signal: Signal, first: int) -> torch.Tensor:
        start = first // self.sinc.outputs * self.sinc.inputs - self.margin
        samples = signal.read(start, (self.rows - 1) * self.step + len(self.matrix))
        rows = samples.unfold(0, len(self.matrix), self.step).contiguous()
        return product(rows, self.matrix).flatten()


class _Sparse:
    """Only the taps that are not zero. A block is a whole number of periods."""

    def __init__(self, sinc: Sinc, device: torch.device) -> None:
        self.sinc = sinc
        self.size = -(-BLOCK_OUTPUTS // 2 // sinc.outputs) * sinc.outputs
        output = np.arange(self.size)
        weights = sinc.weights()[output % sinc.outputs]
        self.weights = torch.tensor(weights, dtype=torch.float32, device=device)
        offsets = sinc.first_input(output) - sinc.first_input(0)
        self.offsets = torch.tensor(offsets, device=device)
        self.span = int(offsets[-1]) + sinc.taps

    def block(self, signal: Signal, first: int) -> torch.Tensor:
        samples = signal.read(self.sinc.first_input(first), self.span)
        taps = samples.unfold(0, self.sinc.taps, 1).index_select(0, self.offsets)
        return taps.mul_(self.weights).sum(dim=1)


@lru_cache(maxsize=32)
def _method(sinc: Sinc, device: torch.device) -> _Dense | _Sparse:
    dense_weights = sinc.outputs * (sinc.inputs + sinc.taps)
    return (_Dense if dense_weights <= MOST_DENSE_WEIGHTS else _Sparse)(sinc, device)
