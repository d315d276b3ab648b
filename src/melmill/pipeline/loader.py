"""Reads the audio of a listing's utterances, each recording once."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.audio import AudioInfo, Recording, audio_files, flac_stream, open_audio, probe
from melmill.audio.flac_seek import locate
from melmill.audio.flac_stream import FlacSpan
from melmill.audio.limits import MAX_RATE, MIN_RATE
from melmill.audio.recording import flac_info
from melmill.errors import Rejected
from melmill.fingerprint import fingerprint, fingerprint_of, fingerprint_of_part, signature
from melmill.options import FeatureOptions
from melmill.store.listing import Entry
from melmill.store.rows import CHUNK_FRAMES
from melmill.timeline import Timeline

MOST_SAMPLES = 1 << 24
"""An utterance with more, before or after resampling, is streamed."""

_SMALL_FILE_BYTES = 1 << 24

Samples = NDArray[Any]


@dataclass
class Origin:
    """What was found of a recording. `info` is known once its last utterance has been read."""

    signature: int
    fingerprint: int = 0
    begin: int = 0
    end: int = 0
    """If set, the fingerprint covers only these bytes."""
    info: AudioInfo | None = None


class Flac(NamedTuple):
    """Frames that are left for the GPU to decode."""

    frames: memoryview
    span: FlacSpan
    channel: int


class Clip(NamedTuple):
    entry: Entry
    origin: Origin
    timeline: Timeline
    audio: Samples | Flac
    decoded: int
    length: int
    """Samples at the features' rate."""
    clamped: bool


class LongClip(NamedTuple):
    """Its blocks have to be taken before the loader is asked for more. They may raise Rejected."""

    entry: Entry
    origin: Origin
    timeline: Timeline
    blocks: Iterator[Samples]


class Refusal(NamedTuple):
    entry: Entry
    origin: Origin
    why: Rejected


Loaded = Clip | LongClip | Refusal


def recording_of(entry: Entry) -> tuple[str, bool]:
    return entry.utterance.audio, entry.utterance.piped


def load(entries: Iterable[Entry], options: FeatureOptions, keep_flac: bool) -> Iterator[Loaded]:
    for (audio, piped), same_recording in groupby(entries, recording_of):
        with ExitStack() as resources:
            reader = _Reader(audio, piped, options, keep_flac, resources)
            for entry in same_recording:
                try:
                    yield reader.load(entry)
                except Rejected as why:
                    yield Refusal(entry, reader.origin, why.with_traceback(None))
            reader.finish()


def checked_length(timeline: Timeline, decoded: int, options: FeatureOptions) -> tuple[int, bool]:
    length, clamped = timeline.length(decoded)
    if options.num_frames(length) < 1:
        raise Rejected(
            "too_short",
            f"{length} samples at {options.sample_rate} Hz give no frame. "
            "Remove the utterance, or leave it out with min_duration.",
        )
    return length, clamped


def _most_samples(timeline: Timeline, options: FeatureOptions) -> int:
    most = min(MOST_SAMPLES, (CHUNK_FRAMES - 2) * options.hop)
    for source, target in timeline.steps:
        most = most * source // target
    return min(most, MOST_SAMPLES)


