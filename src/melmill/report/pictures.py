"""Matrices of shades, as PNG or as text."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

Shades = NDArray[np.uint8]

SHADES = 32
_COLOURS = np.array([[14, 17, 34], [52, 48, 110], [34, 130, 141], [122, 204, 110], [252, 240, 160]])
_CHARACTERS = " .:-=+*#%@"


def shaded(values: NDArray[np.floating], darkest: float, brightest: float) -> Shades:
    return np.interp(values, (darkest, brightest), (0, SHADES - 1)).round().astype(np.uint8)


def as_text(shades: Shades) -> str:
    levels = shades.astype(int) * len(_CHARACTERS) // SHADES
    return "\n".join("".join(_CHARACTERS[level] for level in row).rstrip() for row in levels)


def as_png(shades: Shades) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    places = np.linspace(0, len(_COLOURS) - 1, SHADES)
    palette = np.column_stack([np.interp(places, range(len(c)), c) for c in _COLOURS.T])
    rows = np.pad(shades, ((0, 0), (1, 0)))  # each starts with its filter: none
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *shades.shape[::-1], 8, 3, 0, 0, 0),  # 8 bits, a palette
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(rows.tobytes(), 3),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*item) for item in chunks.items())
