"""The power spectrum of a frame in each lane, for even sizes with only the factors 2 and 5."""

import math
from typing import Any

import numpy as np

from melmill.features.backends.numba.compiler import Array, inner
from melmill.features.backends.numba.simd import get, put, spread

_COS_1, _COS_2 = math.cos(0.4 * math.pi), math.cos(0.8 * math.pi)
_SIN_1, _SIN_2 = math.sin(0.4 * math.pi), math.sin(0.8 * math.pi)


def tables(size: int) -> tuple[Array, Array]:
    """The roots of unity, and the place of each bin up to the Nyquist frequency."""
    bins = size // 2
    roots = np.exp(-1j * np.pi * np.arange(size) / bins).astype(np.complex64)
    places = np.array([_place(k % bins, bins) for k in range(bins + 1)])
    return roots.view(np.float32).reshape(size, 2), places


def _place(k: int, size: int) -> int:
    """Where the transform leaves its output number `k`: the digits are reversed."""
    radix = 5 if size % 2 else 2
    return k and k % radix * (size // radix) + _place(k // radix, size // radix)


@inner
def transform(z: Array, roots: Array) -> None:
    """An FFT of pairs of rows as complex numbers, which leaves each at its `_place`."""
    gap, stride = len(z) // 2, 2
    while gap % 2 == 0:
        for k in range(gap // 2):
            cos, sin = spread(roots[k * stride, 0]), spread(roots[k * stride, 1])
            for group in range(stride // 2):
                a = 2 * (k + group * gap)
                ar, ai, br, bi = get(z, a), get(z, a + 1), get(z, a + gap), get(z, a + gap + 1)
                put(z, a, ar + br)
                put(z, a + 1, ai + bi)
                put(z, a + gap, (ar - br) * cos - (ai - bi) * sin)
                put(z, a + gap + 1, (ar - br) * sin + (ai - bi) * cos)
        gap, stride = gap // 2, stride * 2
    while gap % 5 == 0:
        for group in range(stride // 2):
            for k in range(gap // 5):
                _five_points(z[2 * (k + group * gap) :], 2 * gap // 5, roots, k * stride)
        gap, stride = gap // 5, stride * 5


@inner
def _five_points(z: Array, step: int, roots: Array, turn: int) -> None:
    """Transforms numbers that lie `step` rows apart, and turns output r by root r * `turn`."""
    real, real_even_1, real_even_2, real_odd_1, real_odd_2 = _five_sums(z, 0, step)
    imaginary, even_1, even_2, odd_1, odd_2 = _five_sums(z, 1, step)
    put(z, 0, real)
    put(z, 1, imaginary)
    _put_turned(z, step, real_even_1 + odd_1, even_1 - real_odd_1, roots, turn)
    _put_turned(z, 2 * step, real_even_2 + odd_2, even_2 - real_odd_2, roots, 2 * turn)
    _put_turned(z, 3 * step, real_even_2 - odd_2, even_2 + real_odd_2, roots, 3 * turn)
    _put_turned(z, 4 * step, real_even_1 - odd_1, even_1 + real_odd_1, roots, 4 * turn)


@inner
def _five_sums(z: Array, at: int, step: int) -> Any:
    """Of five rows: their sum, and their sums with the cosines and sines of one and two turns."""
    first, a, b = get(z, at), get(z, at + step), get(z, at + 2 * step)
    c, d = get(z, at + 3 * step), get(z, at + 4 * step)
    return (
        first + (a + d) + (b + c),
        first + spread(_COS_1) * (a + d) + spread(_COS_2) * (b + c),
        first + spread(_COS_2) * (a + d) + spread(_COS_1) * (b + c),
        spread(_SIN_1) * (a - d) + spread(_SIN_2) * (b - c),
        spread(_SIN_2) * (a - d) - spread(_SIN_1) * (b - c),
    )


@inner
def _put_turned(z: Array, at: int, real: Any, imaginary: Any, roots: Array, turn: int) -> None:
    cos, sin = spread(roots[turn, 0]), spread(roots[turn, 1])
    put(z, at, real * cos - imaginary * sin)
    put(z, at + 1, real * sin + imaginary * cos)


@inner
def power(z: Array, roots: Array, places: Array, result: Array) -> None:
    """The real signal's spectrum is that of its even samples plus, turned, that of its odd ones."""
    bins = len(places) - 1
    for k in range(len(result)):
        a, b = 2 * places[k], 2 * places[bins - k]
        ar, ai, br, bi = get(z, a), get(z, a + 1), get(z, b), get(z, b + 1)
        cos, sin = spread(roots[k, 0]), spread(roots[k, 1])
        real = ar + br + (ai + bi) * cos + (ar - br) * sin
        imaginary = ai - bi + (ai + bi) * sin - (ar - br) * cos
        put(result, k, (real * real + imaginary * imaginary) * spread(0.25))
