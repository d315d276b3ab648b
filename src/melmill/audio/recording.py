"""Spans of one recording, decoded once however they overlap."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np

from melmill.audio.decoder import AudioInfo, Decoder
from melmill.audio.flac.stream import FlacStream
from melmill.audio.formats import open_decoder
from melmill.audio.limits import check_amplitude, check_layout, check_length, is_doubtful
from melmill.audio.location import Location
from melmill.audio.mp3 import Mp3Stream, read_stream
from melmill.audio.source import Source
from melmill.audio.span import Frames
from melmill.errors import Rejected

BLOCK_VALUES = 1 << 22
"""The most that is decoded in one call, over all channels."""
KEPT_BYTES = 1 << 28
"""The most that is kept for spans that overlap."""
SEEK_SAMPLES = 1 << 14
"""A shorter gap is decoded, which is quicker than a search through compressed frames."""


class Recording:
    """An open recording, for one thread at a time. Any order of reads works; rising is fastest."""

    def __init__(
        self, location: Location, decoder_for: Callable[[Source], Decoder] = open_decoder
    ) -> None:
        self._source, self._decoder_for = Source(location), decoder_for
        try:
            self._decoder = decoder_for(self._source)
        except BaseException:
            self._source.close()
            raise
        self.rate, self.channels = self._decoder.rate, self._decoder.channels
        self.size = self._source.size
        self._samples = self._decoder.samples
        self._position = 0
        self._kept: deque[tuple[int, np.ndarray]] = deque()
        """Blocks that end at `_position`, each with the index of its first sample."""
        self._kept_bytes = 0
        self._fault: Rejected | None = None
        """What stopped the decoder at `_position`."""
        try:
            check_layout(self._source.name, self.rate, self.channels)
            if self._samples is not None:
                self._set_length(self._samples)
        except BaseException:
            self.close()
            raise

    def read(self, channel: int, start: int, stop: int) -> np.ndarray:
        """Samples `start` to `stop`, or to the end: int16 if exact, else float32 of full scale 1.

        The array belongs to the caller.
        """
        if not 0 <= channel < self.channels:
            raise Rejected(
                "no_such_channel",
                f"{self._source.name} has {self.channels} channel(s), counted from 0, "
                f"so it has no channel {channel}",
            )
        if start < 0:
            raise ValueError(f"a span cannot start at sample {start}")
        parts = [np.ascontiguousarray(block[:, channel]) for block in self._blocks(start, stop)]
        if len(parts) == 1 and not self._decoder.compressed:
            samples = parts[0]
        else:
            samples = np.concatenate(parts) if parts else np.empty(0, self._decoder.dtype)
        check_amplitude(self._source.name, samples)
        return samples

    def jump(self, sample: int) -> None:
        """Spare the decoding up to `sample`. In a lossy file, later reads are then not exact."""
        if not self._decoder.seekable and self._position < sample < (self._samples or 0):
            with suppress(NotImplementedError):
                self._decoder.seek(sample)
                self._forget()
                self._position = sample

    def mp3_frames(self, channel: int, first: int, count: int) -> Frames | None:
        """What a GPU needs for these samples, if libsndfile would give the same from it."""
        return self._mp3.frames(self._source, channel, first, count) if self._mp3 else None

    @cached_property
    def _mp3(self) -> Mp3Stream | None:
        decoder = self._decoder
        stream = read_stream(self._source) if decoder.codec == "mp3" and decoder.samples else None
        figures = self.rate, self.channels, decoder.samples
        return (
            stream if stream and (stream.rate, stream.channels, stream.total) == figures else None
        )

    @property
    def seeks_exactly(self) -> bool:
        return self._decoder.seekable

    def info(self) -> AudioInfo:
        """The length is the header's if that can be trusted. If not, this decodes to the end."""
        while self._samples is None:
            self._forget()
            self._decode(BLOCK_VALUES)
        lhotse_can_load = self._decoder.lhotse_can_load and self._source.location.lhotse_opens()
        return AudioInfo(
            self.rate, self.channels, self._samples, self._decoder.codec, lhotse_can_load
        )

    def close(self) -> None:
        self._forget()
        self._decoder.close()
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _blocks(self, start: int, stop: int) -> Iterator[np.ndarray]:
        if self._samples is not None:
            stop = min(stop, self._samples)
        if start >= stop:
            return
        self._approach(start, stop)
        for first, block in self._kept:
            if first >= stop:
                return
            yield block[max(0, start - first) : stop - first]
        while self._position < stop and self._position != self._samples:
            block = self._decode(stop - self._position)
            if self._decoder.compressed:
                self._keep(block)
            yield block

    def _approach(self, start: int, stop: int) -> None:
        """Drop the blocks before `start`, and bring the decoder there unless the rest hold it."""
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) <= start:
            self._kept_bytes -= self._kept.popleft()[1].nbytes
        behind = start < (self._kept[0][0] if self._kept else self._position)
        if not self._decoder.seekable:
            if behind:
                self._restart()
            self._skip_to(start)
            return
        if not behind and start - self._position <= SEEK_SAMPLES * self._decoder.compressed:
            with suppress(Rejected):  # damage before the span is no fault of the span
                self._skip_to(start)
            if not self._fault or stop <= self._position:
                return
        if self._fault and self._fault.reason == "truncated":
            raise Rejected(self._fault.reason, self._fault.detail)
        if self._fault:
            self._restart()
        self._forget()
        try:
            self._decoder.seek(start)
        except Rejected as fault:
            self._fault = fault
            raise
        self._position = start

    def _skip_to(self, sample: int) -> None:
        while self._position < sample and self._position != self._samples:
            self._decode(sample - self._position)

    def _decode(self, count: int) -> np.ndarray:
        if self._fault:
            raise Rejected(self._fault.reason, self._fault.detail)
        try:
            block = self._decoder.read(min(count, BLOCK_VALUES // self.channels))
        except Rejected as fault:
            self._fault = fault
            raise
        self._position += len(block)
        if not len(block):
            self._set_length(self._position)
        elif self._samples is None:
            check_length(self._source.name, self.rate, self._position)
        return block

    def _set_length(self, samples: int) -> None:
        if not samples:
            raise Rejected("empty", f"{self._source.name} has a header but no samples")
        check_length(self._source.name, self.rate, samples)
        self._samples = samples

    def _keep(self, block: np.ndarray) -> None:
        self._kept.append((self._position - len(block), block))
        self._kept_bytes += block.nbytes
        while self._kept_bytes > KEPT_BYTES:
            self._kept_bytes -= self._kept.popleft()[1].nbytes

    def _forget(self) -> None:
        self._kept.clear()
        self._kept_bytes = 0

    def _restart(self) -> None:
        self._forget()
        self._decoder.close()
        self._decoder = self._decoder_for(self._source)
        self._position, self._fault = 0, None


def probe(location: Location) -> AudioInfo:
    with Recording(location) as recording:
        recording.read(0, 0, 1)  # a partial read makes the decoder check that the end is there
        info = recording.info()
        if is_doubtful(info.samples / info.rate, recording.size):
            recording.read(0, info.samples - 1, info.samples)
        return info


def flac_info(location: Location, stream: FlacStream) -> AudioInfo:
    """What `Recording.info` would say of a FLAC file that was decoded elsewhere."""
    lhotse_can_load = stream.bits in (8, 16, 24) and location.lhotse_opens()
    return AudioInfo(stream.rate, stream.channels, stream.total, "flac", lhotse_can_load)
