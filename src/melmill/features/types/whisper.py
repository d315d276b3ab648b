"""Whisper's log-mel."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from melmill.errors import require
from melmill.features import filters
from melmill.features.filters import Floats
from melmill.features.types.base import FFT_NOISE, LOG_MEL, PADDING, FeatureType
from melmill.options import FeatureOptions

DYNAMIC_RANGE = 8.0
_FILTERS = FeatureOptions(low_freq=0, high_freq=0, mel_scale="slaney", normalize_filters=True)


class WhisperType(FeatureType):
    PRESETS = {"lhotse": {}}
    IS_FIXED = True
    MOST_DROP = 25  # its floor fills the cliff in
    lhotse_type = "whisper-fbank"
    fft_size, removes_dc, preemphasis, repeats_edge = 400, False, 0.0, False
    log10, mel_floor, needs_maximum = True, 1e-10, True

    def refuse_foreign(self, names: Iterable[str]) -> None:
        fixed = ", ".join(sorted(set(names) - {"type", "num_mel_bins"}))
        require(not fixed, f"Whisper's log-mel is fixed except for num_mel_bins. Remove {fixed}.")
        require(
            self.num_mel_bins in (80, 128),
            f"Whisper has 80 or 128 bins, not {self.num_mel_bins}. Change num_mel_bins.",
        )

    def computed_frames(self, samples: Any) -> Any:
        """Whisper drops the last partial hop. Where Lhotse counts it, it adds a row of zeros."""
        return samples // self.hop

    def frame_start(self, frame: Any) -> Any:
        return frame * self.hop - self.window // 2

    def window_weights(self) -> Floats:
        return np.sin(np.pi * np.arange(self.window) / self.window) ** 2

    def filters(self, hertz: Floats, warp: float) -> Floats:
        require(warp == 1, "Whisper's log-mel has no VTLN. Remove the warp factors.")
        return filters.hertz_bank(replace(_FILTERS, num_mel_bins=self.num_mel_bins), hertz)

    def finish(self, frames: Any, maximum: Any) -> Any:
        finished = (frames.clip(min=maximum - DYNAMIC_RANGE) + 4) / 4
        finished[frames == PADDING] = 0
        return finished

    def floor(self, maximum: float) -> float:
        return maximum - DYNAMIC_RANGE / 4

    def allowance(self, log_mel: Floats) -> Floats:
        """Values too weak for float32 to resolve lie far below the floor, which hides them."""
        at_floor = LOG_MEL + 4 * FFT_NOISE * 10 ** (DYNAMIC_RANGE / 2)
        return np.minimum(log_mel, at_floor) / math.log(10) / 4

    def frame_levels(self, mean: Floats, deviation: Floats) -> Floats:
        return 40 * (mean + deviation)
