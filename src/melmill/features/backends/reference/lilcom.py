"""One chunk in lilcom's format, a number at a time. The stock library is the decoder's twin."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from melmill.features.lilcom import MARK, ONE


def encode(frames: NDArray[np.float32], tick_power: int) -> bytes:
    ticks = np.rint(frames.astype(np.float64) / 2.0**tick_power).astype(int)
    # The number of axes and the tick, then each axis's length and its coefficient.
    header = [2, tick_power, len(frames), ONE, frames.shape[1], 0]
    signed = header + np.diff(ticks, axis=0, prepend=0).ravel().tolist()
    numbers = [2 * n if n >= 0 else -2 * n - 1 for n in signed]
    widths = _widths(numbers)

    bits = _bits(widths[0], 5)
    for is_zero, stretch in groupby(range(len(numbers)), lambda at: widths[at] == 0):
        if is_zero:
            bits += _run_of_zeros(len(list(stretch)))
            continue
        for at in stretch:
            before, after = widths[max(at - 1, 0)], widths[min(at + 1, len(widths) - 1)]
            bits += {0: "0", -1: "10", 1: "11"}[after - widths[at]]
            # Only a number's own top bit can have made its width a peak, so that is left out.
            is_peak = widths[at] >= max(before, after)
            bits += _bits(numbers[at], widths[at] - is_peak)
    return MARK + int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")


def _widths(numbers: list[int]) -> list[int]:
    """The least that hold the numbers, and differ from their neighbours' by at most one."""
    widths = [number.bit_length() for number in numbers]
    for at in range(1, len(widths)):
        widths[at] = max(widths[at], widths[at - 1] - 1)
    for at in reversed(range(len(widths) - 1)):
        widths[at] = max(widths[at], widths[at + 1] - 1)
    return widths


def _run_of_zeros(length: int) -> str:
    lower = length.bit_length() - 1
    return "0" * lower + "1" + _bits(length, lower)


def _bits(number: int, count: int) -> str:
    """The lowest first."""
    return "".join(str(number >> place & 1) for place in range(count))
