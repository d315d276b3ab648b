"""What all the coders of lilcom's format share. `backends/reference/lilcom.py` spells it out.

Values are rounded to whole ticks first, and each is coded as its difference from the one a frame
earlier. No rounding then depends on another, so all of a chunk can be coded at once.
"""

import numpy as np
from numpy.typing import NDArray

from melmill.errors import MelmillError

CHUNK_FRAMES = 500
"""Each chunk is a stream by itself. Lhotse's reader fixes the length."""
MARK = b"L\0"
"""The format and its version, ahead of each chunk's bits."""
HEADER_NUMBERS = 6
ONE = 256
"""The coefficient that predicts a value by its neighbour, unchanged."""
MOST_TICKS = 2**23 - 1
"""Up to here, a decoder that adds in float32 is exact."""
WIDEST = 25
"""The bits of the largest difference."""

Integers = NDArray[np.int64]


class OutOfRange(MelmillError):
    def __init__(self, tick_power: int, item: int, subject: str = "An utterance") -> None:
        super().__init__(
            f"{subject} has a feature that lilcom cannot hold: with tick_power {tick_power}, it "
            f"must be a number between -{2.0 ** (23 + tick_power):,g} and "
            f"{2.0 ** (23 + tick_power):,g}. Raise storage.tick_power, or do without lilcom. "
            "With cmvn.norm_vars, the cause may be a bin that is constant where the statistics "
            "come from: add features.dither."
        )
        self.tick_power, self.item = tick_power, item


def rounded(values: NDArray[np.float32], tick_power: int) -> NDArray[np.float32]:
    return np.rint(values / 2.0**tick_power) * 2.0**tick_power + 0  # the sum has no negative zero


def chunk_count(frames: Integers) -> Integers:
    return -(-frames // CHUNK_FRAMES)


def chunks_of(starts: Integers, frames: Integers) -> Integers:
    """A row for each chunk of these items: its item, its first frame, and its length."""
    items, numbers = _numbered(chunk_count(frames))
    lengths = np.minimum(frames[items] - numbers * CHUNK_FRAMES, CHUNK_FRAMES)
    return np.stack([items, starts[items] + numbers * CHUNK_FRAMES, lengths], axis=1)


def chunk_places(bounds: Integers, offsets: Integers, frames: Integers) -> Integers:
    """Which of the chunks between `bounds` are those of the items that begin at `offsets`."""
    items, numbers = _numbered(chunk_count(frames))
    return bounds.searchsorted(offsets)[items] + numbers


def ends_of(bounds: Integers, offsets: Integers, frames: Integers) -> Integers:
    return bounds[bounds.searchsorted(offsets) + chunk_count(frames)]


def bounds_of(sizes: Integers) -> Integers:
    """Where pieces begin that lie end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)])


def refuse_unfit(chunks: Integers, sizes: Integers, tick_power: int) -> None:
    """A coder gives no size to a chunk with a value out of range."""
    for item in chunks[sizes == 0, 0].tolist():
        raise OutOfRange(tick_power, item)


def _numbered(counts: Integers) -> tuple[Integers, Integers]:
    """For each chunk, its item and its number within that."""
    items = np.arange(len(counts)).repeat(counts)
    return items, np.arange(len(items)) - bounds_of(counts)[items]
