"""zlib's `inflate`, with what Python's module leaves out: to stop between blocks, and to resume."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_uint, c_ulong, c_void_p
from functools import cache
from typing import Self

GZIP, RAW = 31, -15
WINDOW_BYTES = 1 << 15
_OK, _STREAM_END, _MEMORY_ERROR, _BUFFER_ERROR, _BLOCK = 0, 1, -4, -5, 5
_IN_LAST_BLOCK, _BETWEEN_BLOCKS = 64, 128


class Corrupt(Exception):
    """With zlib's own words."""


class _Stream(ctypes.Structure):
    _fields_ = (
        *(("next_in", c_void_p), ("avail_in", c_uint), ("total_in", c_ulong)),
        *(("next_out", c_void_p), ("avail_out", c_uint), ("total_out", c_ulong)),
        *(("msg", c_char_p), ("private", c_void_p * 4), ("data_type", c_int)),
        ("reserved", c_ulong * 2),
    )


class Inflater:
    def __init__(self, kind: int) -> None:
        self._libz, self._stream = _libz(), _Stream()
        version, size = self._libz.zlibVersion(), ctypes.sizeof(_Stream)
        if self._libz.inflateInit2_(byref(self._stream), kind, version, size):
            raise MemoryError
        self.has_ended = False
        self.written = 0
        """By the last `inflate`, even if it failed."""

    @property
    def unread(self) -> int:
        return self._stream.avail_in

    @property
    def spare_bits(self) -> int | None:
        """If another block begins here: how many of its bits lie in the byte last read."""
        state = self._stream.data_type
        return state & 7 if state & _BETWEEN_BLOCKS and not state & _IN_LAST_BLOCK else None

    def feed(self, content: bytearray) -> None:
        self._input = (ctypes.c_char * len(content)).from_buffer(content)
        self._stream.next_in, self._stream.avail_in = ctypes.addressof(self._input), len(content)

    def inflate(self, view: memoryview, to_next_block: bool = False) -> None:
        target = (ctypes.c_char * len(view)).from_buffer(view)
        self._stream.next_out, self._stream.avail_out = ctypes.addressof(target), len(view)
        status = self._libz.inflate(byref(self._stream), _BLOCK * to_next_block)
        self.written, self.has_ended = len(view) - self._stream.avail_out, status == _STREAM_END
        if status == _MEMORY_ERROR:
            raise MemoryError
        if status not in (_OK, _STREAM_END, _BUFFER_ERROR):
            raise Corrupt((self._stream.msg or b"not gzip").decode())

    def window(self) -> bytes:
        """The latest output, to which the next block may refer."""
        content, size = ctypes.create_string_buffer(WINDOW_BYTES), c_uint()
        self._libz.inflateGetDictionary(byref(self._stream), content, byref(size))
        return content.raw[: size.value]

    def resume(self, window: bytes, spare_bits: int, byte_before: int) -> None:
        self._libz.inflatePrime(byref(self._stream), spare_bits, byte_before >> 8 - spare_bits)
        self._libz.inflateSetDictionary(byref(self._stream), window, len(window))

    def restart(self) -> None:
        """For another stream, which follows in the same input."""
        self._libz.inflateReset(byref(self._stream))
        self.has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._libz.inflateEnd(byref(self._stream))


@cache
def _libz() -> ctypes.CDLL:
    library = ctypes.CDLL("libz.so.1")
    library.zlibVersion.restype = c_char_p
    return library
