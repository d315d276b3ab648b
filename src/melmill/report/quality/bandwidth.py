"""Finds audio that was upsampled before it reached us, from the moments of its features.

Speech fades towards high frequencies, but upsampled speech falls off a cliff at the old Nyquist
frequency. So a band just below that frequency is compared with a band above it.
"""

import numpy as np

from melmill.features.filters import Floats
from melmill.features.types import FeatureType
from melmill.features.types.base import DECIBELS

_HIDDEN_RATES = (8000, 16000)
_BELOW, _ABOVE = (0.2, 0.43), (0.65, 0.88)
"""As shares of the hidden rate. The gap between them leaves room for a soft resampling filter."""


class Bandwidth:
    def __init__(self, options: FeatureType) -> None:
        self._options = options
        self._is_live = options.mel_bank().any(axis=0)
        bank = options.mel_bank()[:, self._is_live]
        hertz = np.arange(len(bank)) * options.sample_rate / options.fft_size
        self._centres = hertz @ bank / bank.sum(axis=0)
        self._bias = DECIBELS * self._log_gain(bank, hertz)

    @property
    def can_tell(self) -> bool:
        """Not if the features end too low to show a cliff, or are too few cepstra to."""
        high_enough = self._centres[-1] >= _ABOVE[0] * min(_HIDDEN_RATES)
        nothing = np.empty((0, self._options.dim))
        return bool(high_enough) and self._options.band_levels(nothing, nothing) is not None

    def drop(self, mean: Floats, deviation: Floats, source_rates: Floats, shifts: Floats) -> Floats:
        """For each utterance, the steepest fall in dB. A file's own rate explains no cliff.

        `shifts` are the factors by which speed and VTLN have moved the source's frequencies.
        """
        result = np.full(len(mean), np.nan)
        if not self.can_tell or (levels := self._options.band_levels(mean, deviation)) is None:
            return result
        levels = levels[:, self._is_live] - self._bias
        shifts, which = np.unique(shifts, return_inverse=True)  # there are few
        for rate in _HIDDEN_RATES:
            if not (covered := source_rates >= 2 * _ABOVE[1] * rate).any():
                continue
            shares = self._centres / shifts[:, None] / rate
            weights = _averaging(_BELOW, shares) - _averaging(_ABOVE, shares)
            fall = np.einsum("ij,ij->i", levels, weights[which])
            result[covered] = np.fmax(result, fall)[covered]
        return result

    def _log_gain(self, bank: Floats, hertz: Floats) -> Floats:
        """What the filters' widths and the pre-emphasis add, so that one limit suits all."""
        options = self._options
        delay = np.exp(-2j * np.pi * hertz / options.sample_rate)
        natural = hertz**2 / (hertz**2 + 3000**2) + 1e-3  # levels out the slope of speech
        tilt = np.abs(1 - options.preemphasis * delay) ** 2 / natural
        exponent = 1 if options.use_power else 2
        return exponent * np.log(np.maximum(tilt ** (1 / exponent) @ bank, 1e-30))


def _averaging(band: tuple[float, float], shares: Floats) -> Floats:
    """The weights for the mean of the filters in the band. NaN where none lies in it."""
    inside = (band[0] <= shares) & (shares <= band[1])
    with np.errstate(invalid="ignore"):
        return inside / inside.sum(axis=1, keepdims=True)
