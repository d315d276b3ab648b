"""Decoding with FFmpeg's libraries. Import this only for a file that needs it: PyAV is large."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import av
import numpy as np

from melmill.audio.decoder import Decoder, Unsupported, damaged, truncated
from melmill.audio.source import Source

_PYAV = int(av.__version__.partition(".")[0])
# Self-contained formats only: playlists and their like would open other files, or the network.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,"
    "nistsphere,ogg,rm,shn,tak,tta,w64,wav,wv"
)
_OPTIONS = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
# Tags need not be UTF-8. From version 19, PyAV knows that, and has no such argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV < 19 else {}
_NARROW = ("u8", "u8p", "s16", "s16p")
_BLOCK_SAMPLES = 1 << 15
_SLACK_SECONDS = 0.5
"""A container's duration includes the codec's padding, and is rounded."""


class FfmpegDecoder(Decoder):
    def __init__(self, source: Source) -> None:
        self._source = source
        with ExitStack() as stack:
            file = stack.enter_context(os.fdopen(source.rewound(), "rb"))
            try:
                self._container = stack.enter_context(
                    av.open(file, "r", container_options=_OPTIONS, **_ANY_TAGS)
                )
            except av.FFmpegError as error:
                self._raise_system_error(error)
                raise Unsupported("FFmpeg does not know its format") from None
            streams = self._container.streams.audio
            if not streams or not streams[0].codec_context:
                raise Unsupported("FFmpeg finds no audio in it that it can decode")
            self._stream = streams[0]
            self.codec = self._stream.codec_context.codec.canonical_name
            if self.codec == "flac":
                self._stream.codec_context.options = {"err_detect": "crccheck+explode"}
            frames = self._frames()
            with self._decoding():
                first = next(frames, None)
            if first is None:
                raise Unsupported("FFmpeg finds no samples in it")
            # The first frame knows better than the container: HE-AAC doubles its rate.
            self.rate, self.channels = first.sample_rate, first.layout.nb_channels
            self.dtype = np.int16 if first.format.name in _NARROW else np.float32
            self._blocks = self._interleave(chain([first], frames))
            self._pending = np.empty((0, self.channels), self.dtype)
            self._resources = stack.pop_all()

    def read(self, count: int) -> np.ndarray:
        if not len(self._pending):
            with self._decoding():
                self._pending = next(self._blocks, self._pending)
        block, self._pending = self._pending[:count], self._pending[count:]
        return block

    def close(self) -> None:
        self._resources.close()

    def _frames(self) -> Iterator[av.AudioFrame]:
        for packet in self._container.demux(self._stream):
            try:
                yield from self._stream.decode(packet)
            except av.InvalidDataError:
                if self.codec != "mp3":  # tags between MP3 frames are normal, and hold no audio
                    raise

    def _interleave(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        converter, samples = av.AudioResampler("s16" if self.dtype is np.int16 else "flt"), 0
        for frame in chain(self._joined(frames), [None]):
            for block in converter.resample(frame):
                samples += block.samples
                yield block.to_ndarray().reshape(-1, self.channels)
        if (decoded := samples / self.rate) < (least := self._least_seconds()):
            self._source.check_storage()
            raise truncated(self._source.name, f"{decoded:.2f} s of at least {least:.2f} s")

    def _joined(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Converting each short frame would take longer than decoding it."""
        waiting = av.AudioFifo()
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
                raise damaged(self._source.name, "its rate or channels change midway")
            frame.pts = None  # the samples count, not their timestamps
            waiting.write(frame)
            while block := waiting.read(_BLOCK_SAMPLES):
                yield block
        if rest := waiting.read():
            yield rest

    def _least_seconds(self) -> float:
        """How much must decode, in containers that state their duration rather than guess it."""
        stream, container = self._stream, self._container
        kind = container.format.name.partition(",")[0]
        if kind == "matroska" and container.duration and len(container.streams) == 1:
            return (container.duration - (container.start_time or 0)) / 1e6 - _SLACK_SECONDS
        if kind in ("flac", "mov", "nistsphere") and stream.duration and stream.time_base:
            seconds = float(stream.duration * stream.time_base)
            return seconds - (_SLACK_SECONDS if kind == "mov" else 0)
        return 0.0

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            describe = damaged if self._source.unread(1) else truncated
            self._raise_system_error(error)
            said = getattr(error, "strerror", error)
            raise describe(self._source.name, f"FFmpeg: {said}") from None

    def _raise_system_error(self, error: Exception) -> None:
        # FFmpeg's own error numbers prove nothing: it says EIO of a file that ends too soon.
        self._source.check_storage()
        if isinstance(error, MemoryError):
            raise error
