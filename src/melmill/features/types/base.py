"""All that melmill knows of a type of features. The defaults here are Kaldi's."""

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from melmill.audio import lengths
from melmill.errors import ConfigError, require
from melmill.features import filters
from melmill.features.filters import Floats
from melmill.options import FeatureOptions, changed

FLOAT32_EPSILON = 2.0**-23
DECIBELS = 10 / math.log(10)
MAX_FRAME_SAMPLES = 1 << 16
LOG_MEL = 1e-3
"""The error allowed in the logarithm of a strong filter."""
FFT_NOISE = 2.5e-7
"""In every filter's amplitude, as a share of the amplitude of the frame's strongest filter."""
PADDING = -math.inf
"""Until `finish`, a frame beyond `computed_frames` holds this, which no maximum notices."""
KALDI_PRESET = {"sample_scale": 32768.0, "dither": 1.0, "snip_edges": True, "num_mel_bins": 23}
KALDI_PRESET |= {"high_freq": 0.0, "energy_floor": 0.0}


class FeatureType(FeatureOptions):
    """Options, and what follows from them. A type overrides what it does otherwise."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]]
    MOST_DROP: ClassVar[float]
    """In dB. Where the spectrum falls further, the report takes the audio for upsampled."""
    FOREIGN: ClassVar[dict[str, str]] = {}
    """The options that it would ignore, each with the type that it is for."""
    IS_FIXED: ClassVar[bool] = False
    repeats_edge: ClassVar[bool] = True
    log10: ClassVar[bool] = False
    mel_floor: ClassVar[float] = FLOAT32_EPSILON
    needs_maximum: ClassVar[bool] = False
    """Whether the frames are complete only after `finish`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_foreign(changed(self))
        require(
            self.window >= 2 and self.hop >= 1,
            f"At {self.sample_rate} Hz, frame_length {self.frame_length} and frame_shift "
            f"{self.frame_shift} give {self.window} and {self.hop} samples. "
            "Both are in milliseconds, not seconds.",
        )
        for name, samples in (("frame_length", self.window), ("frame_shift", self.hop)):
            require(
                samples <= MAX_FRAME_SAMPLES,
                f"At {self.sample_rate} Hz, {name} {getattr(self, name):g} gives {samples:,} "
                f"samples, and the limit is {MAX_FRAME_SAMPLES:,}. It is in milliseconds.",
            )
        require(
            self.fft_size % 2 == 0,
            f"The FFT size would be odd ({self.fft_size}). "
            "Set round_to_power_of_two, or change frame_length.",
        )
        low, high = self.band
        require(
            0 <= low < high <= self.sample_rate / 2,
            f"low_freq and high_freq give {low:g} to {high:g} Hz. "
            f"Choose a band within 0 to {self.sample_rate / 2:g} Hz.",
        )

    def refuse_foreign(self, names: Iterable[str]) -> None:
        for name in self.FOREIGN.keys() & names:
            raise ConfigError(
                f"{name} applies to {self.FOREIGN[name]}, not {self.type}. Remove it."
            )

    @cached_property
    def window(self) -> int:
        """Samples in a frame. Kaldi holds the duration in float32 and multiplies in this order."""
        return int(self.sample_rate * 0.001 * float(np.float32(self.frame_length)))

    @cached_property
    def hop(self) -> int:
        return int(self.sample_rate * 0.001 * float(np.float32(self.frame_shift)))

    @property
    def fft_size(self) -> int:
        return 1 << (self.window - 1).bit_length() if self.round_to_power_of_two else self.window

    @property
    def removes_dc(self) -> bool:
        return self.remove_dc_offset

    @property
    def preemphasis(self) -> float:
        return self.preemphasis_coefficient

    def num_frames(self, samples: Any) -> Any:
        return lengths.frame_count(samples, self.window, self.hop, self.snip_edges)

    def computed_frames(self, samples: Any) -> Any:
        return self.num_frames(samples)

    def frame_start(self, frame: Any) -> Any:
        return lengths.frame_start(frame, self.window, self.hop, self.snip_edges)

    def mirrored(self, index: Any, samples: int) -> Any:
        """The sample that stands in at `index`, which may lie outside the signal."""
        return lengths.mirrored(index, samples, self.repeats_edge)

    @property
    def dim(self) -> int:
        return self.num_mel_bins + self.use_energy

    @property
    def energy_column(self) -> int | None:
        return (self.dim - 1 if self.htk_compat else 0) if self.use_energy else None

    @property
    def least_energy(self) -> float:
        return max(self.energy_floor, FLOAT32_EPSILON)

    @property
    def lhotse_type(self) -> str:
        """Lhotse mixes raw features by it, so those that it would mix wrongly get one of ours."""
        return f"melmill-{self.type}"

    def window_weights(self) -> Floats:
        return filters.kaldi_window(self, self.window)

    @lru_cache(maxsize=64)  # noqa: B019 - options are values, and small
    def mel_bank(self, warp: float | None = None) -> Floats:
        """Of shape (fft_size / 2, filters): the Nyquist bin has no weight. `warp` is for VTLN."""
        warp = self.vtln_warp if warp is None else warp
        bank = self.filters(np.arange(self.fft_size // 2) * self.sample_rate / self.fft_size, warp)
        require(
            not (empty := np.count_nonzero(~bank.any(axis=0))),
            f"Of {self.num_mel_bins} mel filters, {empty} cover no bin of the "
            f"{self.fft_size}-point FFT{'' if warp == 1 else f' with VTLN factor {warp:g}'}. "
            "Lower num_mel_bins, or raise frame_length or low_freq.",
        )
        bank.flags.writeable = False
        return bank

    def filters(self, hertz: Floats, warp: float) -> Floats:
        return filters.kaldi_bank(self, hertz, warp)

    def projection(self) -> Floats | None:
        """From the filters' logarithms to the columns, where those are not the same."""
        return None

    def finish(self, frames: Any, maximum: Any) -> Any:
        """Takes an array or a tensor, and the largest value of the whole utterance."""
        return frames

    def floor(self, maximum: float) -> float:
        """The least finished value of an utterance, given its largest."""
        return -math.inf

    def allowance(self, log_mel: Floats) -> Floats:
        """The error allowed in the columns, given that in the filters' natural logarithms."""
        return log_mel

    def band_levels(self, mean: Floats, deviation: Floats) -> Floats | None:
        """Each filter's level in dB in the louder frames, or None if the columns do not tell."""
        loud = (mean + deviation)[:, np.arange(self.dim) != self.energy_column]
        logs = loud if self.use_log_fbank else np.log(np.maximum(loud, self.mel_floor))
        return DECIBELS * (1 if self.use_power else 2) * logs
