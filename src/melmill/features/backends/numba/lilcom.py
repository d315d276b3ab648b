"""Writes and reads lilcom's chunks on a core. `reference/lilcom.py` spells the format out."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from melmill.features.backends.numba.bits import leading_zeros
from melmill.features.backends.numba.compiler import Array, array, compiled, inner
from melmill.features.lilcom import (
    CHUNK_FRAMES,
    HEADER_NUMBERS,
    MARK,
    MOST_TICKS,
    ONE,
    WIDEST,
    Integers,
    bounds_of,
    chunks_of,
    refuse_unfit,
)

_MARK, _MARK_BITS = int.from_bytes(MARK, "little"), 8 * len(MARK)
_WORD_BYTES, _WORD = 8, ir.IntType(64)
_MOST_BYTES_A_NUMBER = 4


def encode(
    frames: Array, starts: Integers, lengths: Integers, tick_power: int
) -> tuple[Array, Integers]:
    """The items' chunks end to end, and their bounds."""
    chunks = chunks_of(starts, lengths)
    numbers = int(lengths.sum()) * frames.shape[1] + HEADER_NUMBERS * len(chunks)
    content = np.empty(numbers * _MOST_BYTES_A_NUMBER + _WORD_BYTES, np.uint8)
    sizes = np.zeros(len(chunks), np.int64)
    _encode(frames, chunks, tick_power, content, sizes)
    refuse_unfit(chunks, sizes, tick_power)
    return content[: sizes.sum()].copy(), bounds_of(sizes)


def decode(content: Array, bounds: Integers, lengths: Integers, dim: int, tick_power: int) -> Array:
    """The inverse. Damage gives wrong values, and nothing worse."""
    frames = np.empty((int(lengths.sum()), dim), np.float32)
    _decode(content, bounds, chunks_of(bounds_of(lengths), lengths), tick_power, frames)
    return frames


def _word_at(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _WORD.as_pointer())


@intrinsic
def _load(_: Any, stream: Any, byte: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_word_at(context, builder, stream, values), align=1, typ=_WORD)

    return numba.int64(stream, numba.int64), emit


@intrinsic
def _store(_: Any, stream: Any, byte: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _word_at(context, builder, stream, values), align=1)

    return numba.void(stream, numba.int64, numba.int64), emit


@inner
def _bit_length(number: int) -> int:
    return 64 - leading_zeros(number)


@inner
def _find_numbers(frames: Array, tick_power: int, numbers: Array) -> bool:
    """The header and the differences, made unsigned. False if a value is out of range."""
    length, dim = frames.shape
    for at, number in enumerate((2, tick_power, length, ONE, dim, 0)):
        numbers[at] = number << 1 ^ number >> 63
    before, scale, fits = np.zeros(dim, np.int32), np.float32(2.0**-tick_power), True
    for at in range(length):
        frame, own = frames[at], numbers[HEADER_NUMBERS + at * dim :]
        for column in range(dim):
            ticks = np.rint(frame[column] * scale)
            fits &= abs(ticks) <= MOST_TICKS
            difference, before[column] = np.int32(ticks) - before[column], np.int32(ticks)
            own[column] = difference << 1 ^ difference >> 63
    return fits


@inner
def _find_widths(numbers: Array, widths: Array) -> None:
    """With the last once more, as the neighbour that it lacks."""
    width = 0
    for at in range(len(numbers)):
        widths[at] = width = max(_bit_length(numbers[at]), width - 1)
    widths[len(numbers)] = width
    backwards = widths[len(numbers) - 1 :: -1]
    for at in range(len(backwards)):
        backwards[at] = width = max(backwards[at], width - 1)


@inner
def _write(numbers: Array, widths: Array, content: Array) -> int:
    """Returns the number of bytes, and may spoil a word beyond them."""
    before, zeros, count = np.int64(widths[0]), 0, len(numbers)
    held, held_bits, size = _MARK | before << _MARK_BITS, _MARK_BITS + 5, 0
    for at in range(count):
        width, after = np.int64(widths[at]), np.int64(widths[at + 1])
        if width:
            step_bits, own_bits = 1 + (after != width), width - (width >= max(before, after))
            code = (after != width) | (after > width) << 1
            code |= (numbers[at] & (1 << own_bits) - 1) << step_bits
            bits = step_bits + own_bits
        else:
            zeros += 1
            if not after and at + 1 < count:
                continue
            lower = _bit_length(zeros) - 1
            code, bits, zeros = (2 * (zeros - (1 << lower)) + 1) << lower, 2 * lower + 1, 0
        held, held_bits, before = held | code << held_bits, held_bits + bits, width
        _store(content, size, held)
        size, held, held_bits = size + (held_bits >> 3), held >> (held_bits & ~7), held_bits & 7
    return size + (held_bits > 0)


@compiled(
    *(array("float32", 2), array("int64", 2), numba.int64),
    *(array("uint8", writable=True), array("int64", writable=True)),
)
def _encode(frames: Array, chunks: Array, tick_power: int, content: Array, sizes: Array) -> None:
    most, done = HEADER_NUMBERS + CHUNK_FRAMES * frames.shape[1], 0
    room, widths = np.empty(most, np.int32), np.empty(most + 1, np.int8)
    for at, (_, first, length) in enumerate(chunks):
        numbers = room[: HEADER_NUMBERS + length * frames.shape[1]]
        if _find_numbers(frames[first : first + length], tick_power, numbers):
            _find_widths(numbers, widths)
            sizes[at] = _write(numbers, widths, content[done:])
            done += sizes[at]


@inner
def _read(chunk: Array, numbers: Array) -> None:
    stream = np.zeros(len(chunk) + _WORD_BYTES, np.uint8)
    for byte in range(len(chunk)):
        stream[byte] = chunk[byte]
    before = width = min(_load(stream, 0) >> _MARK_BITS & 31, WIDEST)
    position, at = _MARK_BITS + 5, 0
    while at < len(numbers):
        word = _load(stream, min(position >> 3, len(chunk))) >> (position & 7)
        if width:
            step_bits = 1 + (word & 1)
            after = min(width + (word & 1) * ((word & 2) - 1), WIDEST)
            own_bits = width - (width >= max(before, after))
            top = 1 << own_bits
            numbers[np.uint64(at)] = (word >> step_bits & top - 1 | top) & (1 << width) - 1
            position, at, before, width = position + step_bits + own_bits, at + 1, width, after
        else:
            ended = word | 1 << WIDEST
            lower = _bit_length(ended & -ended) - 1
            zeros = 1 << lower | word >> lower + 1 & (1 << lower) - 1
            numbers[at : at + zeros] = 0
            position, at, before, width = position + 2 * lower + 1, at + zeros, 0, 1


@compiled(
    *(array("uint8"), array("int64"), array("int64", 2), numba.int64),
    array("float32", 2, writable=True),
)
def _decode(content: Array, bounds: Array, chunks: Array, tick_power: int, frames: Array) -> None:
    dim, tick = frames.shape[1], np.float32(2.0**tick_power)
    numbers = np.empty(HEADER_NUMBERS + CHUNK_FRAMES * dim, np.int32)
    for at, (_, first, length) in enumerate(chunks):
        _read(content[bounds[at] : bounds[at + 1]], numbers[: HEADER_NUMBERS + length * dim])
        ticks = np.zeros(dim, np.int32)
        for frame in range(length):
            own, out = numbers[HEADER_NUMBERS + frame * dim :], frames[first + frame]
            for column in range(dim):
                ticks[column] += own[column] >> 1 ^ -(own[column] & 1)
                out[column] = np.float32(ticks[column]) * tick
