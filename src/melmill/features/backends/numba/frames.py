"""The sums behind CMVN, and online CMVN itself, for a whole batch in one call."""

import numba
import numpy as np

from melmill.features.backends.numba.compiler import Array, array, compiled, inner

_BATCH = array("float32", 2), array("int64"), array("int64")


@compiled(*_BATCH, array("float64", 3, writable=True))
def add_moments(frames: Array, starts: Array, lengths: Array, stats: Array) -> None:
    """To each item's statistics in Kaldi's layout."""
    for item in range(len(starts)):
        sums, squares = stats[item, 0], stats[item, 1]
        for frame in frames[starts[item] : starts[item] + lengths[item]]:
            for column in range(len(frame)):
                value = np.float64(frame[column])
                sums[column] += value
                squares[column] += value * value
        sums[-1] += lengths[item]


@inner
def _add(sums: Array, frame: Array) -> None:
    for column in range(len(frame)):
        sums[column] += frame[column]


@compiled(
    *(*_BATCH, array("float64"), numba.int64, numba.int64, numba.int64),
    array("float32", 2, writable=True),
)
def subtract_online_means(
    frames: Array,
    starts: Array,
    lengths: Array,
    average: Array,
    window: int,
    global_frames: int,
    block: int,
    result: Array,
) -> None:
    """With no speaker and no variance. It rounds as the torch backend does, with its `block`."""
    done = 0
    for item in range(len(starts)):
        own = frames[starts[item] : starts[item] + lengths[item]]
        for first in range(0, len(own), block):
            up_to_end, up_to_start = np.zeros(len(average)), np.zeros(len(average))
            for before in range(max(first + 1 - window, 0), first):
                _add(up_to_end, own[before])
            for at in range(first, min(first + block, len(own))):
                _add(up_to_end, own[at])
                if at >= window and at > first:
                    _add(up_to_start, own[at - window])
                borrowed = np.float64(min(max(window - at - 1, 0), global_frames))
                count, frame, out = min(at + 1, window) + borrowed, own[at], result[done + at]
                for column in range(len(frame)):
                    total = up_to_end[column] - up_to_start[column]
                    total = total + borrowed * average[column] if at + 1 < window else total
                    out[column] = (frame[column] * count - total) / count
        done += len(own)
