"""Samples to fbank, MFCC or Whisper's unclamped log-mel."""

from functools import lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from melmill import filters
from melmill.options import FeatureOptions
from melmill.portable import dither
from melmill.portable.blocks import Signal, signals
from melmill.portable.sparse import SparseMatrix
from melmill.ragged import Excerpts

CPU_BLOCK_FRAMES = 128
"""Few enough for every step to stay in the cache."""
GPU_BLOCK_FRAMES = 2048


def features(
    excerpts: Excerpts,
    options: FeatureOptions,
    keys: NDArray[np.uint64],
    warps: NDArray[np.float64],
) -> torch.Tensor:
    device = excerpts.held.data.device
    shape = (int(excerpts.counts.sum()), options.dim)
    result = torch.empty(shape, dtype=torch.float32, device=device)
    for index, signal in signals(excerpts, result):
        extractor = _extractor(options, float(warps[index]), device)
        # Each call has its own scratch space, so threads can share an extractor.
        padded = result.new_zeros(extractor.size, options.fft_size)
        signal.fill(extractor.size, partial(extractor.block, signal, int(keys[index]), padded))
    return result


class _Extractor:
    """Products and sums are separate operations throughout: torch fuses them only in the
    vectorized part of a loop, and where that ends depends on the number of threads."""

    def __init__(self, options: FeatureOptions, warp: float, device: torch.device) -> None:
        self.options = options
        self.size = CPU_BLOCK_FRAMES if device.type == "cpu" else GPU_BLOCK_FRAMES
        self.window = torch.tensor(filters.window(options), dtype=torch.float32, device=device)
        self.bank = SparseMatrix.from_dense(filters.mel_bank(options, warp).T, device)
        self.dct = None
        if options.type == "mfcc":
            self.dct = SparseMatrix.from_dense(filters.cepstral_matrix(options).T, device)

    def block(self, signal: Signal, key: int, padded: torch.Tensor, first: int) -> torch.Tensor:
        options = self.options
        frames = self._samples(signal, first).unfold(0, options.window, options.hop)
        if options.dither:
            numbers = torch.arange(first, first + self.size, device=frames.device)
            frames = dither.noise(key, numbers, options.window).mul_(options.dither).add_(frames)
        if options.removes_dc:
            frames = frames - frames.mean(dim=1, keepdim=True)
        windowed = self._emphasize_and_window(frames, padded[:, : options.window])
        values = self._from_spectrum(torch.fft.rfft(padded))
        if options.energy_column is None:
            return values
        energy = (frames if options.raw_energy else windowed).square().sum(dim=1, keepdim=True)
        energy.clamp_(min=options.least_energy).log_()
        if self.dct is not None:
            values = values[:, :-1] if options.htk_compat else values[:, 1:]
        return torch.cat([values, energy] if options.htk_compat else [energy, values], dim=1)

    def _samples(self, signal: Signal, first: int) -> torch.Tensor:
        """Everything under a block of frames, mirrored as far as the wanted frames reach."""
        options = self.options
        start = options.frame_start(first)
        span = (self.size - 1) * options.hop + options.window
        samples = signal.read(start, span, options.sample_scale)
        low = max(start, options.frame_start(signal.first))
        last = min(first + self.size, signal.first + len(signal.outputs)) - 1
        high = options.frame_start(last) + options.window
        for begin, end in ((low, min(high, 0)), (max(low, signal.total), high)):
            if begin < end:
                outside = torch.arange(begin, end, device=samples.device)
                inside = options.mirrored(outside, signal.total)
                samples[begin - start : end - start] = signal.pick(inside, options.sample_scale)
        return samples

    def _emphasize_and_window(self, frames: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        if not self.options.preemphasis:
            return torch.mul(frames, self.window, out=out)
        torch.mul(frames[:, :-1], -self.options.preemphasis, out=out[:, 1:])
        torch.mul(frames[:, 0], -self.options.preemphasis, out=out[:, 0])
        return out.add_(frames).mul_(self.window)

    def _from_spectrum(self, spectrum: torch.Tensor) -> torch.Tensor:
        options = self.options
        torch.view_as_real(spectrum).square_()
        power = self.window.new_empty(spectrum.T.shape)  # a row for each bin
        torch.add(spectrum.real.T, spectrum.imag.T, out=power)
        values = self.bank @ (power if options.use_power else power.sqrt_())
        if options.use_log_fbank:
            values.clamp_(min=options.mel_floor)
            values = values.log10_() if options.type == "whisper" else values.log_()
        return (values if self.dct is None else self.dct @ values).T


_extractor = lru_cache(maxsize=64)(_Extractor)
