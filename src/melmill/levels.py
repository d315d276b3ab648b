"""What one pass over an utterance's source samples can tell. cuda/levels.cu is the GPU's twin.

Samples are rounded to 16 bits first, and the rest is integer arithmetic. The result is therefore
the same on every device, for every batch or block size, and for the same audio in any container.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FULL_SCALE = 32768

LEVELS = np.dtype(
    [
        ("count", "<i8"),
        ("sum", "<i8"),
        ("squares", "<i8"),
        ("zeros", "<i8"),
        ("hash", "<i8"),  # the sum of each sample times a key for its position, modulo 2**64
        ("highest", "<i8"),
        ("at_highest", "<i8"),  # clipping, at whatever level, piles samples up at the extremes
        ("lowest", "<i8"),
        ("at_lowest", "<i8"),
    ]
)
Levels = NDArray[np.int64]
"""The fields of LEVELS, along the last axis."""

NOTHING: Levels = np.array([0, 0, 0, 0, 0, -FULL_SCALE, 0, FULL_SCALE, 0])

TILE = 4096
"""A position's key is its tile's key times its weight within the tile. Weights have 24 bits, so
float64, which has the fast dot product, adds up a tile exactly."""
_TILES_IN_CACHE = 16
_FLOAT_RANGE = np.float32(-1), np.float32(1 - 1 / FULL_SCALE)


def weights() -> NDArray[np.int32]:
    return (_scrambled(np.arange(TILE)) >> np.uint64(40) | np.uint64(1)).astype(np.int32)


def measure(samples: NDArray[Any], position: int = 0) -> Levels:
    """For int16 or finite float32 samples that begin at `position` in their utterance."""
    if not len(samples):
        return NOTHING
    if samples.dtype != np.int16:
        samples = _in_16_bits(samples)
    sums, squares, weighted = _by_tile(samples, position % TILE)
    keys = _scrambled(np.arange(len(sums)) + position // TILE) | np.uint64(1)
    highest, lowest = samples.max(), samples.min()
    zeros, at_highest, at_lowest = (np.count_nonzero(samples == x) for x in (0, highest, lowest))
    totals = len(samples), sums.sum(), squares.sum(), zeros, weighted @ keys.view(np.int64)
    return np.array([*totals, highest, at_highest, lowest, at_lowest], np.int64)


def combine(first: Levels, second: Levels) -> Levels:
    """The levels of two stretches of one utterance together."""
    both = np.stack([first, second])
    highs, at_highs, lows, at_lows = both[:, 5:].T
    highest, lowest = highs.max(), lows.min()
    extremes = highest, at_highs[highs == highest].sum(), lowest, at_lows[lows == lowest].sum()
    return np.concatenate([both[:, :5].sum(axis=0), extremes])


def _in_16_bits(samples: NDArray[np.float32]) -> NDArray[np.int16]:
    result, step = np.empty(len(samples), np.int16), _TILES_IN_CACHE * TILE
    buffer = np.empty(min(len(samples), step), np.float32)
    for first in range(0, len(samples), step):
        piece = samples[first : first + step]
        scaled = piece.clip(*_FLOAT_RANGE, out=buffer[: len(piece)])
        scaled *= FULL_SCALE
        result[first : first + step] = np.rint(scaled, out=scaled)
    return result


def _by_tile(samples: NDArray[np.int16], lead: int) -> NDArray[np.int64]:
    """Each tile's sum, sum of squares and weighted sum. The first starts `lead` samples early."""
    count = -(-(lead + len(samples)) // TILE)
    result = np.empty((3, count))
    buffer = np.empty((min(count, _TILES_IN_CACHE), TILE))
    for first in range(0, count, _TILES_IN_CACHE):
        tiles, start = buffer[: count - first], first * TILE - lead
        flat, before = tiles.reshape(-1), max(-start, 0)
        piece = samples[start + before : start + len(flat)]
        flat[:before] = flat[before + len(piece) :] = 0
        flat[before : before + len(piece)] = piece
        for row, factors in zip(result, (_ONES, tiles, _WEIGHTS), strict=True):
            np.vecdot(tiles, factors, out=row[first : first + len(tiles)])
    return result.astype(np.int64)


def _scrambled(counters: NDArray[Any]) -> NDArray[np.uint64]:
    bits = (counters.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ bits >> np.uint64(27)


_ONES, _WEIGHTS = np.ones(TILE), weights().astype(np.float64)
