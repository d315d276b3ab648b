"""Feature, CMVN and delta options, under Kaldi's names and in Kaldi's units.

The schema has each number's range. Here is what options demand of one another.
"""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from typing import Any, Self

import numpy as np

from melmill import lengths
from melmill.errors import ConfigError

FLOAT32_EPSILON = 2.0**-23
WINDOWS = ("povey", "hanning", "hamming", "sine", "blackman", "rectangular")
CMVN_MODES = ("online", "global", "speaker", "utterance", "sliding", "none")

_KALDI_PRESET = {
    "sample_scale": 32768.0,
    "dither": 1.0,
    "snip_edges": True,
    "num_mel_bins": 23,
    "high_freq": 0.0,
    "energy_floor": 0.0,
}
_PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("lhotse", "fbank"): {},
    ("lhotse", "mfcc"): {"num_mel_bins": 23},
    ("lhotse", "whisper"): {},
    ("kaldi", "fbank"): _KALDI_PRESET,
    ("kaldi", "mfcc"): _KALDI_PRESET | {"use_energy": True},
}
_ONLY_FOR_TYPE = {
    "use_power": "fbank",
    "use_log_fbank": "fbank",
    "num_ceps": "mfcc",
    "cepstral_lifter": "mfcc",
}
_ONLY_FOR_MODES = {
    "cmn_window": ("online", "sliding"),
    "speaker_frames": ("online",),
    "global_frames": ("online",),
    "min_cmn_window": ("sliding",),
    "center": ("sliding",),
    "norm_means": ("online", "global", "speaker", "utterance"),
    "skip_dims": ("online", "global", "speaker", "utterance"),
    "norm_vars": ("online", "global", "speaker", "utterance", "sliding"),
}


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigError(message)


def unknown_key(key: str, known: list[str], where: str) -> ConfigError:
    close = get_close_matches(str(key), known, n=1)
    cure = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
    return ConfigError(f"Unknown key '{key}' in {where}. {cure}")


@cache
def _truncated_samples(milliseconds: float, rate: int) -> int:
    # Kaldi holds the duration in float32 and multiplies in this order.
    return int(rate * 0.001 * float(np.float32(milliseconds)))


def _changed(options: Any) -> list[str]:
    return [f.name for f in fields(options) if getattr(options, f.name) != f.default]