class _Reader:
    def __init__(
        self, audio: str, piped: bool, options: FeatureOptions, keep_flac: bool, stack: ExitStack
    ) -> None:
        self._audio, self._piped, self._options, self._stack = audio, piped, options, stack
        self._files = audio_files(audio, piped)
        self._signature = signature(self._files)
        self._flac = _FlacFile.open(audio, stack) if keep_flac and not piped else None
        self._opened: Recording | Rejected | None = None
        self._last: tuple[Any, Any] = None, None

    @cached_property
    def origin(self) -> Origin:
        content = self._flac and self._flac.content
        return Origin(
            self._signature, fingerprint_of(content) if content else fingerprint(self._files)
        )

    def load(self, entry: Entry) -> Clip | LongClip:
        rate = self._flac.stream.rate if self._flac else self._recording().rate
        timeline = Timeline(entry.utterance, rate, self._options.sample_rate)
        most = _most_samples(timeline, self._options)
        count = most + 1 if timeline.count is None else min(timeline.count, most + 1)
        request = entry.utterance.channel or 0, timeline.first, count, timeline.gain
        audio = self._shared(self._compressed, *request) if self._flac else None
        if audio is None or audio.span.count > most:
            audio = self._shared(self._samples, *request)
        decoded = audio.span.count if isinstance(audio, Flac) else len(audio)
        if decoded > most:
            return LongClip(entry, self.origin, timeline, self._blocks(audio, entry, timeline))
        length, clamped = checked_length(timeline, decoded, self._options)
        return Clip(entry, self._origin_of(audio), timeline, audio, decoded, length, clamped)

    def finish(self) -> None:
        if isinstance(self._opened, Recording):
            recording = self._opened
            try:
                self.origin.info = recording.info()
            except Rejected:  # damaged beyond the segments that were read
                self.origin.info = AudioInfo(recording.rate, recording.channels, 0, "", False)
        elif self._flac and self._flac.content:
            self.origin.info = self._flac.info

    def _origin_of(self, audio: Samples | Flac) -> Origin:
        """Of a long FLAC file, nothing is read but the frames that are needed."""
        flac = self._flac
        if not (flac and isinstance(audio, Flac)) or flac.content:
            return self.origin
        found = fingerprint_of_part(flac.descriptor, audio.frames)
        return Origin(self._signature, found, audio.span.begin, audio.span.end, flac.info)

    def _recording(self) -> Recording:
        if self._opened is None:
            _ = self.origin  # first, so that a change during decoding shows as a change
            try:
                self._opened = self._stack.enter_context(open_audio(self._audio, self._piped))
            except Rejected as why:
                self._opened = why
        if isinstance(self._opened, Rejected):
            raise Rejected(self._opened.reason, self._opened.detail)
        return self._opened

    def _shared(self, read: Callable[..., Any], *request: Any) -> Any:
        """The same span at several speeds is read, and later uploaded, once."""
        channel, first, count, gain = request
        if self._last[0] is not None:
            (known, known_count), audio = self._last
            size = audio.span.count if isinstance(audio, Flac) else len(audio)
            complete = count == known_count or size < min(count, known_count)
            if complete and known == (read, channel, first, gain):
                return audio
        audio = read(*request)
        if audio is not None:
            self._last = ((read, channel, first, gain), count), audio
        return audio

    def _compressed(self, channel: int, first: int, count: int, gain: float) -> Flac | None:
        return self._flac.frames(channel, first, count) if self._flac and gain == 1 else None

    def _samples(self, channel: int, first: int, count: int, gain: float) -> Samples:
        samples = self._recording().read(channel, first, first + count)
        if gain == 1:
            return samples
        return samples * np.float32(gain / 32768 if samples.dtype == np.int16 else gain)

    def _blocks(self, head: Samples, entry: Entry, timeline: Timeline) -> Iterator[Samples]:
        read = partial(self._samples, entry.utterance.channel or 0)
        block, done, size = head, 0, len(head)
        while len(block):
            yield block
            done += len(block)
            count = size if timeline.count is None else min(size, timeline.count - done)
            block = read(timeline.first + done, count, timeline.gain)


class _FlacFile:
    """Anything doubtful about it is left to the CPU decoder, which knows how to refuse."""

    def __init__(self, path: str, descriptor: int) -> None:
        self._path, self.descriptor = path, descriptor
        self._size = os.fstat(descriptor).st_size
        self.content = None
        if self._size <= _SMALL_FILE_BYTES:
            self.content = os.pread(descriptor, self._size, 0)
            stream = flac_stream.parse_header(self.content)
        else:
            stream = flac_stream.read_header(descriptor)
        if stream is None or not MIN_RATE <= stream.rate <= MAX_RATE:
            raise ValueError(f"{path} is not for the GPU")
        self.stream = stream
        self.info: AudioInfo | None = None

    @classmethod
    def open(cls, path: str, stack: ExitStack) -> "_FlacFile | None":
        if not path.lower().endswith(".flac"):
            return None
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            return cls(path, descriptor)
        except (OSError, ValueError):
            return None

    def frames(self, channel: int, first: int, count: int) -> Flac | None:
        if self.content and first == 0 and count >= self.stream.total:
            span = flac_stream.whole(self.stream, self._size)
            self.info = flac_info(self._path, self.stream)
        else:
            self.info = self.info or probe(self._path)  # which finds a missing end
            span = locate(self.descriptor, self.stream, self._size, first, count)
        if span is None or channel >= span.channels:
            return None
        if self.content:
            return Flac(memoryview(self.content)[span.begin : span.end], span, channel)
        frames = os.pread(self.descriptor, span.end - span.begin, span.begin)
        return (
            Flac(memoryview(frames), span, channel)
            if len(frames) == span.end - span.begin
            else None
        )
