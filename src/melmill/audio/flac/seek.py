"""Finds the frames that hold a segment of a long FLAC file, in a few small reads.

The search goes by the frame headers' own sample numbers, so it needs no seek table. Nothing found
here is trusted: the decoder checks that the frames run from the one boundary to the other.
"""

import itertools
import os
import re
from typing import NamedTuple

from melmill.audio.flac.stream import Boundary, FlacStream, between
from melmill.audio.span import Span

_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_LONGEST_HEADER = 16
_LARGEST_READ = 2**24
_INTERPOLATIONS = 4  # Then every other probe bisects, which bounds their number in any file.

_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(2**code for code in range(8, 16)))
_BLOCK_SIZE_BYTES = {6: 1, 7: 2}
_RATE_BYTES = {12: 1, 13: 2, 14: 2}


class _Frame(NamedTuple):
    offset: int
    first: int
    stop: int


def locate(fd: int, stream: FlacStream, file_size: int, first: int, count: int) -> Span | None:
    """The fewest frames that hold `count` samples from `first`, or as many as the file has.

    None if it has none of them, or is a file for the libraries.
    """
    stop = min(first + count, stream.total)
    if not 0 <= first < stop or file_size <= stream.audio_offset:
        return None
    low, high = Boundary(stream.audio_offset, 0), Boundary(file_size, stream.total)
    if first > 0:
        low, _ = _narrow(fd, stream, low, high, first)
    if stop < stream.total:
        _, high = _narrow(fd, stream, low, high, stop - 1)
    return between(stream, low, high, first, stop - first)


def _narrow(
    fd: int, stream: FlacStream, low: Boundary, high: Boundary, sample: int
) -> tuple[Boundary, Boundary]:
    """Closes in on the frame that holds `sample`, from boundaries on either side of it."""
    bytes_per_frame = (high.offset - low.offset) * stream.max_block // (high.sample - low.sample)
    window = min(max(4 * bytes_per_frame, 4096), _LARGEST_READ)
    for probe in itertools.count():
        gap = high.offset - low.offset
        bisect = probe >= _INTERPOLATIONS and probe % 2 == 0
        share = 0.5 if bisect else (sample - low.sample) / (high.sample - low.sample)
        start = low.offset + max(0, min(int(share * gap) - window // 2, gap - window))

        before = low, high
        for frame in _frames(fd, stream, start, min(window, gap) + _LONGEST_HEADER):
            if low.offset < frame.offset < high.offset and low.sample < frame.first < high.sample:
                if frame.first <= sample:
                    low = Boundary(frame.offset, frame.first)
                else:
                    high = Boundary(frame.offset, frame.first)
        if gap <= window or (start <= low.offset and high.offset <= start + window):
            break
        if (low, high) == before:
            window *= 2
            if window > _LARGEST_READ:
                break
    return low, high


def _frames(fd: int, stream: FlacStream, start: int, size: int) -> list[_Frame]:
    """The headers in these bytes that continue one another, as chance sync codes do not."""
    data = os.pread(fd, size, start)
    found = []
    for sync in _SYNC.finditer(data):
        at = sync.start()
        if samples := _frame_samples(data[at : at + _LONGEST_HEADER], stream):
            found.append(_Frame(start + at, samples.start, samples.stop))
    firsts, stops = {frame.first for frame in found}, {frame.stop for frame in found}
    return [frame for frame in found if frame.first in stops or frame.stop in firsts]


def _frame_samples(header: bytes, stream: FlacStream) -> range | None:
    """The samples that a frame header announces, if its CRC holds."""
    if len(header) < 6:
        return None
    size_code, rate_code = divmod(header[2], 16)
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()
    number_end = 4 + max(leading_ones, 1)
    size_end = number_end + _BLOCK_SIZE_BYTES.get(size_code, 0)
    crc_at = size_end + _RATE_BYTES.get(rate_code, 0)
    if crc_at >= len(header) or _crc8(header[:crc_at]) != header[crc_at]:
        return None

    number = header[4] & 0x7F >> leading_ones
    for byte in header[5:number_end]:
        number = number << 6 | byte & 0x3F
    first = number if header[1] & 1 else number * stream.max_block
    size = _BLOCK_SIZES[size_code] or int.from_bytes(header[number_end:size_end]) + 1
    return range(first, first + size)


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _CRC8_TABLE[crc ^ byte]
    return crc


def _crc8_entry(value: int) -> int:
    for _ in range(8):
        value = value << 1 ^ (0x107 if value & 0x80 else 0)
    return value


_CRC8_TABLE = bytes(_crc8_entry(value) for value in range(256))
