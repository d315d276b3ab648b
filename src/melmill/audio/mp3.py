"""The true length of MPEG audio. libsndfile stops at a guess unless a Xing header tells it."""

from functools import lru_cache
from typing import NamedTuple

from melmill.audio.decoder import Unsupported, truncated
from melmill.audio.source import Source

_MPEG1, _LAYER3 = 3, 1
_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_RATES = {3: (44100, 48000, 32000, 0), 2: (22050, 24000, 16000, 0), 0: (11025, 12000, 8000, 0)}
_END_TAGS = (b"APETAGEX", b"LYRICSBEGIN")
_BLOCK_BYTES = 1 << 20
_HAS_FRAMES, _HAS_BYTES = 1, 2


class _Frame(NamedTuple):
    size: int
    samples: int
    rate: int


def count_mp3_samples(source: Source, start: int) -> int | None:
    """Count the samples, or return None if a Xing header has them right."""
    first = source.read(start, 64)
    if not (frame := _parse_frame(first[:3])):
        raise Unsupported("it does not start with a frame of MPEG layer III")
    declared_frames, declared_bytes = _parse_xing(first)
    if declared_frames and declared_bytes and _ends_at(source, start + declared_bytes):
        return None
    frames, end = _walk(source, start, frame.rate)
    if end < source.size - 3 and not _ends_at(source, end):
        raise Unsupported("its MP3 frames are interrupted by other data")
    if declared_frames is None:
        return frames * frame.samples
    if frames < declared_frames:
        raise truncated(source.name, f"{frames} of {declared_frames} MP3 frames")
    if frames != declared_frames + 1:  # the header fills a frame of its own
        raise Unsupported("its Xing header miscounts the frames")
    return None


@lru_cache(1024)
def _parse_frame(header: bytes) -> _Frame | None:
    if len(header) < 3 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    _, kind, rates = header
    version, layer = kind >> 3 & 3, kind >> 1 & 3
    if version not in _RATES or layer != _LAYER3:
        return None
    kilobits, rate = _KILOBITS[version == _MPEG1][rates >> 4], _RATES[version][rates >> 2 & 3]
    if not (kilobits and rate):
        return None
    samples = 1152 if version == _MPEG1 else 576
    return _Frame(125 * samples * kilobits // rate + (rates >> 1 & 1), samples, rate)


def _parse_xing(frame: bytes) -> tuple[int | None, int]:
    """The frames (None without a header) and bytes that it declares, 0 where it does not."""
    for at in (13, 21, 36):  # after the side information, whose size depends on the layout
        if frame[at : at + 4] in (b"Xing", b"Info"):
            flags, frames, size = (int.from_bytes(frame[at + i : at + i + 4]) for i in (4, 8, 12))
            if not flags & _HAS_FRAMES:
                return 0, 0
            return frames, size if flags & _HAS_BYTES else 0
    return None, 0


def _ends_at(source: Source, offset: int) -> bool:
    if source.read(offset, 3) == b"TAG":  # ID3v1 has a fixed size; more means a second file
        return source.size - offset <= 128 + 227
    return offset == source.size or source.read(offset, 16).startswith(_END_TAGS)


def _walk(source: Source, offset: int, rate: int) -> tuple[int, int]:
    """The number of whole frames in a row, and where the row ends."""
    frames = 0
    while len(block := source.read(offset, _BLOCK_BYTES)) >= 3:
        at, last = 0, len(block) - 3
        while at <= last:
            frame = _parse_frame(block[at : at + 3])
            if not frame or frame.rate != rate:
                return frames, offset + at
            at += frame.size
            frames += 1
        offset += at
    return frames - (offset > source.size), offset
