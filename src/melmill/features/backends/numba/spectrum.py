"""Samples to the energies of mel filters.

Each lane takes its own stretch of the frames, so the code reads as if for one frame at a time.
"""

from typing import Any

import numba
import numpy as np
import torch

from melmill.features.backends.numba import fft
from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.backends.numba.simd import LANES, get, put, spread
from melmill.features.ragged import Ragged
from melmill.features.types import FeatureType

_BLOCK_FRAMES = 1024  # spreads the cost of a call, yet stays in the cache


class MelEnergies:
    """The twin of `torch.spectrum.MelEnergies`."""

    block_frames = _BLOCK_FRAMES

    def __init__(self, options: FeatureType, warp: float) -> None:
        self._options = options
        self._roots, self._places = fft.tables(options.fft_size)
        self._window = options.window_weights().astype(np.float32)
        self._bank = np.ascontiguousarray(options.mel_bank(warp).T, np.float32)
        self._spans = np.array(
            [np.flatnonzero(row)[[0, -1]] if row.any() else (0, 0) for row in self._bank]
        )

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
        edges = scale, first, options.pad_mode != "zeros", options.repeats_edge
        framing = (
            hop,
            self._window,
            options.frame_preemphasis,
            options.removes_dc,
            options.raw_energy,
        )
        filtering = self._roots, self._places, self._bank, self._spans
        level = options.use_power, options.magnitude_epsilon
        _compute_items(*kinds, items, *edges, *framing, *filtering, *level, values, energies)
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
def _magnitudes(power: Array, epsilon: float) -> None:
    for i in range(len(power)):
        power[i] = np.sqrt(power[i] + epsilon)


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
    epsilon: float,
    values: Array,
    energies: Array,
) -> None:
    turns, columns = -(-len(values) // LANES), len(bank)
    signal = _deal(samples, turns * hop, (turns - 1) * hop + len(window))
    z, spectrum, sums = _rows(len(roots)), _rows(bank.shape[1]), _rows(columns + 1)
    for turn in range(turns):
        energy = _load_frame(signal[turn * hop :], window, preemphasis, remove_dc, raw_energy, z)
        put(sums, columns, energy)
        fft.transform(z, roots)
        fft.power(z, roots, places, spectrum)
        if not use_power:
            _magnitudes(spectrum.reshape(-1), epsilon)
        _filter(spectrum, bank, spans, sums)
        for lane, frame in enumerate(range(turn, len(values), turns)):
            energies[frame], row = sums[columns, lane], values[frame]
            for column in range(columns):
                row[column] = sums[column, lane]


@inner
def _gather(
    signal: Array, start: int, scale: float, mirror: bool, repeat_edge: bool, samples: Array
) -> None:
    """From `start` on. Beyond the signal's ends lie zeros, or what `lengths.mirrored` gives."""
    low = min(max(-start, 0), len(samples))
    high = max(min(len(signal) - start, len(samples)), low)
    inside, within = signal[start + low :][: high - low], samples[low:high]
    for i in range(len(inside)):
        within[i] = np.float32(inside[i]) * scale
    period = max(2 * (len(signal) - 1 + repeat_edge), 1)
    for begin, end in ((0, low), (high, len(samples))):
        for i in range(begin, end):
            distance = abs(2 * ((start + i) % period) - period + repeat_edge)
            mirrored = np.float32(signal[(period - repeat_edge - distance) // 2])
            samples[i] = mirrored * scale if mirror else 0


@compiled(
    *(array("int16"), array("float32"), array("int64", 2)),
    *(numba.float32, numba.intp, numba.bool_, numba.bool_),
    *(numba.intp, array("float32"), numba.float32, numba.bool_, numba.bool_),
    *(array("float32", 2), array("int64"), array("float32", 2), array("int64", 2)),
    *(numba.bool_, numba.float32),
    *(array("float32", 2, writable=True), array("float32", writable=True)),
)
def _compute_items(
    shorts: Array,
    floats: Array,
    items: Array,
    scale: float,
    first_sample: int,
    mirror: bool,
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
    epsilon: float,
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
                _gather(shorts[start : start + length], at, scale, mirror, repeat_edge, samples)
            else:
                _gather(floats[start : start + length], at, scale, mirror, repeat_edge, samples)
            own = values[done : done + count], energies[done : done + count]
            _compute(samples, *framing, roots, places, bank, spans, use_power, epsilon, *own)
            done += count
