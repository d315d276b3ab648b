"""Where an MP3 file's frames lie, and its true length.

libsndfile stops at a guess of the length unless a Xing header tells it.
"""

from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from melmill.audio.decoder import Unsupported, truncated
from melmill.audio.headers import after_id3, id3_bytes
from melmill.audio.source import Source
from melmill.audio.span import Frames, Span

GRANULE = 576
LEAD_GRANULES = 2
"""A sample depends on so many before its own: one for the overlap, and one for the filter."""
DECODER_DELAY = 529
RMS_LIMIT, PEAK_LIMIT = 2**-15 / 12**0.5, 2**-14
"""Of the errors of a decoder with full accuracy, by ISO/IEC 11172-4."""
RATES = (44100, 48000, 32000, 22050, 24000, 16000, 11025, 12000, 8000)
"""Three each for MPEG-1, 2 and 2.5."""
XING_FIELDS = (4, 4, 100, 4)
"""The bytes of what its flags announce: frames, bytes, a seek table, the quality."""

_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
FRAME_BYTES = [[144_000 * k // rate for k in _MPEG1_KILOBITS] for rate in RATES[:3]]
FRAME_BYTES += [[72_000 * k // rate for k in _MPEG2_KILOBITS] for rate in RATES[3:]]
"""By the numbers of the rate and the bit rate, without padding."""

_FIRST_RATES = {0xFA: 0, 0xF2: 3, 0xE2: 6}  # by the header's second byte, for layer III
_END_TAGS = (b"APETAGEX", b"LYRICSBEGIN")
_ID3V1_BYTES = 128
_BLOCK_BYTES = 1 << 20
_HAS_FRAMES, _HAS_BYTES = 1, 2
_MOST_RESERVOIR, _MOST_OVERHEAD, _LAME_BYTES = 511, 38, 24


class _Frame(NamedTuple):
    size: int
    samples: int
    rate: int
    channels: int


class Mp3Stream(NamedTuple):
    rate: int
    channels: int
    frame_samples: int
    skipped: int
    total: int
    """The samples that remain between the encoder's delay and its padding."""
    offsets: Sequence[int]
    """Of each frame with audio, and then of the last one's end."""

    def span(self, first: int, count: int) -> Span | None:
        """With the earlier frames that its samples depend on."""
        if (count := min(count, self.total - first)) <= 0:
            return None
        first, size, offsets = first + self.skipped, self.frame_samples, self.offsets
        high = -(-(first + count) // size)
        low = needed = max(0, first - LEAD_GRANULES * GRANULE) // size
        while (
            low
            and offsets[needed] - offsets[low] - _MOST_OVERHEAD * (needed - low) < _MOST_RESERVOIR
        ):
            low -= 1
        layout = self.rate, self.channels, 0, self.total, size, size
        return Span(*layout, first, count, offsets[low], offsets[high], low * size, high * size)

    def frames(self, source: Source, channel: int, first: int, count: int) -> Frames | None:
        if channel >= self.channels or not (span := self.span(first, count)):
            return None
        content = memoryview(source.read(span.begin, span.end - span.begin))
        return Frames(content, span, channel) if len(content) == span.end - span.begin else None


def read_stream(source: Source) -> Mp3Stream | None:
    """As far as its frames are whole and follow one another."""
    start = after_id3(source)
    if not (frame := _parse_frame(source.read(start, 4))):
        return None
    first, offsets = source.read(start, frame.size), _walk(source, start, frame)
    if offsets[-1] > source.size:
        offsets.pop()
    skipped, total = 0, (len(offsets) - 1) * frame.samples
    if _parse_xing(first)[0] is not None:
        if not (trimmed := _trimmed(first, frame)):
            return None
        offsets.pop(0)
        if (len(offsets) - 1) * frame.samples < sum(trimmed):
            return None
        skipped, total = trimmed
    return Mp3Stream(frame.rate, frame.channels, frame.samples, skipped, total, offsets)


def stated_seconds(head: bytes, size: int) -> float | None:
    """From a file's first bytes: by its Xing header, or as if its bit rate were constant."""
    first = head[id3_bytes(head) :]
    if not (frame := _parse_frame(first[:4])):
        return None
    if _parse_xing(first)[0] is None:
        is_followed = len(first) < frame.size + 4 or _parse_frame(first[frame.size :][:4])
        return size / frame.size * frame.samples / frame.rate if is_followed else None
    return trimmed[1] / frame.rate if (trimmed := _trimmed(first[: frame.size], frame)) else None


def gapless_length(head: bytes, size: int) -> tuple[int, int]:
    """The samples and their rate, if LAME's header accounts for the whole file. Otherwise zeros."""
    first = head[(start := id3_bytes(head)) :]
    rest = size - start - _parse_xing(first)[1]
    if not (frame := _parse_frame(first[:4])) or rest not in (0, _ID3V1_BYTES):
        return 0, 0
    skipped, total = _trimmed(first[: frame.size], frame) or (0, 0)
    return (total, frame.rate) if skipped > DECODER_DELAY else (0, 0)


def count_mp3_samples(source: Source, start: int) -> int | None:
    """Count the samples, or return None if a Xing header has them right."""
    first = source.read(start, 64)
    if not (frame := _parse_frame(first[:4])):
        raise Unsupported("it does not start with a frame of MPEG layer III")
    declared_frames, declared_bytes = _parse_xing(first)
    if declared_frames and declared_bytes and _ends_at(source, start + declared_bytes):
        return None
    offsets = _walk(source, start, frame)
    frames, end = len(offsets) - 1 - (offsets[-1] > source.size), offsets[-1]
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
    if len(header) < 4 or header[0] != 0xFF or header[2] & 12 == 12:
        return None
    if (rate := _FIRST_RATES.get(header[1] & 0xFE)) is None:
        return None
    size = FRAME_BYTES[rate := rate + (header[2] >> 2 & 3)][header[2] >> 4]
    samples, channels = 2 * GRANULE if rate < 3 else GRANULE, 1 if header[3] >= 0xC0 else 2
    return _Frame(size + (header[2] >> 1 & 1), samples, RATES[rate], channels) if size else None


def _parse_xing(frame: bytes) -> tuple[int | None, int]:
    """The frames (None without a header) and bytes that it declares, 0 where it does not."""
    for at in (13, 21, 36):  # after the side information, whose size depends on the layout
        if frame[at : at + 4] in (b"Xing", b"Info"):
            flags, frames, size = (int.from_bytes(frame[at + i : at + i + 4]) for i in (4, 8, 12))
            if not flags & _HAS_FRAMES:
                return 0, 0
            return frames, size if flags & _HAS_BYTES else 0
    return None, 0


def _trimmed(first: bytes, frame: _Frame) -> tuple[int, int] | None:
    """By a well-formed Xing header and LAME's addition to it: the samples to skip, and to keep."""
    at = (13, 21, 36)[(frame.samples > GRANULE) + frame.channels - 1]
    flags, frames = (int.from_bytes(first[at + i : at + i + 4]) for i in (4, 8))
    lame = first[at + 8 + sum(size for i, size in enumerate(XING_FIELDS) if flags >> i & 1) :]
    is_marked = first[at : at + 4] in (b"Xing", b"Info") and not any(first[6:at])
    if not (is_marked and flags & _HAS_FRAMES and len(lame) >= _LAME_BYTES):
        return None
    delay, padding = divmod(int.from_bytes(lame[21:24]) if lame[0] else 0, 1 << 12)
    total = frames * frame.samples - delay - max(padding, DECODER_DELAY)
    return (delay + DECODER_DELAY, total) if total > 0 else None


def _ends_at(source: Source, offset: int) -> bool:
    offset = after_id3(source, offset)
    if source.read(offset, 3) == b"TAG":  # ID3v1 has a fixed size; more means a second file
        return source.size - offset <= _ID3V1_BYTES + 227
    if offset == source.size or source.read(offset, 16).startswith(_END_TAGS):
        return True
    return offset in _starts_of_ape_tag(source)


def _starts_of_ape_tag(source: Source) -> Iterator[int]:
    """One may have only a footer, which is last or comes before an ID3v1 tag."""
    for end in source.size, source.size - _ID3V1_BYTES:
        if (footer := source.read(max(0, end - 32), 16)).startswith(_END_TAGS[0]):
            yield end - int.from_bytes(footer[12:], "little")


def _walk(source: Source, offset: int, first: _Frame) -> "array[int]":
    """Where each like frame in a row begins, and where the row ends: perhaps beyond the file."""
    offsets = array("q", [offset])
    while len(block := source.read(offset, _BLOCK_BYTES)) >= 4:
        at, last = 0, len(block) - 4
        while at <= last:
            frame = _parse_frame(block[at : at + 4])
            if not frame or frame.rate != first.rate or frame.channels != first.channels:
                return offsets
            at += frame.size
            offsets.append(offset + at)
        offset += at
    return offsets
