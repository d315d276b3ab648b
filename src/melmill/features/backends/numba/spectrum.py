"""Samples to the energies of mel filters, for an FFT whose size is a power of two.

Each lane takes its own stretch of the frames, so the code reads as if for one frame at a time.
"""

from typing import Any

import numba
import numpy as np
import torch

from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.backends.numba.simd import LANES, get, put, spread
from melmill.features.ragged import Ragged
from melmill.features.types import FeatureType

_BLOCK_FRAMES = 1024  # spreads the cost of a call, yet stays in the cache


class MelEnergies:
    """The twin of `torch.spectrum.MelEnergies`."""

    block_frames = _BLOCK_FRAMES

    def __init__(self, options: FeatureType, warp: float) -> None:
        self._options, bins = options, options.fft_size // 2
        self._window = options.window_weights().astype(np.float32)
        roots = np.exp(-1j * np.pi * np.arange(bins) / bins)
        self._roots = roots.astype(np.complex64).view(np.float32).reshape(bins, 2)
        bits = bins.bit_length() - 1
        self._places = np.array([int(f"{k:0{bits}b}"[::-1], 2) for k in range(bins)])
        self._bank = np.ascontiguousarray(options.mel_bank(warp).T, np.float32)
        self._spans = np.array([np.flatnonzero(row)[[0, -1]] for row in self._bank])

    def __call__(self, samples: torch.Tensor, hop: int) -> tuple[torch.Tensor, torch.Tensor]:
        frames = 1 + (len(samples) - len(self._window)) // hop
        signal = Ragged.packed(samples, [len(samples)])
        return self._energies(signal, np.array([frames]), frames, 1.0, 0, hop)

    def of_batch(
        self, audio: Ragged, counts: Array, room: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Of whole signals, end to end, and then zeros up to `room` frames."""
        options = self._options
        scale = options.sample_scale / (32768 if audio.data.dtype == torch.int16 else 1)
        return self._energies(audio, counts, room, scale, options.frame_start(0), options.hop)

    def _energies(
        self, audio: Ragged, counts: Array, room: int, scale: float, first: int, hop: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        options, data = self._options, audio.data.numpy()
        values, energies = np.empty((room, len(self._bank)), np.float32), np.zeros(room, np.float32)
        values[counts.sum() :] = 0
        kinds = (data if data.dtype == kind else np.empty(0, kind) for kind in ("int16", "float32"))
        items = np.stack([audio.starts, audio.lengths, counts], axis=1)
        framing = hop, self._window, options.preemphasis, options.removes_dc, options.raw_energy
        filtering = self._roots, self._places, self._bank, self._spans, options.use_power
        edges = scale, first, options.repeats_edge
        _compute_items(*kinds, items, *edges, *framing, *filtering, values, energies)
        return torch.from_numpy(values), torch.from_numpy(energies)


@inner
def _rows(count: int) -> Array:
    """Zeros, with each row on a cache line of its own."""
    space = np.zeros((count + 1) * LANES, np.float32)
    first = -np.intp(space.ctypes.data // 4) % LANES
    return space[first : first + count * LANES].reshape(count, LANES)


@inner
def _deal(samples: Array, step: int, length: int) -> Array:
    """Each lane gets `length` samples, from `step` further on than the lane before."""
    signal = _rows(length)
    for first in range(0, length, 256):  # in pieces that stay in the nearest cache
        for lane in range(LANES):
            piece = samples[lane * step + first : lane * step + min(first + 256, length)]
            rows = signal[first:]
            for i in range(len(piece)):
                rows[i, lane] = piece[i]
    return signal


@inner
def _load_frame(
    frame: Array, window: Array, preemphasis: float, remove_dc: bool, raw_energy: bool, z: Array
) -> Any:
    """Fills `z`, and returns the energy."""
    origin = mean = energy = zero = spread(0)
    if remove_dc:  # measured from the first sample, a constant signal gives exactly zero
        origin = get(frame, 0)
        for i in range(len(window)):
            mean = mean + (get(frame, i) - origin)
        mean = mean / spread(len(window))
    before = get(frame, 0) - origin - mean
    for i in range(len(window)):
        centred = get(frame, i) - origin - mean
        windowed = (centred - spread(preemphasis) * before) * spread(window[i])
        put(z, i, windowed)
        measured, before = centred if raw_energy else windowed, centred
        energy = energy + measured * measured
    for i in range(len(window), len(z)):
        put(z, i, zero)
    return energy


@inner
def _transform(z: Array, roots: Array) -> None:
    """An FFT of pairs of rows as complex numbers, which leaves them in bit-reversed order."""
    gap, stride = len(z) // 2, 2
    while gap >= 2:
        for k in range(gap // 2):
            cos, sin = spread(roots[k * stride, 0]), spread(roots[k * stride, 1])
            for group in range(stride // 2):
                a = 2 * (k + group * gap)
                ar, ai, br, bi = get(z, a), get(z, a + 1), get(z, a + gap), get(z, a + gap + 1)
                put(z, a, ar + br)
                put(z, a + 1, ai + bi)
                put(z, a + gap, (ar - br) * cos - (ai - bi) * sin)
                put(z, a + gap + 1, (ar - br) * sin + (ai - bi) * cos)
        gap, stride = gap // 2, stride * 2


@inner
def _power(z: Array, roots: Array, places: Array, power: Array) -> None:
    """The real signal's spectrum is that of its even samples plus, turned, that of its odd ones."""
    bins = len(power)
    for k in range(bins):
        a, b = 2 * places[k], 2 * places[(bins - k) & (bins - 1)]
        ar, ai, br, bi = get(z, a), get(z, a + 1), get(z, b), get(z, b + 1)
        cos, sin = spread(roots[k, 0]), spread(roots[k, 1])
        real = ar + br + (ai + bi) * cos + (ar - br) * sin
        imaginary = ai - bi + (ai + bi) * sin - (ar - br) * cos
        put(power, k, (real * real + imaginary * imaginary) * spread(0.25))


@inner
def _filter(spectrum: Array, bank: Array, spans: Array, sums: Array) -> None:
    for index in range(len(bank)):
        total, weights = spread(0), bank[index]
        for k in range(spans[index, 0], spans[index, 1] + 1):
            total = total + spread(weights[k]) * get(spectrum, k)
        put(sums, index, total)


@inner
def _compute(
    samples: Array,
    hop: int,
    window: Array,
    preemphasis: float,
    remove_dc: bool,
    raw_energy: bool,
    roots: Array,
    places: Array,
    bank: Array,
    spans: Array,
    use_power: bool,
    values: Array,
    energies: Array,
) -> None:
    turns, columns = -(-len(values) // LANES), len(bank)
    signal = _deal(samples, turns * hop, (turns - 1) * hop + len(window))
    z, spectrum, sums = _rows(2 * len(roots)), _rows(len(roots)), _rows(columns + 1)
    for turn in range(turns):
        energy = _load_frame(signal[turn * hop :], window, preemphasis, remove_dc, raw_energy, z)
        put(sums, columns, energy)
        _transform(z, roots)
        _power(z, roots, places, spectrum)
        if not use_power:
            np.sqrt(spectrum, spectrum)
        _filter(spectrum, bank, spans, sums)
        for lane, frame in enumerate(range(turn, len(values), turns)):
            energies[frame], row = sums[columns, lane], values[frame]
            for column in range(columns):
                row[column] = sums[column, lane]


@inner
def _gather(signal: Array, start: int, scale: float, repeat_edge: bool, samples: Array) -> None:
    """From `start` on, mirrored beyond the signal's ends as `lengths.mirrored` does."""
    low = min(max(-start, 0), len(samples))
    high = max(min(len(signal) - start, len(samples)), low)
    inside, within = signal[start + low :][: high - low], samples[low:high]
    for i in range(len(inside)):
        within[i] = np.float32(inside[i]) * scale
    period = max(2 * (len(signal) - 1 + repeat_edge), 1)
    for begin, end in ((0, low), (high, len(samples))):
        for i in range(begin, end):
            distance = abs(2 * ((start + i) % period) - period + repeat_edge)
            samples[i] = np.float32(signal[(period - repeat_edge - distance) // 2]) * scale


@compiled(
    *(array("int16"), array("float32"), array("int64", 2), numba.float32, numba.intp, numba.bool_),
    *(numba.intp, array("float32"), numba.float32, numba.bool_, numba.bool_),
    *(array("float32", 2), array("int64"), array("float32", 2), array("int64", 2), numba.bool_),
    *(array("float32", 2, writable=True), array("float32", writable=True)),
)
def _compute_items(
    shorts: Array,
    floats: Array,
    items: Array,
    scale: float,
    first_sample: int,
    repeat_edge: bool,
    hop: int,
    window: Array,
    preemphasis: float,
    remove_dc: bool,
    raw_energy: bool,
    roots: Array,
    places: Array,
    bank: Array,
    spans: Array,
    use_power: bool,
    values: Array,
    energies: Array,
) -> None:
    """One of `shorts` and `floats` is empty. An item is a start, a length and a count of frames."""
    framing = hop, window, preemphasis, remove_dc, raw_energy
    done = 0
    for start, length, frames in items:
        for first in range(0, frames, _BLOCK_FRAMES):
            count, at = min(_BLOCK_FRAMES, frames - first), first_sample + first * hop
            samples = np.empty((count - 1) * hop + len(window), np.float32)
            if len(shorts):
                _gather(shorts[start : start + length], at, scale, repeat_edge, samples)
            else:
                _gather(floats[start : start + length], at, scale, repeat_edge, samples)
            own = values[done : done + count], energies[done : done + count]
            _compute(samples, *framing, roots, places, bank, spans, use_power, *own)
            done += count
