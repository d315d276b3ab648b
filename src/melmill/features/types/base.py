"""All that melmill knows of a type of features. The defaults here are Kaldi's."""

import math
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from melmill.audio import lengths
from melmill.errors import ConfigError, require
from melmill.features import filters
from melmill.features.filters import Floats
from melmill.features.types.conflicts import refuse_conflicts
from melmill.options import FeatureOptions, KaldiOptions, changed

FLOAT32_EPSILON = 2.0**-23
DECIBELS = 10 / math.log(10)
MAX_FRAME_SAMPLES = 1 << 16
MAX_STACKED_DIM = 4096
LOG_MEL = 1e-3
"""The error allowed in the logarithm of a strong filter."""
FFT_NOISE = 2.5e-7
"""In every filter's amplitude, as a share of the amplitude of the frame's strongest filter."""
PADDING = -math.inf
"""Until `finish`, a frame beyond `computed_frames` holds this, which no maximum notices."""


class FeatureType(FeatureOptions):
    """Options, and what follows from them. A type overrides what it does otherwise.

    Frames are computed by the options in `framewise`, and then normalized and stacked into rows.
    `hop`, `dim` and `num_frames` describe the rows, which are all that other packages see.
    """

    PRESETS: ClassVar[dict[str, dict[str, Any]]]
    MOST_DROP: ClassVar[float]
    """In dB. Where the spectrum falls further, the report takes the audio for upsampled."""
    FOREIGN: ClassVar[dict[str, str]] = {}
    """The options that it would ignore, each with the type that it is for."""
    IS_FIXED: ClassVar[bool] = False
    has_filters: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_foreign(changed(self))
        refuse_conflicts(self)
        require(self.win_length != 1, "win_length is 1. A window needs at least 2 samples.")
        require(
            self.window >= 2 and self.frame_hop >= 1,
            f"At {self.sample_rate} Hz, frame_length {self.frame_length} and frame_shift "
            f"{self.frame_shift} give {self.window} and {self.frame_hop} samples. "
            "Both are in milliseconds, not seconds.",
        )
        for name, samples in (("frame_length", self.window), ("frame_shift", self.frame_hop)):
            require(
                samples <= MAX_FRAME_SAMPLES,
                f"At {self.sample_rate} Hz, {name} {getattr(self, name):g} gives {samples:,} "
                f"samples, and the limit is {MAX_FRAME_SAMPLES:,}. It is in milliseconds.",
            )
        require(
            self.fft_size % 2 == 0,
            f"The FFT size would be odd ({self.fft_size}). "
            + (
                "Change n_fft."
                if self.n_fft
                else "Set round_to_power_of_two, or change frame_length."
            ),
        )
        require(
            self.window <= self.fft_size,
            f"The window has {self.window} samples, and the FFT only {self.fft_size}. "
            "Raise n_fft, or shorten the window.",
        )
        require(
            self.framing != "same" or self.frame_hop <= self.fft_size,
            f"The framing 'same' needs a hop of at most the FFT's size, {self.fft_size}, and it "
            f"is {self.frame_hop}. Shorten the hop, or raise n_fft.",
        )
        require(
            self.stack_frames == 1 or self.dim <= MAX_STACKED_DIM,
            f"Stacked frames would have {self.dim:,} columns, and the limit is "
            f"{MAX_STACKED_DIM:,}. Lower stack_frames.",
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
    def is_classic(self) -> bool:
        """Whether Kaldi's options describe it. Then its backends stay, and so its stored bytes."""
        return set(changed(self)) <= {field.name for field in fields(KaldiOptions)}

    @property
    def unnormalized(self) -> Self:
        return self._without("normalize_utterance", "variance_offset", "deviation_offset")

    @cached_property
    def unstacked(self) -> Self:
        return self._without("stack_frames", "stack_shift", "stack_centered")

    @cached_property
    def framewise(self) -> Self:
        """The same features, neither normalized nor stacked."""
        return self.unstacked.unnormalized

    def _without(self, *names: str) -> Self:
        defaults = {name: getattr(FeatureOptions, name) for name in set(names) & set(changed(self))}
        return replace(self, **defaults) if defaults else self

    @cached_property
    def window(self) -> int:
        """Samples in a frame. Kaldi holds the duration in float32 and multiplies in this order."""
        return self.win_length or int(
            self.sample_rate * 0.001 * float(np.float32(self.frame_length))
        )

    @cached_property
    def frame_hop(self) -> int:
        return self.hop_length or int(
            self.sample_rate * 0.001 * float(np.float32(self.frame_shift))
        )

    @cached_property
    def hop(self) -> int:
        return self.frame_hop * self.stack_shift

    @cached_property
    def fft_size(self) -> int:
        rounded = 1 << (self.window - 1).bit_length()
        return self.n_fft or (rounded if self.round_to_power_of_two else self.window)

    @property
    def removes_dc(self) -> bool:
        return self.remove_dc_offset

    @property
    def preemphasis(self) -> float:
        return self.preemphasis_coefficient

    @property
    def frame_preemphasis(self) -> float:
        return 0.0 if self.preemphasize_signal else self.preemphasis

    @property
    def repeats_edge(self) -> bool:
        return self.pad_mode == "symmetric"

    @cached_property
    def padding(self) -> tuple[int, int]:
        """The samples added before and after the signal, in any framing but Kaldi's."""
        half, hop = self.fft_size // 2, self.frame_hop
        if self.framing == "same":
            return ((self.fft_size - hop) // 2,) * 2
        return half, half - hop * (self.framing == "center_drop_last")

    def num_frames(self, samples: Any) -> Any:
        if self.framing == "kaldi":
            frames = lengths.frame_count(samples, self.window, self.frame_hop, self.snip_edges)
        else:
            sizes = self.fft_size, self.frame_hop, sum(self.padding)
            frames = lengths.padded_frame_count(samples, *sizes)
        return self.num_rows(frames)

    def num_rows(self, frames: Any) -> Any:
        return frames if self.stack_shift == 1 else lengths.stacked_count(frames, self.stack_shift)

    def row_start(self, row: Any) -> Any:
        """A row's first frame. Outside the utterance, its edge frames or zeros stand in."""
        return row * self.stack_shift - (self.stack_frames - 1) // 2 * self.stack_centered

    def frames_under(self, first: Any, rows: Any, frames: Any) -> tuple[Any, Any]:
        """The first and the number of the frames, among so many, that a stretch of rows takes."""
        low = np.clip(self.row_start(first), 0, frames)
        high = np.clip(self.row_start(first + rows - 1) + self.stack_frames, low, frames)
        return low, (high - low) * (rows > 0)

    def computed_frames(self, samples: Any) -> Any:
        return self.num_frames(samples)

    def frame_start(self, frame: Any) -> Any:
        if self.framing == "kaldi":
            return lengths.frame_start(frame, self.window, self.frame_hop, self.snip_edges)
        sizes = self.window, self.fft_size, self.frame_hop, self.padding[0]
        return lengths.padded_frame_start(frame, *sizes)

    def mirrored(self, index: Any, samples: Any) -> Any:
        """The sample that stands in at `index`, which may lie outside the signal."""
        return lengths.mirrored(index, samples, self.repeats_edge)

    @property
    def frame_dim(self) -> int:
        return self.num_mel_bins + self.use_energy

    @property
    def dim(self) -> int:
        return self.frame_dim * self.stack_frames

    @property
    def energy_column(self) -> int | None:
        return (self.frame_dim - 1 if self.htk_compat else 0) if self.use_energy else None

    @property
    def least_energy(self) -> float:
        return max(self.energy_floor, FLOAT32_EPSILON)

    @property
    def mel_floor(self) -> float:
        """The logarithm is that of a filter's value plus `log_offset`, or of this if it is more."""
        return max(self.log_floor, self.log_offset)

    @property
    def log10(self) -> bool:
        return self.log_unit != "ln"

    @property
    def log_factor(self) -> int:
        return (10 if self.use_power else 20) if self.log_unit == "db" else 1

    @property
    def log_scale(self) -> float:
        """From natural logarithms to the features' own."""
        return self.log_factor / math.log(10) if self.log10 else 1.0

    @property
    def needs_maximum(self) -> bool:
        """Whether the frames are complete only after `finish`."""
        return self.dynamic_range > 0

    @property
    def lhotse_type(self) -> str:
        """Lhotse mixes raw features by it, so those that it would mix wrongly get one of ours."""
        return f"melmill-{self.type}"

    def window_weights(self) -> Floats:
        return filters.window(self, self.window)

    @lru_cache(maxsize=64)  # noqa: B019 - options are values, and small
    def mel_bank(self, warp: float | None = None) -> Floats:
        """Of shape (fft_size / 2, filters): the Nyquist bin has no weight. `warp` is for VTLN."""
        warp = self.vtln_warp if warp is None else warp
        bank = self.filters(np.arange(self.fft_size // 2) * self.sample_rate / self.fft_size, warp)
        empty = int(np.count_nonzero(~bank.any(axis=0)))
        require(
            not empty or (self.allow_empty_filters and empty < self.num_mel_bins),
            f"Of {self.num_mel_bins} mel filters, {empty} cover no bin of the "
            f"{self.fft_size}-point FFT{'' if warp == 1 else f' with VTLN factor {warp:g}'}. "
            "Lower num_mel_bins, or raise frame_length, n_fft or low_freq.",
        )
        bank.flags.writeable = False
        return bank

    def empty_columns(self) -> NDArray[np.bool_]:
        """Those of filters that cover no bin, which are constant whatever the audio."""
        empty = np.zeros(self.frame_dim, bool)
        if self.allow_empty_filters and self.projection() is None:
            empty[np.arange(self.frame_dim) != self.energy_column] = ~self.mel_bank().any(axis=0)
        return np.tile(empty, self.stack_frames)

    def filters(self, hertz: Floats, warp: float) -> Floats:
        if self.mel_scale == "kaldi":
            return filters.kaldi_bank(self, hertz, warp)
        require(warp == 1, "VTLN needs mel_scale: kaldi. Remove the warp factors.")
        return filters.hertz_bank(self, hertz)

    def projection(self) -> Floats | None:
        """From the filters' logarithms to the columns, where those are not the same."""
        return None

    def finish(self, frames: Any, maximum: Any) -> Any:
        """Takes an array or a tensor, and the largest value of the whole utterance."""
        return frames.clip(min=self.floor(maximum)) if self.dynamic_range else frames

    def floor(self, maximum: Any) -> Any:
        """The least finished value of an utterance, given its largest."""
        return maximum - (self.dynamic_range or math.inf)

    def divisor(self, variance: Any) -> Any:
        """What `normalize_utterance` divides a column by, given its unbiased variance."""
        return (variance + self.variance_offset) ** 0.5 + self.deviation_offset

    def allowance(self, log_mel: Floats) -> Floats:
        """The error allowed in the columns, given that in the filters' natural logarithms."""
        return log_mel * self.log_scale

    def band_levels(self, mean: Floats, deviation: Floats) -> Floats | None:
        """Each filter's level in dB in the louder frames, or None if the columns do not tell."""
        if self.normalize_utterance:
            return None
        first = slice(self.frame_dim)
        return self.framewise.frame_levels(mean[:, first], deviation[:, first])

    def frame_levels(self, mean: Floats, deviation: Floats) -> Floats | None:
        loud = (mean + deviation)[:, np.arange(self.dim) != self.energy_column]
        logs = (
            loud / self.log_scale
            if self.use_log_fbank
            else np.log(np.maximum(loud, self.mel_floor))
        )
        return DECIBELS * (1 if self.use_power else 2) * logs
