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

CPU_BLOCK_FRAMES = 512
"""Spreads torch's cost for each call, yet stays in the cache. On a Xeon, 128 is 13% slower."""
CPU_FRAME_STEP = 32
"""Blocks are whole multiples of the number of frames that an FFT library may take at once."""
GPU_BLOCK_FRAMES = 2048
"""Always this many, since cuFFT may choose its algorithm by the count."""


def features(
    excerpts: Excerpts,
    options: FeatureOptions,
    keys: NDArray[np.uint64],
    warps: NDArray[np.float64],
) -> torch.Tensor:
    device = excerpts.held.data.device
    shape = (int(excerpts.counts.sum()), options.dim)
    result = torch.empty(shape, dtype=torch.float32, device=device)
    size, step = (CPU_BLOCK_FRAMES, CPU_FRAME_STEP) if result.is_cpu else (GPU_BLOCK_FRAMES,) * 2
    padded = result.new_zeros(size, options.fft_size)  # this call's own: threads share extractors
    with torch.inference_mode():  # makes each view cheaper
        for index, signal in signals(excerpts, result):
            extractor = _extractor(options, float(warps[index]), device)
            signal.fill(size, step, partial(extractor.block, signal, int(keys[index]), padded))
    return result


class _Extractor:
    def __init__(self, options: FeatureOptions, warp: float, device: torch.device) -> None:
        self.options = options
        self.window = torch.tensor(filters.window(options), dtype=torch.float32, device=device)
        self.preemphasis = float(np.float32(options.preemphasis))
        self.first_sample_counts = bool(filters.window(options)[0])
        self.bank = SparseMatrix.from_dense(filters.mel_bank(options, warp).T, device)
        self.dct = None
        if options.type == "mfcc":
            self.dct = SparseMatrix.from_dense(filters.cepstral_matrix(options).T, device)

    def block(
        self, signal: Signal, key: int, padded: torch.Tensor, first: int, count: int
    ) -> torch.Tensor:
        options, padded = self.options, padded[:count]
        samples, hop = self._samples(signal, first, count), options.hop
        if options.dither:  # frames no longer share samples, so they lie end to end
            numbers = torch.arange(first, first + count, device=samples.device)
            noise = dither.noise(key, numbers, options.window).mul_(options.dither)
            samples = noise.add_(samples.unfold(0, options.window, hop)).flatten()
            hop = options.window
        frames = samples.unfold(0, options.window, hop)
        mean = frames.mean(dim=1, keepdim=True) if options.removes_dc else frames.new_zeros(1)
        windowed = self._emphasize(samples, hop, mean, padded[:, : options.window])
        windowed.mul_(self.window)
        values = self._from_spectrum(torch.fft.rfft(padded))
        if options.energy_column is None:
            return values

        energy = (frames - mean if options.raw_energy else windowed).square().sum(1, keepdim=True)
        energy.clamp_(min=options.least_energy).log_()
        if self.dct is not None:
            values = values[:, :-1] if options.htk_compat else values[:, 1:]
        return torch.cat([values, energy] if options.htk_compat else [energy, values], dim=1)

    def _samples(self, signal: Signal, first: int, count: int) -> torch.Tensor:
        """Everything under a block of frames, mirrored as far as the wanted frames reach."""
        options = self.options
        start = options.frame_start(first)
        samples = signal.read(
            start, (count - 1) * options.hop + options.window, options.sample_scale
        )
        low = max(start, options.frame_start(signal.first))
        last = min(first + count, signal.first + len(signal.outputs)) - 1
        high = options.frame_start(last) + options.window
        for begin, end in ((low, min(high, 0)), (max(low, signal.total), high)):
            if begin < end:
                inside = options.mirrored(np.arange(begin, end), signal.total)
                samples[begin - start : end - start] = signal.pick(inside, options.sample_scale)
        return samples

    def _emphasize(
        self, samples: torch.Tensor, hop: int, mean: torch.Tensor, out: torch.Tensor
    ) -> torch.Tensor:
        """Overlapping frames share the pre-emphasis, so the mean is taken off after it."""
        window, coefficient = self.options.window, self.preemphasis
        if not coefficient:
            return torch.sub(samples.unfold(0, window, hop), mean, out=out)
        # One fused operation rounds once, as `offset` does, so a constant signal gives zero.
        emphasized = torch.sub(samples[1:], samples[:-1], alpha=coefficient)
        offset = mean * (1 - coefficient)
        torch.sub(emphasized.unfold(0, window - 1, hop), offset, out=out[:, 1:])
        if self.first_sample_counts:
            first = samples.unfold(0, window, hop)[:, :1]
            torch.mul(first - mean, 1 - coefficient, out=out[:, :1])
        return out

    def _from_spectrum(self, spectrum: torch.Tensor) -> torch.Tensor:
        options = self.options
        parts = torch.view_as_real(spectrum)
        squares = parts.mul_(parts).permute(2, 1, 0)
        power = self.window.new_empty(squares.shape[1:])  # a row for each bin
        torch.add(*squares.unbind(), out=power)
        values = self.bank @ (power if options.use_power else power.sqrt_())
        if options.use_log_fbank:
            values.clamp_(min=options.mel_floor)
            values = values.log10_() if options.type == "whisper" else values.log_()
        return (values if self.dct is None else self.dct @ values).T


_extractor = lru_cache(maxsize=64)(_Extractor)
