"""Measures what melmill.audio.levels defines."""

import numba
import numpy as np

from melmill.audio.levels import FULL_SCALE, NOTHING, TILE, Levels, tile_keys, weights
from melmill.features.backends.numba.compiler import Array, array, compiled

_WEIGHTS = weights()


def measure(samples: Array, position: int = 0) -> Levels:
    """For int16 or finite float32 samples that begin at `position` in their utterance."""
    result = NOTHING.copy()
    if samples.dtype != np.int16:
        floats, samples = samples, np.empty(len(samples), np.int16)
        _round(np.ascontiguousarray(floats), samples)
    if len(samples):
        keys = tile_keys(np.arange(position // TILE, (position + len(samples) - 1) // TILE + 1))
        _measure(np.ascontiguousarray(samples), position % TILE, _WEIGHTS, keys, result)
    return result


@compiled(array("float32"), array("int16", writable=True))
def _round(floats: Array, samples: Array) -> None:
    scale = np.float32(FULL_SCALE)
    for i in range(len(floats)):
        samples[i] = np.rint(min(max(floats[i] * scale, -scale), scale - np.float32(1)))


@compiled(array("int16"), numba.intp, array("int32"), array("int64"), array("int64", writable=True))
def _measure(samples: Array, lead: int, weights: Array, keys: Array, result: Array) -> None:
    """The first tile starts `lead` samples early."""
    highest = lowest = samples[0]
    for i in range(len(samples)):
        highest, lowest = max(highest, samples[i]), min(lowest, samples[i])
    total = squares = zeros = hashed = at_highest = at_lowest = 0
    for tile in range(len(keys)):
        start = tile * TILE - lead
        piece, factors, weighted = (
            samples[max(start, 0) : start + TILE],
            weights[max(-start, 0) :],
            0,
        )
        for i in range(len(piece)):
            value = piece[i]
            total += value
            squares += value * value
            weighted += value * factors[i]
            zeros += value == 0
            at_highest += value == highest
            at_lowest += value == lowest
        hashed += weighted * keys[tile]
    result[:5] = len(samples), total, squares, zeros, hashed
    result[5], result[6], result[7], result[8] = highest, at_highest, lowest, at_lowest
