"""Feature, CMVN and delta options, under Kaldi's names and in Kaldi's units where it has them.

The schema has each option's range or choices. Here is what options demand of one another.
"""

from dataclasses import dataclass, fields
from typing import Any

from melmill.errors import require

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


def changed(options: Any) -> list[str]:
    return [f.name for f in fields(options) if getattr(options, f.name) != f.default]


@dataclass(frozen=True)
class KaldiOptions:
    """The defaults are those of Lhotse's fbank."""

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

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type in (int, float):  # 25 and 25.0 must name the same shard
                object.__setattr__(self, field.name, field.type(getattr(self, field.name)))

    @property
    def band(self) -> tuple[float, float]:
        """The filters' lowest and highest frequency, in Hz."""
        return self.low_freq, self.high_freq + (self.sample_rate / 2 if self.high_freq <= 0 else 0)


@dataclass(frozen=True)
class FeatureOptions(KaldiOptions):
    """With the choices in which other toolkits differ. A `FeatureType` gives them meaning."""

    n_fft: int = 0
    win_length: int = 0
    hop_length: int = 0
    """These three are in samples. 0 leaves them to Kaldi's options."""
    periodic_window: bool = False
    framing: str = "kaldi"
    pad_mode: str = "symmetric"
    preemphasize_signal: bool = False
    magnitude_epsilon: float = 0.0
    mel_scale: str = "kaldi"
    normalize_filters: bool = False
    allow_empty_filters: bool = False
    log_unit: str = "ln"
    log_floor: float = 2.0**-23
    log_offset: float = 0.0
    dynamic_range: float = 0.0
    normalize_utterance: bool = False
    variance_offset: float = 0.0
    deviation_offset: float = 1e-5
    stack_frames: int = 1
    stack_shift: int = 1
    stack_centered: bool = False

    def idle(self) -> dict[str, str]:
        """The options that are set but would have no effect, each with the reason."""
        reasons = {
            "pad_mode": self.snip_edges and "with snip_edges",
            "preemphasize_signal": not self.preemphasis_coefficient
            and "without preemphasis_coefficient",
            "magnitude_epsilon": self.use_power and "with use_power",
            "stack_centered": self.stack_frames == 1 and "without stack_frames",
        }
        for name in ("log_unit", "log_floor", "log_offset", "dynamic_range"):
            reasons[name] = not self.use_log_fbank and "without use_log_fbank"
        for name in ("variance_offset", "deviation_offset"):
            reasons[name] = not self.normalize_utterance and "without normalize_utterance"
        return {name: reason for name in changed(self) if (reason := reasons.get(name))}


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
        for name in changed(self):
            require(
                self.mode in _ONLY_FOR_MODES.get(name, [self.mode]),
                f"{name} has no meaning in CMVN mode '{self.mode}'. Remove it, or change the mode.",
            )
        require(
            self.norm_means or not self.norm_vars,
            "norm_vars needs norm_means: the variance is taken around the mean.",
        )

    @property
    def is_online_mean(self) -> bool:
        """Whether it subtracts that from every column, and does no more."""
        return self.mode == "online" and self.norm_means and not (self.norm_vars or self.skip_dims)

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
