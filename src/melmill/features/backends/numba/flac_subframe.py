"""Subframes (RFC 9639, section 9.2).

Each function takes a position in bits and returns the next, or INVALID.
"""

from collections.abc import Callable

import numpy as np

from melmill.features.backends.numba.bits import (
    PEEK_BITS,
    leading_zeros,
    peek,
    read,
    read_signed,
    read_unary,
)
from melmill.features.backends.numba.compiler import Array, inner

INVALID = -1
MAX_ORDER = 32

Predictor = tuple[Array, int]
"""MAX_ORDER coefficients, and the shift of their sum."""

_FIXED = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]])


@inner
def read_subframe(stream: Array, at: int, bits: int, space: Array) -> int:
    """Fills `space`, after the MAX_ORDER values with which it begins."""
    samples = space[MAX_ORDER:]
    header, at = read(stream, at, 8)
    kind, wasted = header >> 1, 0
    if header & 1:
        wasted, at = read_unary(stream, at)
        wasted += 1
    if wasted >= bits:
        return INVALID
    bits -= wasted

    if kind == 0:  # constant
        samples[:], at = read_signed(stream, at, bits)
    elif kind == 1:  # verbatim
        at = _read_plain(stream, at, bits, samples)
    elif 8 <= kind <= 12:
        at = _read_predicted(stream, at, bits, kind - 8, False, space)
    elif 32 <= kind < 64:
        at = _read_predicted(stream, at, bits, kind - 31, True, space)
    else:
        return INVALID
    if not fit(samples, bits):
        return INVALID
    if wasted:
        samples <<= wasted
    return at


@inner
def fit(samples: Array, bits: int) -> bool:
    magnitudes = np.int32(0)
    for i in range(len(samples)):
        magnitudes = np.int32(magnitudes | samples[i] ^ samples[i] >> 31)
    return bool(magnitudes >> (bits - 1) == 0)


@inner
def _read_predicted(
    stream: Array, at: int, bits: int, order: int, linear: bool, space: Array
) -> int:
    samples = space[MAX_ORDER:]
    if order >= len(samples):
        return INVALID
    at = _read_plain(stream, at, bits, samples[:order])
    coefficients, shift = np.zeros(MAX_ORDER, np.int64), 0
    if linear:
        fields, at = read(stream, at, 9)
        precision, shift = (fields >> 5) + 1, fields & 31
        if precision == 16 or shift >= 16:  # the shift's top bit is a sign
            return INVALID
        for tap in range(order):
            coefficients[tap], at = read_signed(stream, at, precision)
    else:
        for tap in range(order):
            coefficients[tap] = _FIXED[order, tap]
    return _read_partitions(stream, at, order, (coefficients, shift), space)


@inner
def _read_partitions(stream: Array, at: int, order: int, predictor: Predictor, space: Array) -> int:
    header, at = read(stream, at, 6)
    method, partitions, count = header >> 4, 1 << (header & 15), len(space) - MAX_ORDER
    size = count // partitions
    if method > 1 or size * partitions != count or size <= order:
        return INVALID
    for partition in range(partitions):
        own = space[max(order, partition * size) : MAX_ORDER + (partition + 1) * size]
        parameter, at = read(stream, at, 4 + method)
        if parameter == (16 << method) - 1:  # escaped
            width, at = read(stream, at, 5)
            at = _read_plain(stream, at, width, own[MAX_ORDER:])
            for i in range(len(own) - MAX_ORDER):
                own[MAX_ORDER + i] += _predict(own, i, predictor, order)
        elif order <= 4:
            at = _read_rice_4(stream, at, parameter, predictor, own)
        elif order <= 8:
            at = _read_rice_8(stream, at, parameter, predictor, own)
        elif order <= 12:
            at = _read_rice_12(stream, at, parameter, predictor, own)
        else:
            at = _read_rice_all(stream, at, parameter, predictor, own)
        if at == INVALID:
            break
    return at


@inner
def _read_plain(stream: Array, at: int, bits: int, values: Array) -> int:
    for i in range(len(values)):
        values[i], at = read_signed(stream, at, bits)
    return at


@inner
def _predict(space: Array, i: int, predictor: Predictor, taps: int) -> int:
    """The sample at MAX_ORDER + i, from those before it."""
    (coefficients, shift), total = predictor, 0
    for tap in range(taps - 1, -1, -1):
        total += coefficients[tap] * space[np.uintp(i + MAX_ORDER - 1 - tap)]
    return total >> shift


def _rice_reader(taps: int) -> Callable[[Array, int, int, Predictor, Array], int]:
    """With a constant number of taps, the compiler unrolls their loop.

    A code waits for the one before it, and so does a prediction. In one loop, those waits overlap.
    """

    def read_rice(
        stream: Array, at: int, parameter: int, predictor: Predictor, space: Array
    ) -> int:
        largest = window = held = 0
        for i in range(len(space) - MAX_ORDER):
            if i % 4 == 0:  # at fixed turns, which the processor can foresee
                window, held = peek(stream, at) << (64 - PEEK_BITS), PEEK_BITS
            zeros = leading_zeros(window)
            length = zeros + 1 + parameter
            if length <= held:  # the code's own value includes the one that ends its zeros
                code = np.int64(np.uint64(window) >> np.uint64(64 - length))
                folded = code + ((zeros - 1) << parameter)
                window, held, at = window << length, held - length, at + length
            else:
                zeros, at = read_unary(stream, at)
                low, at = read(stream, at, parameter)
                folded = min(zeros, 1 << 32) << parameter | low
                window, held = peek(stream, at) << (64 - PEEK_BITS), PEEK_BITS
            largest |= folded + 1
            residual = folded >> 1 ^ -(folded & 1)
            space[MAX_ORDER + i] = residual + _predict(space, i, predictor, taps)
        return INVALID if largest >> 32 else at

    return inner(read_rice)


_read_rice_4, _read_rice_8, _read_rice_12, _read_rice_all = map(_rice_reader, (4, 8, 12, MAX_ORDER))
