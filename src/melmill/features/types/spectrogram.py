"""Every bin of the FFT, from 0 Hz to the Nyquist frequency."""

from functools import lru_cache

import numpy as np

from melmill.errors import require
from melmill.features.filters import Floats
from melmill.features.types.base import FeatureType
from melmill.features.types.fbank import FbankType
from melmill.features.types.presets import TOOLKITS, Preset

MAX_FFT_SIZE = 4096
_FOR_FILTERS = """
    num_mel_bins low_freq high_freq mel_scale normalize_filters allow_empty_filters
    vtln_warp vtln_low vtln_high use_energy raw_energy energy_floor htk_compat
"""
_LINEAR = {"use_log_fbank": False}


def _without_filters(preset: Preset) -> Preset:
    return {name: value for name, value in preset.items() if name not in _FOR_FILTERS.split()}


class SpectrogramType(FeatureType):
    PRESETS = {"lhotse": _LINEAR} | {name: _without_filters(p) for name, p in TOOLKITS.items()}
    PRESETS["vits"] |= _LINEAR
    MOST_DROP = FbankType.MOST_DROP
    FOREIGN = FbankType.FOREIGN | dict.fromkeys(_FOR_FILTERS.split(), "fbank")
    has_filters = is_classic = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.fft_size <= MAX_FFT_SIZE,
            f"A spectrogram's FFT has at most {MAX_FFT_SIZE} points, not {self.fft_size}. "
            "Shorten the window, or lower n_fft.",
        )

    @property
    def frame_dim(self) -> int:
        return self.fft_size // 2 + 1

    @lru_cache(maxsize=4)  # noqa: B019 - options are values
    def mel_bank(self, warp: float | None = None) -> Floats:
        """Each bin is a filter of its own."""
        require(warp in (None, 1), "A spectrogram has no VTLN. Remove the warp factors.")
        return np.eye(self.frame_dim)
