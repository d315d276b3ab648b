"""The sums behind CMVN, and online CMVN itself, for a whole batch in one call."""

from collections.abc import Iterator

import numba
import numpy as np

from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.ragged import BLOCK_FRAMES, Ragged
from melmill.options import CmvnOptions

_BATCH = array("float32", 2), array("int64"), array("int64")


def add_moments(features: Ragged, stats: Array) -> None:
    """To each item's statistics in Kaldi's layout."""
    _add_moments(*_as_arrays(features), stats)


def subtract_online_means(features: Ragged, cmvn: CmvnOptions, global_stats: Array) -> Array:
    """With no speaker and no variance. It rounds as the torch backend does."""
    result = np.empty((int(features.lengths.sum()), features.data.shape[1]), np.float32)
    average = global_stats[0, :-1] / global_stats[0, -1]
    spans = cmvn.cmn_window, cmvn.global_frames, BLOCK_FRAMES
    _subtract_online_means(*_as_arrays(features), average, *spans, result)
    return result


def _as_arrays(batch: Ragged) -> Iterator[Array]:
    return map(np.ascontiguousarray, (batch.data, batch.starts, batch.lengths))


@compiled(*_BATCH, array("float64", 3, writable=True))
def _add_moments(frames: Array, starts: Array, lengths: Array, stats: Array) -> None:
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
def _subtract_online_means(
    frames: Array,
    starts: Array,
    lengths: Array,
    average: Array,
    window: int,
    global_frames: int,
    block: int,
    result: Array,
) -> None:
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
