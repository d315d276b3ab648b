"""Kaldi's compute-mfcc-feats."""

import math

import numpy as np

from melmill.errors import require
from melmill.features.filters import Floats
from melmill.features.types.base import DECIBELS, FeatureType
from melmill.features.types.presets import KALDI

MIN_LIFTER = 0.001


class MfccType(FeatureType):
    PRESETS = {"lhotse": {"num_mel_bins": 23}, "kaldi": KALDI | {"use_energy": True}}
    MOST_DROP = 24  # real recordings reach 21: cepstra give no deviation for a band
    FOREIGN = dict.fromkeys(["use_power", "use_log_fbank", "magnitude_epsilon"], "fbank")
    FOREIGN |= dict.fromkeys(["log_unit", "dynamic_range"], "fbank")
    lhotse_type = "kaldi-mfcc"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            1 <= self.num_ceps <= self.num_mel_bins,
            f"num_ceps is {self.num_ceps}; it must be from 1 to num_mel_bins "
            f"({self.num_mel_bins}).",
        )
        require(
            not 0 < self.cepstral_lifter < MIN_LIFTER,
            f"cepstral_lifter is {self.cepstral_lifter}. Choose 0, or at least {MIN_LIFTER}.",
        )

    @property
    def frame_dim(self) -> int:
        return self.num_ceps

    def projection(self) -> Floats:
        """The DCT, the lifter and HTK's order of columns in one."""
        filters, order = self.num_mel_bins, np.arange(self.num_ceps)
        centres = (np.arange(filters)[:, None] + 0.5) / filters
        matrix = math.sqrt(2 / filters) * np.cos(np.pi * order * centres)
        if lifter := self.cepstral_lifter:
            matrix *= 1 + lifter / 2 * np.sin(np.pi * order / lifter)
        if self.htk_compat:
            return np.roll(matrix, -1, axis=1)
        matrix[:, 0] /= math.sqrt(2)
        return matrix

    def allowance(self, log_mel: Floats) -> Floats:
        return np.sqrt(log_mel**2 @ self.projection() ** 2)

    def frame_levels(self, mean: Floats, deviation: Floats) -> Floats | None:
        columns = np.arange(self.dim) != self.energy_column  # C0 only lifts all bands alike
        if self.num_ceps < 8:
            return None
        return DECIBELS * mean[:, columns] @ np.linalg.pinv(self.projection()[:, columns])
