"""Random access to a gzip file. One pass notes points from which inflating can resume."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.audio.containers import cache, libz
from melmill.audio.containers.pieces import Piece, Pieces, shared
from melmill.audio.containers.stored import Bytes, Stored, copy
from melmill.audio.decoder import damaged, truncated
from melmill.base import atomic, digest
from melmill.base.locks import waiting_for
from melmill.errors import Rejected

SPACING = 1 << 22
"""Inflated bytes between points. Each point takes 32 KiB, which is under 1% of that."""
_CHUNK_BYTES = 1 << 20

_Point = tuple[int, int, int, int]
"""Its inflated and packed offsets, spare bits, and its window's offset. The last marks the ends."""


def inflate_once(file: Stored) -> Generator[bytearray, None, None]:
    """All the content. It saves the points, and only then raises Rejected for any damage."""
    cache.require_for(file.path)
    with atomic(cache.place(file.path, "points")) as saved:
        points: list[_Point] = []
        fault = yield from _pass(file, saved, points)
        table = saved.tell()
        np.save(saved, np.array(points, np.int64))
        saved.write(_stamp(file) + table.to_bytes(8))
    if fault:
        raise fault


def _pass(
    file: Stored, saved: BinaryIO, points: list[_Point]
) -> Generator[bytearray, None, Rejected | None]:
    fed, total, due, fault = 0, 0, 0, None
    packed, chunk, output = file.in_order(), bytearray(), bytearray(_CHUNK_BYTES)
    with libz.Inflater(libz.GZIP) as inflater:
        while not fault:
            if not inflater.unread and fed < file.size:
                inflater.feed(chunk := packed.read(fed, min(_CHUNK_BYTES, file.size - fed)))
                fed += len(chunk)
            if inflater.has_ended:
                if not inflater.unread or chunk[-inflater.unread] != 0x1F:
                    break
                inflater.restart()
                due = 0  # so that no piece spans two streams
            is_starved = not inflater.unread
            try:
                inflater.inflate(memoryview(output), to_next_block=True)
            except libz.Corrupt as error:
                fault = damaged(file.path, f"gzip: {error}")
            total += inflater.written
            yield output[: inflater.written]
            if total >= due and (bits := inflater.spare_bits) is not None:
                points.append((total, fed - inflater.unread, bits, saved.tell()))
                saved.write(inflater.window())
                due = total + SPACING
            if is_starved and not (inflater.written or inflater.has_ended or fault):
                fault = truncated(file.path, "its gzip stream has no end")
        points.append((total, fed - inflater.unread, 0, saved.tell()))
    return fault


class Gunzipped(Bytes):
    def __init__(self, file: Stored) -> None:
        self._file = file

    def read_into(self, view: memoryview, offset: int) -> None:
        for number, begin in self._between(offset, len(view)):
            piece = shared(_inflate, self._file, number)
            copy(view[max(0, begin - offset) :], piece, max(0, offset - begin))

    def pieces(self, offset: int, size: int) -> Pieces:
        return {Piece.of(_inflate, self._file, n): SPACING for n, _ in self._between(offset, size)}

    def _between(self, offset: int, size: int) -> list[tuple[int, int]]:
        """The points from which these bytes are reached, each with its inflated offset."""
        begins = _points(self._file)[:, 0]
        first, last = (bisect_right(begins, at) - 1 for at in (offset, offset + size - 1))
        return [(number, int(begins[number])) for number in range(first, last + 1)]


def _inflate(file: Stored, number: int) -> bytearray:
    begin, packed, bits, window = _points(file)[number].tolist()
    end, packed_end, _, window_end = _points(file)[number + 1].tolist()
    content, source = bytearray(end - begin), file.read(packed - 1, packed_end - packed + 1)
    with _saved_points(file) as saved, libz.Inflater(libz.RAW) as inflater:
        inflater.resume(os.pread(saved.fileno(), window_end - window, window), bits, source.pop(0))
        inflater.feed(source)
        with suppress(libz.Corrupt):  # as the first pass found it, beyond the last byte
            inflater.inflate(memoryview(content))
        if inflater.written < len(content):
            raise damaged(file.path, "it inflates otherwise than it did")
    return content


@lru_cache(16)
def _points(file: Stored) -> NDArray[np.int64]:
    with _saved_points(file) as saved:
        saved.seek(int.from_bytes(saved.read(8)))
        return np.load(saved)


def _saved_points(file: Stored) -> BinaryIO:
    """At the offset of the table's offset. If the cache has lost them, they take another pass."""
    while not (saved := _opened(file)):
        with waiting_for(cache.place(file.path, "points-lock")), suppress(Rejected):
            if saved := _opened(file):  # another has made them meanwhile
                break
            deque(inflate_once(file), maxlen=0)
    return saved


def _opened(file: Stored) -> BinaryIO | None:
    with suppress(FileNotFoundError):
        saved, stamp = cache.place(file.path, "points").open("rb"), _stamp(file)
        saved.seek(max(0, saved.seek(0, os.SEEK_END) - len(stamp) - 8))
        if saved.read(len(stamp)) == stamp:
            return saved
        saved.close()
    return None


def _stamp(file: Stored) -> bytes:
    return digest(file.size, file.version, SPACING).encode()
