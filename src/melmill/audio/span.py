"""Whole frames of a FLAC or MP3 file, and the samples wanted of them."""

from typing import NamedTuple


class Span(NamedTuple):
    """Samples count from the file's first frame, so in MP3 the encoder's delay is among them."""

    rate: int
    channels: int
    bits: int  # 0 for MP3.
    total: int  # Samples in the file.
    min_block: int  # Samples in a frame.
    max_block: int
    first: int  # The wanted samples are [first, first + count).
    count: int  # type: ignore[assignment]
    begin: int  # The frames are the file's bytes [begin, end),
    end: int
    begin_sample: int  # which hold its samples [begin_sample, end_sample).
    end_sample: int


class Frames(NamedTuple):
    """A span that is still to be decoded."""

    content: memoryview
    span: Span
    channel: int

    @property
    def codec(self) -> str:
        return "flac" if self.span.bits else "mp3"
