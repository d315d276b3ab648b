"""The standard's tables, in the form that the kernels look them up in: `Tables` in tables.cuh."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from melmill.audio.mp3 import FRAME_BYTES, GRANULE, RATES
from melmill.features.backends.cuda.mp3 import standard

FIRST_BITS, FURTHER_BITS = 8, 4
"""What one look into a code's tree takes."""
LONG, SHORT, MIXED = LAYOUTS = range(3)
_LARGEST_VALUE, _MOST_BANDS = 15 + 2**13 - 1, 39


@cache
def packed() -> NDArray[np.uint8]:
    roots, nodes = _trees()
    alias = np.array(standard.ALIAS_COEFFICIENTS)
    sines = np.sin(np.arange(7) * np.pi / 12)
    floats = [
        np.arange(_LARGEST_VALUE + 1) ** (4 / 3),
        2 ** (np.arange(4) / 4),
        sines / (sines + sines[::-1]),
        np.stack([np.ones_like(alias), alias]) / np.hypot(1, alias),
        _block_windows(),
        _synthesis_weights(),
    ]
    layouts = [(rate, layout) for rate in RATES for layout in LAYOUTS]
    shorts = [
        FRAME_BYTES,
        [_band_starts(*layout) for layout in layouts],
        [_lines(*layout) for layout in layouts],
        *(standard.LINBITS, roots, nodes),
    ]
    parts = [np.asarray(table, np.float32) for table in floats]
    parts += [np.asarray(table).astype(np.int16) for table in shorts]
    return np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])


def codes(table: int) -> dict[str, int]:
    """The bits of each code, and its value: 16 x + y or, in tables 32 and 33, four flags."""
    if table >= 32:
        text = standard.QUAD_CODES[table - 32]
    else:
        text = standard.PAIR_CODES.get(table if table < 16 else table // 8 * 8, "1")
    return {
        f"{int(code, 16):b}"[1:]: 16 * x + y
        for x, row in enumerate(text.split("/"))
        for y, code in enumerate(row.split())
    }


def bands(rate: int, layout: int) -> list[tuple[int, int | None]]:
    """In the stream's order: each band's width, and its window if it is short."""
    long = standard.LONG_BANDS[rate][: (22, 0, 8 if rate >= 32000 else 6)[layout]]
    short = standard.SHORT_BANDS[rate][(13, 0, 3)[layout] :]
    return [(width, None) for width in long] + [(width, n) for width in short for n in range(3)]


def _trees() -> tuple[list[int], list[int]]:
    """A leaf is 256 times the bits that it takes, plus its value. Others are minus a place."""
    nodes: list[int] = []

    @cache
    def grow(tree: frozenset[tuple[str, int]], bits: int) -> int:
        place = len(nodes)
        nodes.extend([0] * 2**bits)
        for code, value in tree:
            if (spare := bits - len(code)) >= 0:
                first = place + int(f"0{code}" + "0" * spare, 2)
                nodes[first : first + 2**spare] = [256 * len(code) + value] * 2**spare
        for head in sorted({code[:bits] for code, _ in tree if len(code) > bits}):
            rest = frozenset((code[bits:], value) for code, value in tree if code[:bits] == head)
            nodes[place + int(head, 2)] = -grow(rest, FURTHER_BITS)
        return place

    return [grow(frozenset(codes(table).items()), FIRST_BITS) for table in range(34)], nodes


def _band_starts(rate: int, layout: int) -> list[int]:
    starts = np.cumsum([0, *(width for width, _ in bands(rate, layout))]).tolist()
    return starts + [GRANULE] * (_MOST_BANDS + 1 - len(starts))


def _lines(rate: int, layout: int) -> list[int]:
    """64 times each line's place, plus its band. The three windows of a short band interleave."""
    lines: list[int] = []
    for band, (width, window) in enumerate(bands(rate, layout)):
        step, first = (1, len(lines)) if window is None else (3, len(lines) - window * (width - 1))
        lines += [64 * (first + step * line) + band for line in range(width)]
    return lines


def _block_windows() -> NDArray[np.float64]:
    """For the block types: normal, start, short (its twelve values, thrice) and stop."""
    long, short = (np.sin(np.pi / size * (np.arange(size) + 0.5)) for size in (36, 12))
    start = np.concatenate([long[:18], np.ones(6), short[6:], np.zeros(6)])
    return np.stack([long, start, np.tile(short, 3), start[::-1]])


def _synthesis_weights() -> NDArray[np.float64]:
    """By age and sample, with the signs that unfold a DCT of 32 to the standard's 64 values."""
    half = np.array(standard.SYNTHESIS_WINDOW) / 65536
    mirrored = half * np.where(np.arange(257) % 64, -1, 1)
    weights = np.concatenate([half, mirrored[255:0:-1]]).reshape(16, 32)
    weights[0::2] *= np.sign(16 - np.arange(32))
    weights[1::2] *= -1
    return weights
