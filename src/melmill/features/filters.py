"""Windows, mel filters, resampling taps and delta filters, in float64 for all backends."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from melmill.errors import require
from melmill.options import DeltaOptions, FeatureOptions

Floats = NDArray[np.float64]

ZERO_CROSSINGS = 6
ROLLOFF = 0.99


def window(options: FeatureOptions, length: int) -> Floats:
    angle = 2 * np.pi * np.arange(length) / (length if options.periodic_window else length - 1)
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
    return np.ones(length)


def kaldi_bank(options: FeatureOptions, hertz: Floats, warp: float) -> Floats:
    low, high = map(_mel, options.band)
    edges = np.linspace(low, high, options.num_mel_bins + 2)
    return _triangles(_mel(hertz), edges if warp == 1 else _warped(edges, options, warp))


def hertz_bank(options: FeatureOptions, hertz: Floats) -> Floats:
    """Triangles that are straight in Hz, between points that are evenly spaced in mel."""
    if options.mel_scale == "slaney":
        edges = _slaney_points(options.band, options.num_mel_bins + 2)
    else:  # HTK's scale is Kaldi's, but for a factor
        low, high = map(_mel, options.band)
        edges = _hertz(np.linspace(low, high, options.num_mel_bins + 2))
    if options.mel_scale == "speechbrain":  # each side is as wide as the lower one
        widths = 2 * np.diff(edges)[:-1]
        bank = np.maximum(1 - 2 * np.abs(hertz[:, None] - edges[1:-1]) / widths, 0)
    else:
        bank, widths = _triangles(hertz, edges), edges[2:] - edges[:-2]
    return bank * 2 / widths if options.normalize_filters else bank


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


def _hertz(mels: Floats) -> Floats:
    return 700 * (np.exp(mels / 1127) - 1)


def _slaney_points(band: tuple[float, float], count: int) -> Floats:
    """Slaney's scale has 15 even steps up to 1 kHz, then 27 for each factor of 6.4."""
    low, high = (f * 15 / 1000 if f < 1000 else 15 + 27 * math.log(f / 1000, 6.4) for f in band)
    mels = np.linspace(low, high, count)
    return np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))


def _triangles(positions: Floats, edges: Floats) -> Floats:
    peaks = [np.interp(positions, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)]
    return np.column_stack(peaks)


def _warped(edges: Floats, options: FeatureOptions, warp: float) -> Floats:
    low, high = options.band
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
    return _mel(np.interp(_hertz(edges), [low, *knees, high], [low, *knees / warp, high]))
