"""What one pass over an utterance's source samples can tell. `cuda` and `numba` measure it.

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
"""A position's key is its tile's key times its weight within the tile."""


def weights() -> NDArray[np.int32]:
    return (_scrambled(np.arange(TILE)) >> np.uint64(40) | np.uint64(1)).astype(np.int32)


def tile_keys(tiles: NDArray[np.int64]) -> NDArray[np.int64]:
    return (_scrambled(tiles) | np.uint64(1)).view(np.int64)


def combine(first: Levels, second: Levels) -> Levels:
    """The levels of two stretches of one utterance together."""
    both = np.stack([first, second])
    highs, at_highs, lows, at_lows = both[:, 5:].T
    highest, lowest = highs.max(), lows.min()
    extremes = highest, at_highs[highs == highest].sum(), lowest, at_lows[lows == lowest].sum()
    return np.concatenate([both[:, :5].sum(axis=0), extremes])


def _scrambled(counters: NDArray[Any]) -> NDArray[np.uint64]:
    bits = (counters.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ bits >> np.uint64(27)
