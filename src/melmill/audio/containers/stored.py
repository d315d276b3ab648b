"""Bytes that can be read from any offset: in a local file, in an object, or in memory."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar
from weakref import WeakSet

import numpy as np

from melmill.audio.containers import remote
from melmill.audio.containers.pieces import Piece, Pieces, shared

_BLOCK_BYTES = 1 << 23  # of an object: one request
_LARGEST_REQUEST = 4 * _BLOCK_BYTES
_AT_ONCE = remote.REQUESTS_AT_ONCE // 4  # for one large read, or for all who read ahead
_WORTH_RELEASING = 1 << 16  # fewer bytes are copied sooner than the GIL changes hands


class Bytes(ABC):
    @abstractmethod
    def read_into(self, view: memoryview, offset: int) -> None:
        """Fills all of `view`."""

    def read(self, offset: int, size: int) -> bytearray:
        self.read_into(memoryview(content := bytearray(size)), offset)
        return content

    def pieces(self, offset: int, size: int) -> Pieces:
        """What such a read would have to wait for."""
        return {}


class InMemory(Bytes):
    def __init__(self, content: Any) -> None:
        self._content = memoryview(content).cast("B")

    def read_into(self, view: memoryview, offset: int) -> None:
        copy(view, self._content, offset)


@dataclass(frozen=True)
class Stored(Bytes):
    """A file or an object as planning found it. Once it has changed, reading raises OSError."""

    path: str
    size: int
    version: str

    @classmethod
    def local(cls, path: str, status: os.stat_result) -> "Stored":
        """Its inode and ctime play no part, since hosts may disagree on them."""
        return cls(path, status.st_size, f"{status.st_mtime_ns:x}")

    @property
    def is_remote(self) -> bool:
        return self.path[0] != "/"

    def in_order(self) -> Bytes:
        """For a reader that mostly goes from front to back."""
        return _Ahead(self) if self.is_remote else self

    def open(self) -> BinaryIO:
        if self.is_remote:
            return io.BufferedReader(Window(self.in_order(), 0, self.size))
        file = open(self.path, "rb")  # noqa: PTH123, SIM115
        if Stored.local(self.path, os.fstat(file.fileno())) != self:
            file.close()
            raise remote.changed(self.path)
        return file

    def read_into(self, view: memoryview, offset: int) -> None:
        if not self.is_remote:
            with self.open() as file:
                file.seek(offset)
                if file.readinto(view) != len(view):  # type: ignore[attr-defined]
                    raise remote.changed(self.path)
            return
        if len(held := self.pieces(offset, len(view)) if len(view) > _BLOCK_BYTES else {}) > 2:
            _at_once(Piece.get, held)
        for begin in self._blocks(offset, len(view)):
            block = shared(_download, self, begin)
            copy(view[max(0, begin - offset) :], block, max(0, offset - begin))

    def pieces(self, offset: int, size: int) -> Pieces:
        blocks = self._blocks(offset, size) if self.is_remote else ()
        return {Piece.of(_download, self, at): min(_BLOCK_BYTES, self.size - at) for at in blocks}

    def _blocks(self, offset: int, size: int) -> range:
        return range(offset - offset % _BLOCK_BYTES, offset + size if size else 0, _BLOCK_BYTES)


class _Ahead(Bytes):
    """The longer an object's blocks are read in order, the more of the next are asked for."""

    _readers: ClassVar[WeakSet[Bytes]] = WeakSet()  # they share the requests, and so the memory

    def __init__(self, file: Stored) -> None:
        self._file, self._pool = file, ThreadPoolExecutor(_AT_ONCE)
        self._held, self._block, self._reach = self._pieces(0, 1), 0, 0

    def read_into(self, view: memoryview, offset: int) -> None:
        held = self._held  # until this read is done
        last = block_of(offset + max(len(view), 1) - 1)
        if last > self._block or last not in held:  # a step back to the one before is no move
            self._move(last, follows=abs(block_of(offset) - self._block) <= 1)
        if view and last == block_of(offset):
            copy(view, self._held[last].get(), offset % _BLOCK_BYTES)
        else:
            self._file.read_into(view, offset)

    def _move(self, block: int, follows: bool) -> None:
        self._readers.add(self)
        most = max(1, _AT_ONCE // len(self._readers))
        self._block, self._reach = block, min(self._reach + 2, most) if follows else 0
        ahead = self._pieces(block + 1, self._reach)
        for number in sorted(ahead.keys() - self._held.keys()):
            self._pool.submit(ahead[number].get)  # the reader will meet any fault
        self._held = self._pieces(block - 1, 2) | ahead

    def _pieces(self, first: int, count: int) -> dict[int, Piece]:
        numbers = range(max(0, first), min(first + count, block_of(self._file.size - 1) + 1))
        return {at: Piece.of(_download, self._file, at * _BLOCK_BYTES) for at in numbers}


class Ranges(Bytes):
    """An object of which little is read. It is asked for those bytes, and not for whole blocks."""

    def __init__(self, file: Stored) -> None:
        self._file = file

    def read_into(self, view: memoryview, offset: int) -> None:
        def fetch(at: int) -> None:
            span = offset + at, offset + min(at + _BLOCK_BYTES, len(view))
            copy(view[at:], remote.download(self._file.path, self._file.version, *span), 0)

        _at_once(fetch, range(0, len(view), _BLOCK_BYTES))

    def whole(self, offset: int, size: int) -> bytes | bytearray:
        """As `read`. A single request spares a copy, and the client's time."""
        if size > _LARGEST_REQUEST:
            return self.read(offset, size)
        return remote.download(self._file.path, self._file.version, offset, offset + size)


class Window(io.RawIOBase):
    """Some of the bytes, as a file for a library to read."""

    def __init__(self, source: Bytes, offset: int, size: int) -> None:
        self._source, self._offset, self._size, self._position = source, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        self._source.read_into(view, self._offset + self._position)
        self._position += len(view)
        return len(view)


def block_of(offset: int) -> int:
    return offset // _BLOCK_BYTES


def blocks_in(size: int) -> float:
    return size / _BLOCK_BYTES


def copy(view: memoryview, source: Any, offset: int) -> None:
    """As much as both have. Unlike an assignment to the view, NumPy releases the GIL."""
    values = memoryview(source)[offset : offset + len(view)]
    if len(values) < _WORTH_RELEASING:
        view[: len(values)] = values
    else:
        np.frombuffer(view, np.uint8)[: len(values)] = np.frombuffer(values, np.uint8)


def _at_once(fetch: Callable[[Any], object], parts: Iterable[Any]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(fetch, parts))


def _download(file: Stored, begin: int) -> bytes:
    return remote.download(file.path, file.version, begin, min(begin + _BLOCK_BYTES, file.size))
