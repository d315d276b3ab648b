"""What the headers of FLAC, SPHERE and Ogg files reveal and libsndfile does not tell."""

import re
from collections.abc import Iterator

from melmill.audio.decoder import Unsupported, truncated
from melmill.audio.source import Source
from melmill.errors import Rejected

_OGG_HEADER = 27
_OGG_MAX_PAGE = _OGG_HEADER + 255 + 255 * 255
OGG_END_OF_STREAM = 4
_SPHERE_FIELD = re.compile(rb"^(\w+) -\w+ +(\S+)", re.MULTILINE)


def after_id3(source: Source, offset: int = 0) -> int:
    """The first byte from `offset` on that is no part of an ID3v2 tag."""
    while size := id3_bytes(source.read(offset, 10)):
        offset += size
    return offset


def id3_bytes(head: bytes) -> int:
    """The size of the ID3v2 tag that begins so, or 0."""
    if len(head) < 10 or not head.startswith(b"ID3"):
        return 0
    return (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]) + (20 if head[5] & 0x10 else 10)


def check_flac_ends(source: Source) -> None:
    """Call this once the declared samples are decoded: what is left should be tags at most."""
    if not (rest := source.unread(1 << 16)):
        return
    offset, last = after_id3(source) + 4, False
    while not last and len(block := source.read(offset, 4)) == 4:
        offset, last = offset + 4 + int.from_bytes(block[1:]), block[0] >= 0x80
    if source.read(offset, 3) in rest:  # sync code, block size and rate, as in the first frame
        raise Rejected(
            "unreadable",
            f"{source.name} holds more audio than its header declares; encode it again",
        )


def check_sphere(source: Source) -> None:
    header = source.head.partition(b"end_head")[0]
    fields = dict(_SPHERE_FIELD.findall(header))
    if b"," in (coding := fields.get(b"sample_coding", b"")):
        raise Unsupported(f"it is SPHERE coded as {coding.decode('latin-1')}, which sph2pipe reads")
    try:
        offset = int(header.split()[1])
        block = int(fields[b"channel_count"]) * int(fields[b"sample_n_bytes"])
        declared = int(fields[b"sample_count"]) * block
    except (LookupError, ValueError):  # written to a pipe: the samples run to the end
        return
    present = max(0, source.size - offset)
    # Some old telephone corpora count the samples of both channels together.
    if present < declared and present * int(fields[b"channel_count"]) != declared:
        raise truncated(source.name, f"{present} of {declared} bytes of samples")


def check_ogg(source: Source, start: int) -> None:
    """Ogg states no length, but it marks the last page of each stream."""
    tail = max(start, source.size - 2 * _OGG_MAX_PAGE)
    found = source.read(tail, 2 * _OGG_MAX_PAGE).rfind(b"OggS\0")
    last = dict(_ogg_pages(source, tail + found)) if found >= 0 else {}
    is_single = source.read(start + 14, 4) in last
    streams = last if is_single else dict(_ogg_pages(source, start)) | last
    if not all(streams.values()):
        raise Rejected(
            "truncated",
            f"{source.name} is cut short (no Ogg page ends its stream); copy or download it again, "
            "or, if it was recorded so, close it with `ffmpeg -i IN -c copy OUT`",
        )
    if not is_single:
        raise Unsupported("it holds several Ogg streams, or other data after them")


def _ogg_pages(source: Source, offset: int) -> Iterator[tuple[bytes, bool]]:
    """From `offset` on, each page's stream, and whether it ends that."""
    while (page := source.read(offset, _OGG_HEADER + 255)).startswith(b"OggS\0"):
        body = _OGG_HEADER + sum(page[_OGG_HEADER - 1 : _OGG_HEADER])
        offset += body + sum(page[_OGG_HEADER:body])
        if offset > source.size:
            raise truncated(source.name, "its last Ogg page is incomplete")
        yield page[14:18], bool(page[5] & OGG_END_OF_STREAM)
