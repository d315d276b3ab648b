"""Whether a file is of the plainest kind. If so, its figures go into a record of `files.FILE`."""

from typing import Any

import numpy as np

from melmill.audio.mp3 import DECODER_DELAY, FRAME_BYTES, GRANULE, RATES, XING_FIELDS
from melmill.features.backends.numba.compiler import Array, inner

_FLAC, _RIFF, _WAVE, _FMT, _DATA, _DS64 = (
    int.from_bytes(tag) for tag in (b"fLaC", b"RIFF", b"WAVE", b"fmt ", b"data", b"ds64")
)
_PADDING, _SEEK_TABLE, _COMMENTS = 1, 3, 4
_ID3, _ID3V1, _APE, _XING, _INFO = (
    int.from_bytes(tag) for tag in (b"ID3", b"TAG", b"APETAGEX", b"Xing", b"Info")
)
_MP3_FRAME_BYTES = np.array(FRAME_BYTES)
_MP3_KIND = 0xFFFE0C00  # the header's bits for the version, the layer and the rate


@inner
def _big(data: Array, at: int, size: int) -> int:
    """A number in so many bytes, or -1 beyond the end."""
    if at + size > len(data):
        return -1
    number = 0
    for i in range(size):
        number = number << 8 | data[at + i]
    return number


@inner
def _little(data: Array, at: int, size: int) -> int:
    return -1 if at + size > len(data) else _big(data[at : at + size][::-1], 0, size)


@inner
def _is_plain_block(data: Array, kind: int, begin: int, end: int) -> bool:
    if kind != _COMMENTS:
        return kind == _PADDING or (kind == _SEEK_TABLE and end > begin and (end - begin) % 18 == 0)
    at = begin + 4 + _little(data, begin, 4)
    count, at = _little(data, at, 4), at + 4
    while count > 0 and at <= end:
        count, at = count - 1, at + 4 + _little(data, at, 4)
    return count == 0 and at == end


@inner
def is_flac(data: Array, file: Any) -> bool:
    block, at = _big(data, 4, 4), 42
    if _big(data, 0, 4) != _FLAC or block & 0x7FFFFFFF != 34:
        return False
    while not block >> 31:
        block, begin = _big(data, at, 4), at + 4
        at = begin + (block & 0xFFFFFF)
        if at + 8 > len(data) or not _is_plain_block(data, block >> 24 & 0x7F, begin, at):
            return False
    layout = _big(data, 18, 4) >> 4
    file.rate, file.channels, file.bits = layout >> 8, (layout >> 5 & 7) + 1, (layout & 31) + 1
    file.total, file.begin, file.end = _big(data, 21, 5) & (1 << 36) - 1, at, len(data)
    file.min_block, file.max_block = _big(data, 8, 2), _big(data, 10, 2)
    file.end_sample = file.total
    could_hold = file.total <= (file.end - file.begin) // 9 * file.max_block
    return bool(8 <= file.bits <= 24 and 16 <= file.min_block <= file.max_block and could_hold)


@inner
def is_wav(data: Array, file: Any) -> bool:
    """Of one channel of 16 bits."""
    at, is_plain = 12, False
    while (
        _big(data, 0, 4) == _RIFF and _big(data, 8, 4) == _WAVE and at + 8 <= min(len(data), 4096)
    ):
        kind, size, at = _big(data, at, 4), _little(data, at + 4, 4), at + 8
        if kind == _FMT:
            file.rate, file.channels, file.bits = _little(data, at + 4, 4), 1, 16
            is_plain = (_little(data, at, 4), _little(data, at + 12, 4)) == (0x10001, 0x100002)
            is_plain &= size >= 16
        elif kind in (_DATA, _DS64):
            file.total, file.begin, file.end = size // 2, at, at + size // 2 * 2
            return is_plain and kind == _DATA and at + size <= len(data)
        at += size + size % 2
    return False


@inner
def is_mp3(data: Array, file: Any) -> bool:
    """Whole frames of one kind, between tags, whose length libsndfile gets right."""
    start = 0
    if _big(data, 0, 3) == _ID3 and _big(data, 5, 5) & 0x1080808080 == 0:
        for at in range(6, 10):
            start = start << 7 | _big(data, at, 1)
        start += 10
    first = _big(data, start, 4)
    version, is_mono = first >> 19 & 3, first >> 6 & 3 == 3
    if first >> 16 & 0xFFE6 != 0xFFE2 or version == 1 or first >> 10 & 3 == 3:
        return False
    rate = (6, 0, 3, 0)[version] + (first >> 10 & 3)
    at, header, frames, first_size = start, first, 0, 0
    while header & _MP3_KIND == first & _MP3_KIND:
        size = _MP3_FRAME_BYTES[rate, header >> 12 & 15]
        if not size or (header >> 6 & 3 == 3) != is_mono:
            return False
        size += header >> 9 & 1
        at, frames, first_size = at + size, frames + 1, first_size or size
        header = _big(data, at, 4)
    has_id3v1 = at == len(data) - 128 and _big(data, at, 3) == _ID3V1
    if frames < 3 or not (at == len(data) or has_id3v1 or _big(data, at, 8) == _APE):
        return False
    file.rate, file.channels, file.bits = RATES[rate], 2 - is_mono, 0
    file.min_block = file.max_block = GRANULE * (1 + (rate < 3))
    file.begin, file.end, file.first = start, at, 0
    file.total = file.end_sample = frames * file.max_block
    for place in (13, 21, 36):
        if _big(data, start + place, 4) in (_XING, _INFO):
            is_placed = place == (13, 21, 36)[(rate < 3) + (not is_mono)]
            return is_placed and _is_trimmed(data[start : start + first_size], place, file)
    return first_size * frames <= at - start  # or libsndfile would guess too few


@inner
def _is_trimmed(frame: Array, at: int, file: Any) -> bool:
    """By a Xing header, which fills this frame, and LAME's addition to it."""
    flags, lame = _big(frame, at + 4, 4), at + 8
    for bit in range(4):
        lame += XING_FIELDS[bit] * (flags >> bit & 1)
    if lame + 24 > len(frame) or frame[6:at].any() or not flags & 1:
        return False
    gaps = _big(frame, lame + 21, 3) if frame[lame] else 0
    file.begin += len(frame)
    file.end_sample -= file.max_block
    file.first = (gaps >> 12) + DECODER_DELAY
    file.total = file.end_sample - (gaps >> 12) - max(gaps & 0xFFF, DECODER_DELAY)
    return bool(file.total > 0 and _big(frame, at + 8, 4) * file.max_block == file.end_sample)
