"""Decodes spans of FLAC frames (RFC 9639) on the CPU, under the same rules as ../cuda/flac.cu."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from melmill.audio.span import Span
from melmill.features.backends.numba.bits import leading_zeros, padded, read
from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.backends.numba.flac_subframe import INVALID, MAX_ORDER, fit, read_subframe

_RATES = np.array([0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000])
_DEPTHS = np.array([0, 8, 12, -1, 16, 20, 24, 32])
_LEFT_SIDE, _SIDE_RIGHT, _MID_SIDE = 8, 9, 10


def decode(frames: bytes | memoryview, span: Span, channel: int) -> NDArray[Any] | None:
    """The wanted samples, or None if anything is doubtful.

    They are int16, scaled to 16 bits, or float32 of full scale 1 if the span has more bits.
    """
    if not 0 <= channel < span.channels:
        return None
    narrow, good = span.bits <= 16, np.zeros(1, bool)
    samples = np.empty(span.end_sample - span.begin_sample, np.int16 if narrow else np.float32)
    outputs = (samples, np.empty(0, np.float32)) if narrow else (np.empty(0, np.int16), samples)
    layout = span.rate, span.channels, span.bits, span.min_block, span.max_block
    _decode(np.frombuffer(frames, np.uint8), layout, span.begin_sample, channel, *outputs, good)
    first = span.first - span.begin_sample
    return samples[first : first + span.count] if good[0] else None


@inner
def _crc8_holds(stream: Array, begin: int, end: int) -> bool:
    crc = 0
    for at in range(begin, end, 8):
        crc ^= read(stream, at, 8)[0]
        for _ in range(8):
            crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc == 0


@inner
def _crc16_holds(stream: Array, begin: int, end: int) -> bool:
    """A word at a time and with no table, as ../cuda/flac_bits.cuh explains."""
    parity = remainder = 0
    for at in range(begin, end, 32):
        beyond = max(0, at + 32 - end)
        word, carry = read(stream, at, 32)[0] >> beyond << beyond, remainder >> 28
        remainder = ((remainder & 0xFFFFFFF) << 32 | word) ^ carry ^ carry << 4
        parity ^= word
    while remainder >> 15:
        carry = remainder >> 15
        remainder = (remainder & 0x7FFF) ^ carry ^ carry << 1
    for half in (16, 8, 4, 2, 1):
        parity ^= parity >> half
    return remainder == 0 and parity & 1 == 0


@inner
def _read_number(stream: Array, at: int, most_bytes: int) -> tuple[int, int]:
    """It is coded like UTF-8."""
    lead, at = read(stream, at, 8)
    ones = leading_zeros(lead ^ 0xFF) - leading_zeros(0xFF)
    if ones == 1 or ones > most_bytes:
        return INVALID, at
    number = lead & 0x7F >> ones
    for _ in range(ones - 1):
        byte, at = read(stream, at, 8)
        if byte >> 6 != 2:
            return INVALID, at
        number = number << 6 | byte & 0x3F
    return number, at


@inner
def _read_header(stream: Array, begin: int, layout: Any, first: int) -> tuple[int, int, int]:
    """Of the frame that has to begin with sample `first`: its size or INVALID, its channels' code,
    and where its subframes begin."""
    rate, channels, bits, min_block, max_block = layout
    fields, at = read(stream, begin, 32)
    counts_samples, size_code, rate_code = fields >> 16 & 1, fields >> 12 & 15, fields >> 8 & 15
    channel_code, depth_code = fields >> 4 & 15, fields >> 1 & 7
    number, at = _read_number(stream, at, 6 + counts_samples)

    size = 192 if size_code == 1 else (144 if size_code <= 5 else 1) << size_code
    if 6 <= size_code <= 7:
        size, at = read(stream, at, 8 * (size_code - 5))
        size += 1
    if rate_code < 12:
        found_rate = _RATES[rate_code] if rate_code else rate
    else:
        found_rate, at = read(stream, at, 8 if rate_code == 12 else 16)
        found_rate *= (1000, 1, 10, 0)[rate_code - 12]
    at += 8

    valid = (
        fields & 0xFFFE0001 == 0xFFF80000
        and size_code != 0
        and size <= max_block
        and found_rate == rate
        and channel_code <= _MID_SIDE
        and (channel_code + 1 if channel_code < _LEFT_SIDE else 2) == channels
        and (depth_code == 0 or _DEPTHS[depth_code] == bits)
        and (counts_samples or min_block == max_block)
        and number * (1 if counts_samples else max_block) == first
        and _crc8_holds(stream, begin, at)
    )
    return size if valid else INVALID, channel_code, at


@inner
def _unmix(channel_code: int, first: Array, second: Array) -> None:
    """To left and right. The mid lies half the side, rounded down, above the right channel."""
    for i in range(len(first)):
        if channel_code == _LEFT_SIDE:
            second[i] = first[i] - second[i]
        elif channel_code == _SIDE_RIGHT:
            first[i] += second[i]
        else:
            right = first[i] - (second[i] >> 1)
            first[i], second[i] = right + second[i], right


@inner
def _read_subframes(
    stream: Array, at: int, bits: int, channel_code: int, size: int, space: Array
) -> int:
    """A channel to a row of `space`. Returns the end of the frame, or INVALID."""
    mixed = channel_code >= _LEFT_SIDE
    side = -1 if not mixed else 0 if channel_code == _SIDE_RIGHT else 1
    for row in range(len(space)):
        at = read_subframe(stream, at, bits + (row == side), space[row, : MAX_ORDER + size])
        if at == INVALID:
            return INVALID
    if mixed:
        left, right = space[0, MAX_ORDER:][:size], space[1, MAX_ORDER:][:size]
        _unmix(channel_code, left, right)
        if not (fit(left, bits) and fit(right, bits)):
            return INVALID
    padding, at = read(stream, at, -at % 8)
    return INVALID if padding else at + 16


@compiled(
    *(array("uint8"), numba.types.UniTuple(numba.int64, 5), numba.int64, numba.int64),
    *(array(dtype, writable=True) for dtype in ("int16", "float32", "bool_")),
)
def _decode(
    data: Array, layout: Any, first: int, channel: int, shorts: Array, floats: Array, good: Array
) -> None:
    """One of `shorts` and `floats` is empty. The frames have to fill the other, and `data`."""
    _, channels, bits, _, max_block = layout
    stream, space = padded(data), np.zeros((channels, MAX_ORDER + max_block), np.int32)
    begin, done, total = 0, 0, len(shorts) + len(floats)
    while done < total:
        size, channel_code, at = _read_header(stream, begin, layout, first + done)
        if size == INVALID or done + size > total:
            return
        end = _read_subframes(stream, at, bits, channel_code, size, space)
        if end == INVALID or end > 8 * len(data) or not _crc16_holds(stream, begin, end):
            return
        samples, narrow, wide = space[channel, MAX_ORDER:], shorts[done:], floats[done:]
        if len(shorts):
            for i in range(size):
                narrow[i] = samples[i] << (16 - bits)
        else:
            for i in range(size):
                wide[i] = np.float32(samples[i] << (32 - bits)) * np.float32(2.0**-31)
        begin, done = end, done + size
    good[0] = begin == 8 * len(data)
