"""The 64-bit XXH3 of many items in one call, after the xxHash specification 0.2.0."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from melmill.features.backends.cuda.checksums import LONGEST_SHORT, SECRET
from melmill.features.backends.numba.compiler import Array, inner

_SECRET = np.frombuffer(SECRET, np.uint8)
_PRIME_32, _PRIME_64 = 0x9E3779B1, np.uint64(0x9E3779B185EBCA87)
_FIRST_SUMS = np.array(
    [
        *(0xC2B2AE3D, _PRIME_64, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9),
        *(0x85EBCA77C2B2AE63, 0x85EBCA77, 0x27D4EB2F165667C5, _PRIME_32),
    ],
    np.uint64,
)
_STRIPE, _STRIPES = 64, 16
_WORDS = ir.VectorType(ir.IntType(64), 8)


@intrinsic
def _add_stripe(_: Any, sums: Any, data: Any, at: Any, secret: Any, key_at: Any) -> Any:
    """All eight sums at once, which Numba would not vectorize."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(which: int, offset: Any) -> Any:
            array = context.make_array(signature.args[which])(context, builder, values[which])
            return builder.bitcast(builder.gep(array.data, [offset]), _WORDS.as_pointer())

        places = address(0, ir.IntType(64)(0)), address(1, values[2]), address(3, values[4])
        before, words, keys = (builder.load(place, align=1, typ=_WORDS) for place in places)
        keyed = builder.xor(words, keys)
        halves = builder.and_(keyed, _WORDS([2**32 - 1] * 8)), builder.lshr(keyed, _WORDS([32] * 8))
        pairs = ir.VectorType(ir.IntType(32), 8)([lane ^ 1 for lane in range(8)])
        term = builder.add(builder.shuffle_vector(words, words, pairs), builder.mul(*halves))
        builder.store(builder.add(before, term), places[0], align=1)

    return types.void(sums, data, types.intp, secret, types.intp), emit


@intrinsic
def _folded_product(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


_SCRAMBLE_KEYS, _MERGE_KEYS = (np.frombuffer(SECRET[at : at + 64], "<u8") for at in (128, 11))


@inner
def checksum(data: Array) -> Any:
    """Of bytes. That of a short item, which takes another algorithm, is given as 0."""
    if len(data) <= LONGEST_SHORT:
        return np.uint64(0)
    sums, stripes = _FIRST_SUMS.copy(), (len(data) - 1) // _STRIPE
    for page in range(0, stripes, _STRIPES):
        for stripe in range(min(_STRIPES, stripes - page)):
            _add_stripe(sums, data, (page + stripe) * _STRIPE, _SECRET, 8 * stripe)
        if page + _STRIPES <= stripes:
            for i in range(8):
                mixed = sums[i] ^ sums[i] >> np.uint64(47) ^ _SCRAMBLE_KEYS[i]
                sums[i] = mixed * np.uint64(_PRIME_32)
    _add_stripe(sums, data, len(data) - _STRIPE, _SECRET, 121)
    result = np.uint64(len(data)) * _PRIME_64
    for i in range(0, 8, 2):
        result += _folded_product(sums[i] ^ _MERGE_KEYS[i], sums[i + 1] ^ _MERGE_KEYS[i + 1])
    result = (result ^ result >> np.uint64(37)) * np.uint64(0x165667919E3779F9)
    return result ^ result >> np.uint64(32)
