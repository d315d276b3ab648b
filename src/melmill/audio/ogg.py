"""The packets of a flawless Ogg stream (RFC 3533). Any other is left to libsndfile."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from melmill.audio.decoder import Unsupported

_HEADER = struct.Struct("<5sB8xII4sB")  # mark, flags, stream, page, checksum, segments
_CHECKSUM = slice(22, 26)
_CONTINUES_A_PACKET, _FULL_SEGMENT = 1, 255
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ONES = 0xFFFFFFFF


def packets(content: bytes) -> tuple[bytes, NDArray[np.int64]]:
    """The packets end to end, and where each begins and the last ends."""
    bodies: list[bytes] = []
    segments, at, first_stream = bytearray(), 0, None
    while at < len(content):
        if len(content) - at < _HEADER.size:
            raise Unsupported("other data follows its last page")
        mark, flags, stream, number, checksum, count = _HEADER.unpack_from(content, at)
        first_stream = stream if first_stream is None else first_stream
        is_open = bool(segments) and segments[-1] == _FULL_SEGMENT
        follows = (stream, number, flags & _CONTINUES_A_PACKET) == (
            first_stream,
            len(bodies),
            is_open,
        )
        body = at + _HEADER.size + count
        segments += (own := content[body - count : body])
        end = body + sum(own)
        if mark != b"OggS\0" or not follows or checksum != page_checksum(content[at:end]):
            raise Unsupported(f"its page at byte {at} is damaged or out of order")
        bodies.append(content[body:end])
        at = end
    sizes = np.frombuffer(segments, np.uint8)
    ends = sizes.cumsum(dtype=np.int64)[sizes < _FULL_SEGMENT]
    return b"".join(bodies), np.concatenate([[0], ends])


def page_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's, with the bits of each byte mirrored and nothing inverted."""
    mirrored = bytearray(page.translate(_MIRRORED))
    mirrored[_CHECKSUM] = bytes(4)
    return (zlib.crc32(mirrored, _ONES) ^ _ONES).to_bytes(4).translate(_MIRRORED)
