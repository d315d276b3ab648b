"""A FLAC file's STREAMINFO (RFC 9639), and spans of its frames.

None, wherever it is returned, means that the file is one for the libraries.
"""

import os
import struct
from typing import NamedTuple

from melmill.audio.flac.metadata import Bytes, is_well_formed
from melmill.audio.span import Span

# The marker, the first block's header, and STREAMINFO up to its MD5 sum.
_OPENING = struct.Struct(">8xHH6xQ16x")
_STREAMINFO_LENGTH = 34
_LAST_BLOCK = 0x80
_MOST_BLOCKS = 1024
_SMALLEST_FRAME = 9  # Bytes: a header of 6, a subframe, a CRC of 2.
_LARGEST_SPAN = 2**30  # Bytes or samples: the kernels count both in 32 bits.


class FlacStream(NamedTuple):
    """A file's STREAMINFO, and the offset of its first frame."""

    rate: int
    channels: int
    bits: int
    total: int
    min_block: int
    max_block: int
    audio_offset: int


class Boundary(NamedTuple):
    """Where a frame begins, or the last one ends."""

    offset: int
    sample: int


class _FileBytes:
    """An open file that can be sliced like its contents."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def __getitem__(self, where: slice) -> bytes:
        return os.pread(self._fd, where.stop - where.start, where.start)


def stream_info(data: Bytes) -> FlacStream | None:
    """Unchecked, and as if no other metadata followed. The total is 0 if it was not known."""
    if len(opening := data[0 : _OPENING.size]) < _OPENING.size or opening[:4] != b"fLaC":
        return None
    min_block, max_block, packed = _OPENING.unpack(opening)
    layout = packed >> 44, (packed >> 41 & 7) + 1, (packed >> 36 & 31) + 1, packed & (2**36 - 1)
    return FlacStream(*layout, min_block, max_block, _OPENING.size)


def parse_header(data: Bytes) -> FlacStream | None:
    """Reads a file's leading bytes, which must reach the last length in its metadata."""
    block = int.from_bytes(data[4:8])
    if not (stream := stream_info(data)) or block & 0x7FFFFFFF != _STREAMINFO_LENGTH:
        return None
    rate, _, bits, total, min_block, max_block, offset = stream
    if not (rate and total and 8 <= bits <= 24 and 16 <= min_block <= max_block):
        return None
    for _ in range(_MOST_BLOCKS):
        if block >> 24 & _LAST_BLOCK:
            return stream._replace(audio_offset=offset)
        header = data[offset : offset + 4]
        if len(header) < 4:
            break
        block, begin = int.from_bytes(header), offset + 4
        offset = begin + (block & 0xFFFFFF)
        if not is_well_formed(data, block >> 24 & ~_LAST_BLOCK, begin, offset):
            break
    return None


def read_header(fd: int) -> FlacStream | None:
    """As `parse_header`, from an open file; pictures and padding are stepped over unread."""
    return parse_header(_FileBytes(fd))


def whole(stream: FlacStream, file_size: int) -> Span | None:
    """All of a file."""
    return between(stream, (stream.audio_offset, 0), (file_size, stream.total), 0, stream.total)


def between(
    stream: FlacStream, low: tuple[int, int], high: tuple[int, int], first: int, count: int
) -> Span | None:
    """The frames from one `Boundary` to another, unless too many, or too few for their samples."""
    (begin, begin_sample), (end, end_sample) = low, high
    size, samples = end - begin, end_sample - begin_sample
    most_samples = size // _SMALLEST_FRAME * stream.max_block
    if size > _LARGEST_SPAN or samples > _LARGEST_SPAN or samples > most_samples:
        return None
    return Span._make((*stream[:6], first, count, begin, end, begin_sample, end_sample))
