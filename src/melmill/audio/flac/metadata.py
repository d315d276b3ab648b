"""Whether a FLAC file's metadata blocks (RFC 9639, section 8) are well formed.

melmill has no use for them. But libFLAC refuses a file for them, and so Lhotse could not load it.
"""

from typing import Literal, Protocol

_PADDING, _APPLICATION, _SEEK_TABLE, _COMMENTS, _CUESHEET, _PICTURE = range(1, 7)
_SEEK_POINT_BYTES = 18


class Bytes(Protocol):
    def __getitem__(self, where: slice, /) -> bytes | bytearray | memoryview: ...


def is_well_formed(data: Bytes, kind: int, begin: int, end: int) -> bool:
    """Of the block whose content is `data[begin:end]`. Only the lengths within it are read."""
    if kind == _COMMENTS:
        return _end_of_comments(data, begin, end) == end
    if kind == _PICTURE:
        media_type_end = _after_string(data, begin + 4, "big")
        description_end = _after_string(data, media_type_end, "big")
        return _after_string(data, description_end + 16, "big") == end
    if kind == _CUESHEET:
        return _end_of_cuesheet(data, begin) == end
    if kind == _SEEK_TABLE:
        return end > begin and (end - begin) % _SEEK_POINT_BYTES == 0
    return kind == _PADDING or (kind == _APPLICATION and end - begin >= 4)


def _after_string(data: Bytes, at: int, order: Literal["big", "little"]) -> int:
    return at + 4 + int.from_bytes(data[at : at + 4], order)


def _end_of_comments(data: Bytes, begin: int, limit: int) -> int:
    vendor_end = _after_string(data, begin, "little")
    at = vendor_end + 4
    for _ in range(int.from_bytes(data[vendor_end:at], "little")):
        if at > limit:
            break
        at = _after_string(data, at, "little")
    return at


def _end_of_cuesheet(data: Bytes, begin: int) -> int | None:
    at = begin + 396
    tracks = int.from_bytes(data[at - 1 : at])
    for _ in range(tracks):
        index_points = int.from_bytes(data[at + 35 : at + 36])
        at += 36 + 12 * index_points
    return at if tracks else None
