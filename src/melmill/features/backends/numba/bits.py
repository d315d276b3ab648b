"""Reads a stream of bits in compiled code. Every read goes through `peek`, which cannot stray."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from melmill.features.backends.numba.compiler import Array, inner

PEEK_BITS = 56

_WORD = ir.IntType(64)


@inner
def padded(data: Array) -> Array:
    """What `peek` takes: the bytes, and then a word of zeros."""
    stream = np.zeros(len(data) + 8, np.uint8)
    for at in range(len(data)):
        stream[at] = data[at]
    return stream


@intrinsic
def peek(_: Any, stream: Any, position: Any) -> Any:
    """The PEEK_BITS bits from a position in bits, on a little-endian host. Zeros past the end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, at = context.make_array(stream)(context, builder, values[0]), values[1]
        byte, last = builder.lshr(at, _WORD(3)), builder.sub(array.nitems, _WORD(8))
        byte = builder.select(builder.icmp_unsigned("<", byte, last), byte, last)
        address = builder.bitcast(builder.gep(array.data, [byte]), _WORD.as_pointer())
        word = builder.bswap(builder.load(address, align=1, typ=_WORD))
        return builder.lshr(builder.shl(word, builder.and_(at, _WORD(7))), _WORD(64 - PEEK_BITS))

    return types.int64(stream, types.int64), emit


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctlz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@inner
def read(stream: Array, at: int, bits: int) -> tuple[int, int]:
    """A number of up to 32 bits, and the position after it."""
    return peek(stream, at) >> (PEEK_BITS - bits), at + bits


@inner
def read_signed(stream: Array, at: int, bits: int) -> tuple[int, int]:
    value, at = read(stream, at, bits)
    return value - 2 * (value & (1 << bits >> 1)), at


@inner
def read_unary(stream: Array, at: int) -> tuple[int, int]:
    """How many zeros precede the next one. If none comes, the position is past the end."""
    start = at
    while peek(stream, at) == 0 and at < 8 * len(stream):
        at += PEEK_BITS
    at += leading_zeros(peek(stream, at)) - (64 - PEEK_BITS)
    return at - start, at + 1
