"""Samples to features, before their type's `finish`."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.features.backends.torch import dither
from melmill.features.backends.torch.blocks import Signal, signals
from melmill.features.backends.torch.frames import moments
from melmill.features.backends.torch.sparse import SparseMatrix
from melmill.features.backends.torch.spectrum import MelEnergies
from melmill.features.backends.torch.utterances import normalized
from melmill.features.ragged import Excerpts, Ragged
from melmill.features.types import FeatureType

CPU_FRAME_STEP = 32
"""Blocks are whole multiples of the number of frames that an FFT library may take at once."""


def features(
    excerpts: Excerpts,
    options: FeatureType,
    keys: NDArray[np.uint64],
    warps: NDArray[np.float64],
) -> torch.Tensor:
    device = excerpts.held.data.device
    if options.normalize_utterance:
        frames = Ragged.packed(features(excerpts, options.framewise, keys, warps), excerpts.counts)
        for item, own in zip(frames, moments(frames), strict=True):
            item.copy_(normalized(item, own, options))
        return frames.data
    if options.preemphasize_signal and len(warps):
        emphasized = [_emphasized(item, options.preemphasis) for item in excerpts.held]
        excerpts = replace(excerpts, held=Ragged.join(emphasized))
    if len(warps) and _is_plain(excerpts, options, warps):
        return _blocks(options, float(warps[0]), device).whole(excerpts)
    shape = (int(excerpts.counts.sum()), options.dim)
    result = torch.empty(shape, dtype=torch.float32, device=device)
    with torch.inference_mode():  # makes each view cheaper
        for index, signal in signals(excerpts, result):
            blocks = _blocks(options, float(warps[index]), device)
            size = blocks.energies.block_frames
            step = CPU_FRAME_STEP if result.is_cpu else size  # cuFFT may choose by the count
            signal.fill(size, step, partial(blocks.block, signal, int(keys[index])))
    return result


def _emphasized(held: torch.Tensor, coefficient: float) -> torch.Tensor:
    """Where this is not the start of the signal, no frame takes the first sample."""
    samples = held / 32768 if held.dtype == torch.int16 else held.clone()
    samples[1:] -= samples[:-1] * coefficient
    return samples


def _is_plain(excerpts: Excerpts, options: FeatureType, warps: NDArray[np.float64]) -> bool:
    is_whole = not excerpts.firsts.any() and (excerpts.held.lengths == excerpts.totals).all()
    is_alike = not options.dither and (warps == warps[0]).all()
    return bool(is_whole and is_alike and _is_compiled(options, excerpts.held.data.device))


def _is_compiled(options: FeatureType, device: torch.device) -> bool:
    is_400 = options.fft_size == 400 and not options.is_classic
    return device.type == "cpu" and (options.fft_size.bit_count() == 1 or is_400)


class _Blocks:
    def __init__(self, options: FeatureType, warp: float, device: torch.device) -> None:
        self.options, self.energies, self.dct = options, _mel_energies(options, warp, device), None
        if (projection := options.projection()) is not None:
            self.dct = SparseMatrix.from_dense(projection.T, device)

    def whole(self, excerpts: Excerpts) -> torch.Tensor:
        """What `block` gives, for a whole batch in a few calls."""
        total = int(excerpts.counts.sum())
        room = total + -total % CPU_FRAME_STEP or CPU_FRAME_STEP
        energies = self.energies.of_batch(excerpts.held, excerpts.counts, room)
        return self._columns(*energies)[:total].contiguous()

    def block(self, signal: Signal, key: int, first: int, count: int) -> torch.Tensor:
        options = self.options
        samples, hop = self._samples(signal, first, count), options.hop
        if options.dither:  # frames no longer share samples, so they lie end to end
            numbers = torch.arange(first, first + count, device=samples.device)
            noise = dither.noise(key, numbers, options.window).mul_(options.dither)
            samples = noise.add_(samples.unfold(0, options.window, hop)).flatten()
            hop = options.window
        return self._columns(*self.energies(samples, hop))

    def _columns(self, values: torch.Tensor, energy: torch.Tensor) -> torch.Tensor:
        options = self.options
        if options.use_log_fbank:
            if options.log_offset:
                values += options.log_offset
            values.clamp_(min=options.mel_floor)
            values = values.log10_() if options.log10 else values.log_()
            if options.log_factor != 1:
                values *= options.log_factor
        if self.dct is not None:
            values = (self.dct @ values.T).T
        if options.energy_column is None:
            return values

        energy = energy.clamp_(min=options.least_energy).log_()[:, None]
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
        if options.pad_mode == "zeros":
            return samples
        low = max(start, options.frame_start(signal.first))
        last = min(first + count, signal.first + len(signal.outputs)) - 1
        high = options.frame_start(last) + options.window
        for begin, end in ((low, min(high, 0)), (max(low, signal.total), high)):
            if begin < end:
                inside = options.mirrored(np.arange(begin, end), signal.total)
                samples[begin - start : end - start] = signal.pick(inside, options.sample_scale)
        return samples


def _mel_energies(options: FeatureType, warp: float, device: torch.device) -> Any:
    if _is_compiled(options, device):
        from melmill.features.backends.numba import spectrum

        return spectrum.MelEnergies(options, warp)
    return MelEnergies(options, warp, device)


_blocks = lru_cache(maxsize=64)(_Blocks)
