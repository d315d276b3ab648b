"""Measures what melmill.audio.levels defines."""

import numba
import numpy as np

from melmill.audio.levels import FULL_SCALE, NOTHING, TILE, Levels, tile_keys, weights
from melmill.features.backends.numba.compiler import Array, array, compiled, inner

_WEIGHTS = weights()


def measure(data: Array, starts: Array, lengths: Array, position: int = 0) -> Levels:
    """A row for each item, of int16 or finite float32, that lies `position` into its utterance."""
    data = np.ascontiguousarray(data)
    if data.dtype != np.int16:
        floats, data = data, np.empty(len(data), np.int16)
        _round(floats, data)
    keys = tile_keys(np.arange(position // TILE, (position + lengths.max(initial=0)) // TILE + 1))
    result = np.tile(NOTHING, (len(starts), 1))
    bounds = np.stack([starts, starts + lengths], axis=1)
    _measure_items(data, bounds, position % TILE, _WEIGHTS, keys, result)
    return result


@compiled(array("float32"), array("int16", writable=True))
def _round(floats: Array, samples: Array) -> None:
    scale = np.float32(FULL_SCALE)
    for i in range(len(floats)):
        samples[i] = np.rint(min(max(floats[i] * scale, -scale), scale - np.float32(1)))


@inner
def _measure(samples: Array, lead: int, weights: Array, keys: Array, result: Array) -> None:
    """The first tile starts `lead` samples early."""
    highest = lowest = samples[0]
    for i in range(len(samples)):
        highest, lowest = max(highest, samples[i]), min(lowest, samples[i])
    total = squares = zeros = hashed = at_highest = at_lowest = 0
    for tile in range(-(-(lead + len(samples)) // TILE)):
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


@compiled(
    *(array("int16"), array("int64", 2), numba.intp, array("int32"), array("int64")),
    array("int64", 2, writable=True),
)
def _measure_items(
    data: Array, bounds: Array, lead: int, weights: Array, keys: Array, result: Array
) -> None:
    for item, (start, stop) in enumerate(bounds):
        if stop > start:
            _measure(data[start:stop], lead, weights, keys, result[item])
