"""Checks users' arguments. Options are spelled out for type checkers; options.py has defaults."""

import math
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from melmill.config.schema import check_limits
from melmill.errors import ArgumentError, unknown_key

PathLike = str | os.PathLike[str]
T = TypeVar("T")


class _Frames(TypedDict, total=False):
    sample_rate: int
    sample_scale: float
    frame_length: float
    frame_shift: float
    snip_edges: bool
    dither: float
    seed: int
    remove_dc_offset: bool
    preemphasis_coefficient: float
    window_type: str
    blackman_coeff: float
    round_to_power_of_two: bool
    n_fft: int
    win_length: int
    hop_length: int
    periodic_window: bool
    framing: str
    pad_mode: str
    preemphasize_signal: bool
    log_floor: float
    log_offset: float
    normalize_utterance: bool
    variance_offset: float
    deviation_offset: float
    stack_frames: int
    stack_shift: int
    stack_centered: bool


class _Filters(_Frames, total=False):
    num_mel_bins: int
    low_freq: float
    high_freq: float
    vtln_warp: float
    vtln_low: float
    vtln_high: float
    use_energy: bool
    raw_energy: bool
    energy_floor: float
    htk_compat: bool
    mel_scale: str
    normalize_filters: bool
    allow_empty_filters: bool


class SpectrogramKeywords(_Frames, total=False):
    use_power: bool
    use_log_fbank: bool
    magnitude_epsilon: float
    log_unit: str
    dynamic_range: float


class FbankKeywords(_Filters, SpectrogramKeywords, total=False):
    pass


class MfccKeywords(_Filters, total=False):
    num_ceps: int
    cepstral_lifter: float


class WhisperKeywords(TypedDict, total=False):
    num_mel_bins: int


class CmvnKeywords(TypedDict, total=False):
    cmn_window: int
    speaker_frames: int
    global_frames: int
    norm_means: bool
    norm_vars: bool
    skip_dims: Sequence[int]


_WANTED: dict[Any, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a finite number",
    str: "a string",
    Sequence[int]: "a list of integers",
}


def check_keywords(given: Mapping[str, Any], keywords: type, owner: str, section: str) -> None:
    """What the schema does for a config: otherwise `snip_edges="false"` would count as true."""
    types = keywords.__annotations__
    for name, value in given.items():
        if name not in types:
            raise unknown_key(name, list(types), f"the options of {owner}")
        check_type(name, value, types[name])
    plain = {name: np.asarray(value).tolist() for name, value in given.items()}  # no NumPy scalars
    check_limits(section, plain)


def check_type(name: str, value: Any, kind: Any) -> None:
    if not _fits(value, kind):
        raise ArgumentError(f"{name} must be {_WANTED[kind]}, not {value!r}.")


def converted(name: str, value: Any, convert: Callable[[Any], T], wanted: str) -> T:
    try:
        return convert(value)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:  # torch raises all four
        raise ArgumentError(f"{name} must be {wanted}, not {reprlib.repr(value)}.") from error


def as_path(name: str, value: PathLike) -> Path:
    return converted(name, value, Path, "a path")


def as_floats(name: str, value: Any) -> NDArray[np.float64]:
    return converted(
        name, value, lambda given: np.asarray(given, np.float64), "an array of numbers"
    )


def _fits(value: Any, kind: Any) -> bool:
    if kind in (bool, str) or isinstance(value, bool | str):
        return type(value) is kind
    if kind is float:
        return isinstance(value, Integral) or (isinstance(value, Real) and math.isfinite(value))
    if kind is int:
        return isinstance(value, Integral)
    return isinstance(value, Sequence) and all(_fits(item, int) for item in value)
