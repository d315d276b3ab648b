"""An Arrow file for pyarrow to read, which takes a batch's body whole and does not look into it."""

import io
import mmap
from typing import Any, BinaryIO

_LEAST_HOLLOW = 1 << 18  # more than a batch's description takes, short of thousands of columns


class ArrowSource(io.RawIOBase):
    """Once it `skips`, a large body is all zeros, but for the parts that are then asked for."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size, self.skips = stream, size, False
        # The format with a footer is the stream format, after a mark that zeros pad.
        head = stream.read(72)
        padded = len(head) - len(head.removeprefix(b"ARROW1").lstrip(b"\0"))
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

    def _fetch(self, begin: int, size: int) -> bytes:
        self._stream.seek(self.offset + begin)
        return self._stream.read(size)
