"""Random access to a gzip file. One pass notes points from which inflating can resume."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO
from weakref import WeakValueDictionary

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
"""Inflated bytes between a large file's points. Each takes 32 KiB, which is under 1% of that."""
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
                due = total + _spacing(file)
            if is_starved and not (inflater.written or inflater.has_ended or fault):
                fault = truncated(file.path, "its gzip stream has no end")
        points.append((total, fed - inflater.unread, 0, saved.tell()))
    return fault


def _spacing(file: Stored) -> int:
    """Less in a small file, of which the checks' samples would otherwise inflate a large share."""
    return min(max(file.size >> 12, SPACING >> 4), SPACING)


class _Reserved(dict[range, bytearray | None]):
    """Spans within one piece, with their bytes once it has been inflated."""


_reserved = WeakValueDictionary[tuple[Stored, int], _Reserved]()


class Gunzipped(Bytes):
    def __init__(self, file: Stored) -> None:
        self._file = file

    def read_into(self, view: memoryview, offset: int) -> None:
        for number, span, place in self._parts(offset, len(view)):
            content, begin = self._kept(number, span) or (shared(_inflate, self._file, number), 0)
            copy(view[place:], content, span.start - begin)

    def pieces(self, offset: int, size: int) -> Pieces:
        numbers = (n for n, span, _ in self._parts(offset, size) if not self._kept(n, span))
        return {Piece.of(_inflate, self._file, number): _spacing(self._file) for number in numbers}

    def reserve(self, offset: int, size: int) -> object:
        """While the result is held, whoever inflates these bytes keeps them for later."""
        held = []
        for number, span, _ in self._parts(offset, size):
            held.append(_reserved.setdefault((self._file, number), _Reserved()))
            held[-1].setdefault(span)
        return held

    def _kept(self, number: int, span: range) -> tuple[bytearray, int] | None:
        """Bytes that hold the span, and where in the piece they begin."""
        for own, content in list(_reserved.get((self._file, number), {}).items()):
            if content and own.start <= span.start and span.stop <= own.stop:
                return content, own.start
        return None

    def _parts(self, offset: int, size: int) -> Iterator[tuple[int, range, int]]:
        """Of these bytes: each piece's number, their span in it, and its place among them."""
        begins = _points(self._file)[:, 0]
        first, last = (bisect_right(begins, at) - 1 for at in (offset, offset + size - 1))
        for number in range(first, last + 1):
            begin, end = begins[number : number + 2].tolist()
            span = range(max(0, offset - begin), min(end, offset + size) - begin)
            yield number, span, max(0, begin - offset)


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
    if reserved := _reserved.get((file, number)):
        reserved.update({span: content[span.start : span.stop] for span in list(reserved)})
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
    return digest(file.size, file.version, _spacing(file)).encode()
