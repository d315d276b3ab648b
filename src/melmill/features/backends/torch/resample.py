"""Resampling. A block is folded into strips of whole periods, which share their weights."""

from functools import lru_cache, partial

import numpy as np
import torch

from melmill.features.backends.torch.blocks import Signal, signals
from melmill.features.backends.torch.sparse import SparseMatrix
from melmill.features.filters import Floats, Sinc
from melmill.features.ragged import Excerpts

STRIP_OUTPUTS = 256
BLOCK_OUTPUTS = 16384
LEAST_STRIPS = 4
MOST_DENSE_WEIGHTS = 1 << 20
"""torchaudio's kernel is mostly zeros for an awkward ratio: 1 GB of them from 16,001 Hz."""


def resample(excerpts: Excerpts, sinc: Sinc) -> torch.Tensor:
    device = excerpts.held.data.device
    result = torch.empty(int(excerpts.counts.sum()), dtype=torch.float32, device=device)
    for _, signal in signals(excerpts, result):
        if sinc.inputs == sinc.outputs:
            signal.outputs.copy_(signal.read(signal.first, len(signal.outputs)))
        else:
            resampler = _resampler(sinc, device)
            signal.fill(resampler.size, resampler.size, partial(resampler.block, signal))
    return result


class _Resampler:
    def __init__(self, sinc: Sinc, device: torch.device) -> None:
        periods = -(-STRIP_OUTPUTS // sinc.outputs)
        output = np.arange(periods * sinc.outputs)
        inputs = (sinc.first_input(output) - sinc.first_input(0))[:, None] + np.arange(sinc.taps)
        weights = np.tile(_live_weights(sinc).ravel(), periods)
        self.matrix = SparseMatrix(inputs.ravel(), weights, np.full(len(output), sinc.taps), device)
        self.sinc = sinc
        self.step, self.span = periods * sinc.inputs, int(inputs.max()) + 1
        self.strip_outputs = len(output)
        self.size = max(BLOCK_OUTPUTS // len(output), LEAST_STRIPS) * len(output)

    def block(self, signal: Signal, first: int, count: int) -> torch.Tensor:
        inputs = (count // self.strip_outputs - 1) * self.step + self.span
        samples = signal.read(self.sinc.first_input(first), inputs)
        return (self.matrix @ samples.unfold(0, self.span, self.step).T).T.flatten()


def _live_weights(sinc: Sinc) -> Floats:
    """From torchaudio's own kernel, built in float64, wherever that has a sensible size."""
    if sinc.outputs * (sinc.inputs + sinc.taps) > MOST_DENSE_WEIGHTS:
        return sinc.weights()
    from torchaudio.transforms import Resample

    theirs = Resample(sinc.inputs, sinc.outputs, dtype=torch.float64)
    columns = (
        theirs.width + sinc.first_input(np.arange(sinc.outputs))[:, None] + np.arange(sinc.taps)
    )
    kernel = theirs.kernel[:, 0].numpy()
    return np.take_along_axis(kernel, columns.clip(0, kernel.shape[1] - 1), axis=1)


_resampler = lru_cache(maxsize=32)(_Resampler)
