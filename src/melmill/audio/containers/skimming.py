"""Reading the headers and labels of an archive, without the audio between them."""

import io
import math
import time
from typing import BinaryIO

from melmill.audio.containers.stored import Bytes, Ranges, Stored, Window, block_of, copy

_GLANCE_BYTES = 1 << 13
"""Enough for the end of a member, a label, and the next member's header."""

_delays: dict[str, float] = {}
"""By bucket, the seconds of a request for next to nothing."""


def skim(file: Stored) -> BinaryIO:
    """For a reader that skips its way from front to back."""
    if not file.is_remote:
        return file.open()
    return io.BufferedReader(Window(_Skimmed(file), 0, file.size), _GLANCE_BYTES)


class _Skimmed(Bytes):
    """Each read is a request of its own, unless whole blocks arrive in half the time of those.

    The first block always comes whole, which shows how quick the network is.
    """

    def __init__(self, file: Stored) -> None:
        self._file, self._in_order = file, file.in_order()
        self._block, self._entered, self._reads = 0, time.monotonic(), 0
        self._is_whole = True
        self._whole_seconds = 0.0
        """What a whole block has lately taken."""

    def read_into(self, view: memoryview, offset: int) -> None:
        if not view:
            return
        if (block := block_of(offset)) not in (self._block - 1, self._block):
            self._enter(block)
        self._reads += math.ceil(len(view) / _GLANCE_BYTES)
        if self._is_whole:
            self._in_order.read_into(view, offset)
        else:
            copy(view, Ranges(self._file).whole(offset, len(view)), 0)

    def _enter(self, block: int) -> None:
        if self._is_whole:
            self._whole_seconds += (time.monotonic() - self._entered - self._whole_seconds) / 4
        else:
            self._whole_seconds *= 0.95  # so that a slow spell is forgotten
        self._is_whole = not block or 2 * self._whole_seconds < self._reads * _delay(self._file)
        self._block, self._entered, self._reads = block, time.monotonic(), 0


def _delay(file: Stored) -> float:
    if (bucket := file.path.split("/")[2]) not in _delays:
        began = time.monotonic()
        Ranges(file).whole(0, 1)
        _delays[bucket] = time.monotonic() - began
    return _delays[bucket]
