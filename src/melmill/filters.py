"""Windows, mel filters, the DCT, resampling taps and delta filters, in float64 for all backends."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from melmill.options import DeltaOptions, FeatureOptions, require

Floats = NDArray[np.float64]

ZERO_CROSSINGS = 6
ROLLOFF = 0.99
MAX_FRAME_SAMPLES = 1 << 16
MIN_LIFTER = 0.001


def check(options: FeatureOptions, warp: float | None = None) -> None:
    """Raises ConfigError unless the tables can be built."""
    for name, samples in (("frame_length", options.window), ("frame_shift", options.hop)):
        require(
            samples <= MAX_FRAME_SAMPLES,
            f"At {options.sample_rate} Hz, {name} {getattr(options, name):g} gives {samples:,} "
            f"samples, and the limit is {MAX_FRAME_SAMPLES:,}. Lower it: it is in milliseconds.",
        )
    require(
        not 0 < options.cepstral_lifter < MIN_LIFTER,
        f"cepstral_lifter is {options.cepstral_lifter}. Choose 0, or at least {MIN_LIFTER}.",
    )
    mel_bank(options, warp)


def window(options: FeatureOptions) -> Floats:
    if options.type == "whisper":
        return np.sin(np.pi * np.arange(options.window) / options.window) ** 2
    angle = 2 * np.pi * np.arange(options.window) / (options.window - 1)
    match options.window_type:
        case "povey":
            return (0.5 - 0.5 * np.cos(angle)) ** 0.85
        case "hanning":
            return 0.5 - 0.5 * np.cos(angle)
        case "hamming":
            return 0.54 - 0.46 * np.cos(angle)
        case "sine":
            return np.sin(angle / 2)
        case "blackman":
            level = options.blackman_coeff
            return level - 0.5 * np.cos(angle) + (0.5 - level) * np.cos(2 * angle)
    return np.ones(options.window)


@lru_cache(maxsize=64)
def mel_bank(options: FeatureOptions, warp: float | None = None) -> Floats:
    """Weights of shape (fft_size / 2, filters): the Nyquist bin has none. Shared, so read-only.

    `warp` overrides `options.vtln_warp`.
    """
    warp = options.vtln_warp if warp is None else warp
    hertz = np.arange(options.fft_size // 2) * options.sample_rate / options.fft_size
    if options.type == "whisper":
        require(warp == 1, "Whisper's log-mel has no VTLN. Remove the warp factors.")
        edges = _slaney_edges(options)
        bank = _triangles(hertz, edges) * 2 / (edges[2:] - edges[:-2])
    else:
        bank = _triangles(_mel(hertz), _kaldi_edges(options, warp))
    empty = np.flatnonzero(~bank.any(axis=0))
    require(
        len(empty) == 0,
        f"Of {options.num_mel_bins} mel filters, {len(empty)} cover no bin of the "
        f"{options.fft_size}-point FFT{'' if warp == 1 else f' with VTLN factor {warp:g}'}. "
        "Lower num_mel_bins, or raise frame_length or low_freq.",
    )
    bank.flags.writeable = False
    return bank


def cepstral_matrix(options: FeatureOptions) -> Floats:
    """The DCT, the lifter and HTK's order of columns in one matrix of shape (filters, cepstra)."""
    filters, order = options.num_mel_bins, np.arange(options.num_ceps)
    centres = (np.arange(filters)[:, None] + 0.5) / filters
    matrix = math.sqrt(2 / filters) * np.cos(np.pi * order * centres)
    if lifter := options.cepstral_lifter:
        matrix *= 1 + lifter / 2 * np.sin(np.pi * order / lifter)
    if options.htk_compat:
        return np.roll(matrix, -1, axis=1)
    matrix[:, 0] /= math.sqrt(2)
    return matrix


def delta_filters(options: DeltaOptions) -> Floats:
    """A row for each order from 0, over the frames up to `order * window` either side."""
    slope = np.arange(-options.window, options.window + 1.0)
    rows = [np.ones(1)]
    for _ in range(options.order):
        rows.append(np.convolve(rows[-1], slope / (slope @ slope)))
    return np.stack([np.pad(row, (len(rows[-1]) - len(row)) // 2) for row in rows])


@dataclass(frozen=True)
class Sinc:
    """torchaudio's default resampling filter, which turns `inputs` samples into `outputs`."""

    inputs: int
    outputs: int

    @classmethod
    def between(cls, source: int, target: int) -> Self:
        require(source > 0 and target > 0, f"Cannot resample from {source} Hz to {target} Hz.")
        common = math.gcd(source, target)
        return cls(int(source) // common, int(target) // common)

    @property
    def cutoff(self) -> float:
        """As a share of the input's Nyquist frequency."""
        return ROLLOFF * min(1, self.outputs / self.inputs)

    @property
    def taps(self) -> int:
        """How many consecutive inputs can matter to one output."""
        return 1 if self.inputs == self.outputs else 2 * math.ceil(ZERO_CROSSINGS / self.cutoff)

    def first_input(self, output: Any) -> Any:
        """The input under an output's first tap."""
        return output * self.inputs // self.outputs - (self.taps - 1) // 2

    def weights(self) -> Floats:
        """Shape (outputs, taps). Output `j` uses row `j % outputs`."""
        if self.inputs == self.outputs:
            return np.ones((1, 1))
        output = np.arange(self.outputs)[:, None]
        tap = self.first_input(output) + np.arange(self.taps)
        distance = self.cutoff * (tap * self.outputs - output * self.inputs) / self.outputs
        taper = np.cos(np.pi / 2 * distance / ZERO_CROSSINGS) ** 2
        return self.cutoff * np.sinc(distance) * taper * (np.abs(distance) < ZERO_CROSSINGS)


def _mel(hertz: Any) -> Floats:
    return 1127 * np.log(1 + np.asarray(hertz) / 700)


def _triangles(positions: Floats, edges: Floats) -> Floats:
    peaks = [np.interp(positions, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)]
    return np.column_stack(peaks)


def _kaldi_edges(options: FeatureOptions, warp: float) -> Floats:
    low, high = options.band
    edges = np.linspace(_mel(low), _mel(high), options.num_mel_bins + 2)
    if warp == 1:
        return edges
    require(0 < warp < math.inf, f"A VTLN factor must be a positive number, not {warp:g}.")
    vtln_high = options.vtln_high + (options.sample_rate / 2 if options.vtln_high < 0 else 0)
    require(
        low < options.vtln_low < vtln_high < high,
        f"vtln_low and vtln_high give {options.vtln_low:g} to {vtln_high:g} Hz. "
        f"Choose a range strictly inside the filters' band, {low:g} to {high:g} Hz.",
    )
    knees = np.array([options.vtln_low * max(1, warp), vtln_high * min(1, warp)])
    require(
        knees[0] < knees[1],
        f"The VTLN factor {warp:g} leaves nothing between vtln_low and vtln_high. "
        "Factors usually lie from 0.8 to 1.25.",
    )
    hertz = 700 * (np.exp(edges / 1127) - 1)
    return _mel(np.interp(hertz, [low, *knees, high], [low, *knees / warp, high]))


def _slaney_edges(options: FeatureOptions) -> Floats:
    """In Hz. Slaney's scale has 15 even steps up to 1 kHz, then 27 for each factor of 6.4."""
    top = 15 + 27 * math.log(options.sample_rate / 2000, 6.4)
    mels = np.linspace(0, top, options.num_mel_bins + 2)
    return np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
