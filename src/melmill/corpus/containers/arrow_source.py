"""An Arrow file for pyarrow to read, which takes a batch's body whole and does not look into it."""

import io
import mmap
from typing import Any, BinaryIO

from melmill.audio.containers.stored import Stored
from melmill.audio.decoder import damaged, truncated
from melmill.errors import CorpusError

_MARK, _MOST_PADDING = b"ARROW1", 64
_LEAST_HOLLOW = 1 << 18  # more than a batch's description takes, short of thousands of columns


class ArrowSource(io.RawIOBase):
    """Once it `skips`, a large body is all zeros, but for the parts that are then asked for."""

    def __init__(self, stream: BinaryIO, file: Stored) -> None:
        self._stream, self._path, self._size, self.skips = stream, file.path, file.size, False
        # The format with a footer is the stream format, after a mark that zeros pad.
        head = stream.read(8 + _MOST_PADDING)
        if head.startswith(_MARK + b"\0\0\4\0\0\0"):  # the schema, where its length should be
            raise CorpusError(f"{file.path} is laid out as by polars; write it as Parquet")
        padded = len(head) - len(head.removeprefix(_MARK).lstrip(b"\0"))
        self._position = padded // 8 * 8

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> Any:
        """Afterwards `body` is what was read, and `offset` where it lies in the file."""
        import pyarrow

        size = min(size, self._size - self._position)  # a damaged one must not exhaust the memory
        self.offset, self._position = self._position, self._position + size
        is_hollow = self.skips and size >= _LEAST_HOLLOW
        self._content = mmap.mmap(-1, size) if is_hollow else self._fetch(0, size)
        self.body = pyarrow.py_buffer(self._content)
        return self.body

    def part(self, begin: int, size: int) -> bytes:
        """Of `body`, which holds it from now on."""
        if isinstance(self._content, mmap.mmap):
            self._content[begin : begin + size] = self._fetch(begin, size)
        return self._content[begin : begin + size]

    def check_body(self) -> None:
        """Zeros pass for empty labels, but not where they run on into the next header."""
        zeros = bytes(_MOST_PADDING + 8)
        if self._fetch(self.body.size - _MOST_PADDING, len(zeros)) == zeros:
            raise damaged(self._path, f"it has only zeros at byte {self._position:,}")

    def check_end(self) -> None:
        """pyarrow takes zeros for the end mark, and the end of the file too."""
        if not self.body.size:
            raise truncated(self._path, "it has no end mark")
        rest = self._size - self._position
        if rest and not self._is_footer(rest):
            raise damaged(self._path, f"no sound header at byte {self.offset:,}")

    def _is_footer(self, last_bytes: int) -> bool:
        """Its size and the mark follow it."""
        self._stream.seek(self._size - 4 - len(_MARK))
        tail = self._stream.read(4 + len(_MARK))
        most = _MOST_PADDING + int.from_bytes(tail[:4], "little") + len(tail)
        return tail[4:] == _MARK and last_bytes <= most

    def _fetch(self, begin: int, size: int) -> bytes:
        self._stream.seek(self.offset + begin)
        return self._stream.read(size)
