"""Bounds on audio. They lie beyond any real recording, so that nonsense is refused quickly."""

import math

import numpy as np

from melmill.errors import Rejected

MIN_RATE = 1_000
MAX_RATE = 768_000
MAX_CHANNELS = 256
MAX_HOURS = 200
MAX_SECONDS = MAX_HOURS * 3600.0
MAX_AMPLITUDE = 100.0
"""In multiples of full scale. Only floating-point audio can exceed 1."""
MAX_PIPE_BYTES = 64 << 30
MAX_MEMBER_BYTES = 1 << 30
"""Of audio in a container or a bucket, which is held in memory while it is decoded."""
_LEAST_BYTES_PER_SECOND = 500  # no codec gets speech into less


def check_layout(name: str, rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise Rejected(
            "beyond_limits",
            f"{name} has a rate of {rate} Hz, outside {MIN_RATE} to {MAX_RATE}; check its header",
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise Rejected(
            "beyond_limits",
            f"{name} has {channels} channels, outside 1 to {MAX_CHANNELS}; check its header",
        )


def check_length(name: str, rate: int, samples: int) -> None:
    if samples > MAX_SECONDS * rate:
        raise Rejected(
            "beyond_limits",
            f"{name} claims to be longer than {MAX_HOURS} hours; if it is, split it, "
            "and if its header is wrong, encode it again",
        )


def is_doubtful(seconds: float, size: int) -> bool:
    """Whether hours are claimed of so few bytes that they are silence, or the header is wrong."""
    return seconds > max(3600, size / _LEAST_BYTES_PER_SECOND)


def check_amplitude(name: str, samples: np.ndarray) -> None:
    if samples.dtype.kind != "f" or not samples.size:
        return
    low, high = float(samples.min()), float(samples.max())
    if not math.isfinite(high - low):
        raise Rejected("non_finite", f"{name} holds NaN or infinite samples; write it again")
    if (peak := max(high, -low)) > MAX_AMPLITUDE:
        raise Rejected(
            "beyond_limits",
            f"{name} reaches {peak:.6g}, where floating-point audio has a full scale of 1; "
            "if it holds 16-bit values, divide them by 32768",
        )