@dataclass(frozen=True)
class FeatureOptions:
    """How samples become frames. The defaults are those of Lhotse's fbank; see `from_preset`."""

    type: str = "fbank"
    sample_rate: int = 16000
    sample_scale: float = 1.0
    """What a full-scale sample is worth. `dither` and `energy_floor` are in these units."""
    frame_length: float = 25.0
    frame_shift: float = 10.0
    snip_edges: bool = False
    dither: float = 0.0
    seed: int = 0
    remove_dc_offset: bool = True
    preemphasis_coefficient: float = 0.97
    window_type: str = "povey"
    blackman_coeff: float = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: int = 80
    low_freq: float = 20.0
    high_freq: float = -400.0
    vtln_warp: float = 1.0
    vtln_low: float = 100.0
    vtln_high: float = -500.0
    use_energy: bool = False
    raw_energy: bool = True
    energy_floor: float = 1e-10
    htk_compat: bool = False
    use_power: bool = True
    use_log_fbank: bool = True
    num_ceps: int = 13
    cepstral_lifter: float = 22.0

    @classmethod
    def from_preset(cls, preset: str = "lhotse", type: str = "fbank", **options: Any) -> Self:
        """The defaults and sample scale of `lhotse` or `kaldi`, overlaid with `options`."""
        require(
            (preset, type) in _PRESETS,
            f"There is no preset '{preset}' for features of type '{type}'. "
            "Use lhotse (fbank, mfcc or whisper) or kaldi (fbank or mfcc).",
        )
        known = [field.name for field in fields(cls)]
        for key in options.keys() - known:
            raise unknown_key(key, known, "the feature options")
        return cls(type=type, **_PRESETS[preset, type] | options)

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type in (int, float):  # 25 and 25.0 must name the same shard
                value = getattr(self, field.name)
                require(field.type(value) == value, f"{field.name} cannot be {value!r}.")
                object.__setattr__(self, field.name, field.type(value))
        self._check_type()
        self._check_frames()
        self._check_filters()

    @property
    def window(self) -> int:
        """Samples in a frame."""
        return _truncated_samples(self.frame_length, self.sample_rate)

    @property
    def hop(self) -> int:
        """Samples between frames."""
        return _truncated_samples(self.frame_shift, self.sample_rate)

    @property
    def fft_size(self) -> int:
        if self.type == "whisper" or not self.round_to_power_of_two:
            return self.window
        return 1 << (self.window - 1).bit_length()

    @property
    def dim(self) -> int:
        return self.num_ceps if self.type == "mfcc" else self.num_mel_bins + self.use_energy

    @property
    def band(self) -> tuple[float, float]:
        """The filters' lowest and highest frequency, in Hz."""
        return self.low_freq, self.high_freq + (self.sample_rate / 2 if self.high_freq <= 0 else 0)

    @property
    def removes_dc(self) -> bool:
        return self.remove_dc_offset and self.type != "whisper"

    @property
    def preemphasis(self) -> float:
        return 0.0 if self.type == "whisper" else self.preemphasis_coefficient

    @property
    def mel_floor(self) -> float:
        """The least value whose logarithm is taken."""
        return 1e-10 if self.type == "whisper" else FLOAT32_EPSILON

    @property
    def least_energy(self) -> float:
        return max(self.energy_floor, FLOAT32_EPSILON)

    @property
    def energy_column(self) -> int | None:
        if not self.use_energy:
            return None
        return self.dim - 1 if self.htk_compat else 0

    def frame_start(self, frame: Any) -> Any:
        if self.type == "whisper":
            return frame * self.hop - self.window // 2
        return lengths.frame_start(frame, self.window, self.hop, self.snip_edges)

    def mirrored(self, index: Any, samples: int) -> Any:
        """The sample that stands in at `index`, which may lie outside the signal."""
        return lengths.mirrored(index, samples, repeat_edge=self.type != "whisper")

    def num_frames(self, samples: Any) -> Any:
        return lengths.frame_count(samples, self.window, self.hop, self.snip_edges)

    def _check_type(self) -> None:
        require(
            self.type in ("fbank", "mfcc", "whisper"),
            f"type is '{self.type}'; choose fbank, mfcc or whisper.",
        )
        for name in _changed(self):
            require(
                self.type != "whisper" or name in ("type", "num_mel_bins"),
                f"Whisper's log-mel is fixed except for num_mel_bins. Remove {name}.",
            )
            owner = _ONLY_FOR_TYPE.get(name, self.type)
            require(owner == self.type, f"{name} applies to {owner}, not {self.type}. Remove it.")
        require(
            self.type != "whisper" or self.num_mel_bins in (80, 128),
            f"Whisper has 80 or 128 bins, not {self.num_mel_bins}. Change num_mel_bins.",
        )

    def _check_frames(self) -> None:
        require(
            self.window >= 2 and self.hop >= 1,
            f"At {self.sample_rate} Hz, frame_length {self.frame_length} and frame_shift "
            f"{self.frame_shift} give {self.window} and {self.hop} samples. "
            "Both are in milliseconds, not seconds.",
        )
        require(
            self.fft_size % 2 == 0,
            f"The FFT size would be odd ({self.fft_size}). "
            "Set round_to_power_of_two, or change frame_length.",
        )
        require(
            self.window_type in WINDOWS,
            f"window_type is '{self.window_type}'; choose from: {', '.join(WINDOWS)}.",
        )

    def _check_filters(self) -> None:
        low, high = self.band
        require(
            0 <= low < high <= self.sample_rate / 2,
            f"low_freq and high_freq give {low:g} to {high:g} Hz. "
            f"Choose a band within 0 to {self.sample_rate / 2:g} Hz.",
        )
        require(
            self.type != "mfcc" or 1 <= self.num_ceps <= self.num_mel_bins,
            f"num_ceps is {self.num_ceps}; it must be from 1 to num_mel_bins "
            f"({self.num_mel_bins}).",
        )


@dataclass(frozen=True)
class CmvnOptions:
    """How frames are normalized. The defaults are those of Kaldi's programs."""

    mode: str = "online"
    cmn_window: int = 600
    speaker_frames: int = 600
    global_frames: int = 200
    min_cmn_window: int = 100
    center: bool = False
    norm_means: bool = True
    norm_vars: bool = False
    skip_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "skip_dims", tuple(sorted(set(self.skip_dims))))
        require(
            self.mode in CMVN_MODES,
            f"The CMVN mode is '{self.mode}'; choose from: {', '.join(CMVN_MODES)}.",
        )
        for name in _changed(self):
            require(
                self.mode in _ONLY_FOR_MODES.get(name, CMVN_MODES),
                f"{name} has no meaning in CMVN mode '{self.mode}'. Remove it, or change the mode.",
            )
        require(
            self.norm_means or not self.norm_vars,
            "norm_vars needs norm_means: the variance is taken around the mean.",
        )

    @property
    def variance_floor(self) -> float:
        return 1e-10 if self.mode == "sliding" else 1e-20

    def window_bounds(self, frame: Any, frames: int) -> tuple[Any, Any]:
        """Where the windows of an array of frames start and end, in online or sliding mode."""
        if self.mode == "online":
            return (frame + 1 - self.cmn_window).clip(min=0), frame + 1
        start = (frame - (self.cmn_window // 2 if self.center else self.cmn_window)).clip(min=0)
        end = start + self.cmn_window if self.center else (frame + 1).clip(min=self.min_cmn_window)
        overhang = (end - frames).clip(min=0)
        return (start - overhang).clip(min=0), end - overhang

    def check_dim(self, dim: int) -> None:
        require(
            all(0 <= skipped < dim for skipped in self.skip_dims),
            f"skip_dims is {list(self.skip_dims)}, but the features have columns 0 to {dim - 1}.",
        )


@dataclass(frozen=True)
class DeltaOptions:
    """Kaldi's add-deltas. Order 0 adds nothing."""

    order: int = 0
    window: int = 2
