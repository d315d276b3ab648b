"""Reading the headers and labels of an archive, without the audio between them."""

import io
import time
from typing import BinaryIO

from melmill.audio.containers.stored import Bytes, Ranges, Stored, Window, block_of, blocks_in, copy

_GLANCE_BYTES = 1 << 13
"""Enough for the end of a member, a label, and the next member's header."""

_WEIGHT, _FADING = 0.25, 0.95
"""What the latest block's time counts for, and what is left of earlier times if it gave none."""

_delays: dict[str, float] = {}
"""By bucket, the seconds of a request for next to nothing."""


def skim(file: Stored) -> BinaryIO:
    """For a reader that skips its way from front to back."""
    if not file.is_remote:
        return file.open()
    return io.BufferedReader(Window(_Skimmed(file), 0, file.size), _GLANCE_BYTES)


class _Skimmed(Bytes):
    """Each read is a request, unless the bytes between them arrive in half the time of those.

    The first block always comes whole, which shows how quick the network is.
    """

    def __init__(self, file: Stored) -> None:
        self._file, self._in_order = file, file.in_order()
        self._block_seconds = 0.0
        """What a whole block has lately taken."""
        self._enter(0, is_whole=True)

    def read_into(self, view: memoryview, offset: int) -> None:
        if not view:
            return
        if (block := block_of(offset)) not in (self._block - 1, self._block):
            self._enter(block, is_whole=block == 0 or self._is_quicker_whole())
        self._reads.append(len(view))
        if self._is_whole:
            self._in_order.read_into(view, offset)
        else:
            copy(view, Ranges(self._file).whole(offset, len(view)), 0)

    def _enter(self, block: int, is_whole: bool) -> None:
        self._block, self._is_whole = block, is_whole
        self._entered, self._reads = time.monotonic(), list[int]()

    def _is_quicker_whole(self) -> bool:
        """By the block that is being left."""
        if self._is_whole:
            took = time.monotonic() - self._entered
            self._block_seconds += _WEIGHT * (took - self._block_seconds)
        else:
            self._block_seconds *= _FADING
        skipped = 1 - blocks_in(sum(self._reads))
        return 2 * skipped * self._block_seconds < len(self._reads) * _delay(self._file)


def _delay(file: Stored) -> float:
    if (bucket := file.path.split("/")[2]) not in _delays:
        began = time.monotonic()
        Ranges(file).whole(0, 1)
        _delays[bucket] = time.monotonic() - began
    return _delays[bucket]
