"""Reads any audio of a listing's utterances, one by one, and each recording once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.audio import AudioInfo, Location, Recording, Timeline
from melmill.audio.fingerprint import (
    UNSETTLED,
    fingerprint_of,
    fingerprint_of_part,
    signature,
)
from melmill.audio.span import Frames
from melmill.errors import Rejected
from melmill.features.recordings import open_recording
from melmill.features.types import FeatureType
from melmill.pipeline.clips import CLIP, Clips
from melmill.pipeline.flac_file import FlacFile
from melmill.pipeline.ledger import Ledger
from melmill.pipeline.transfers import Transfers
from melmill.store import Entry
from melmill.store.index import declared_seconds, is_misdeclared
from melmill.store.rows import CHUNK_FRAMES
from melmill.store.spot_check import is_deep, samples_needed

MOST_SAMPLES = 1 << 24
"""An utterance with more, before or after resampling, is streamed."""

Samples = NDArray[Any]
Route = Literal["gpu", "numba", "library"]
"""For the GPU, a clip keeps its frames. What `numba` doubts goes to the library at once."""
Fetch = Callable[[Frames], Samples | None]
"""Has the GPU decode MP3 whose samples are needed on the host."""


@dataclass
class Origin:
    """What was found of a recording. `info` is known once its last utterance has been read."""

    signature: int
    fingerprint: int = 0
    begin: int = 0
    end: int = 0
    """If set, the fingerprint covers only these bytes."""
    info: AudioInfo | None = None


class Clip(NamedTuple):
    entry: Entry
    timeline: Timeline
    audio: Samples | Frames
    decoded: int
    length: int
    """Samples at the features' rate."""
    clamped: bool
    is_from_gpu: bool
    """Whether its samples are there already, and the GPU decoded them."""

    @property
    def kind(self) -> object:
        """Clips of one kind can travel together."""
        audio = self.audio
        return (audio.codec, audio.span.bits > 16) if isinstance(audio, Frames) else audio.dtype

    def weight(self, values_per_sample: float) -> float:
        return max(self.decoded, self.timeline.rate, self.length * values_per_sample)


class LongClip(NamedTuple):
    """Its blocks have to be taken before the loader is asked for more. They may raise Rejected."""

    entry: Entry
    timeline: Timeline
    blocks: Iterator[Samples]
    is_from_gpu: Callable[[], bool]


def load(
    entries: Iterable[Entry], options: FeatureType, decoder: Route, fetch: Fetch, ledger: Ledger
) -> Iterator[Clip | LongClip]:
    """What is rejected, and what is found of each recording, goes into the ledger."""
    for audio, same_recording in groupby(entries, attrgetter("utterance.audio")):
        with ExitStack() as resources:
            reader, found = _Reader(audio, options, decoder, fetch, resources), []
            for entry in same_recording:
                try:
                    clip = reader.load(entry)
                except Rejected as why:
                    ledger.reject(entry, why)
                    found.append((entry, reader.origin))
                    continue
                found.append((entry, reader.origin_of(clip)))
                if entry.row in ledger.candidates:
                    ledger.own_decoding[entry.row] = reader.worth_keeping(clip)
                yield clip
            reader.finish()
        for entry, origin in found:
            if decoder == "library" or entry.row not in ledger.redone:
                _record(entry, origin, ledger)
        if decoder == "library":
            ledger.redone.update(entry.row for entry, _ in found)


def _record(entry: Entry, origin: Origin, ledger: Ledger) -> None:
    info, declared = origin.info, declared_seconds(entry.utterance)
    misdeclared = bool(info and is_misdeclared(declared, info.samples / info.rate))
    seen = origin.signature, origin.fingerprint, origin.begin, origin.end
    ledger.saw(entry.row, seen, info or AudioInfo(0, 0, 0, "", False), misdeclared)


def as_columns(clips: list[Clip], transfers: Transfers) -> Clips:
    """Clips of one kind, staged. Audio that several of them share travels once."""
    arrays = {
        id(audio): np.frombuffer(audio.content, np.uint8) if isinstance(audio, Frames) else audio
        for audio in (clip.audio for clip in clips)
    }
    starts = dict(zip(arrays, accumulate(map(len, arrays.values()), initial=0), strict=False))
    data = transfers.staging((sum(map(len, arrays.values())),), arrays[id(clips[0].audio)].dtype)
    np.concatenate(list(arrays.values()), out=data)
    timelines = {clip.timeline.steps: clip.timeline for clip in clips}
    numbers, rows = {steps: number for number, steps in enumerate(timelines)}, []
    for entry, timeline, audio, *lengths, is_from_gpu in clips:
        place = starts[id(audio)], len(arrays[id(audio)])
        frames = (audio.channel, audio.span) if isinstance(audio, Frames) else (0, 0)
        rows.append(
            (entry.row, *place, *lengths, numbers[timeline.steps], 0, 0, is_from_gpu, *frames)
        )
    return Clips(np.array(rows, CLIP), data, list(timelines.values()))


def checked_length(timeline: Timeline, decoded: int, options: FeatureType) -> tuple[int, bool]:
    length, clamped = timeline.length(decoded)
    if options.num_frames(length) < 1:
        raise Rejected(
            "too_short",
            f"{length} samples at {options.sample_rate} Hz give no frame. "
            "Remove the utterance, or leave it out with min_duration.",
        )
    return length, clamped


def longest_clip(timeline: Timeline, options: FeatureType) -> int:
    most = min(MOST_SAMPLES, (CHUNK_FRAMES - 2) * options.hop)
    for source, target in timeline.steps:
        most = most * source // target
    return min(most, MOST_SAMPLES)


class _Reader:
    def __init__(
        self, audio: Location, options: FeatureType, decoder: Route, fetch: Fetch, stack: ExitStack
    ) -> None:
        self._audio, self._options, self._stack = audio, options, stack
        self._files, self._held = audio.files(), audio.held()
        self._signature = signature(self._files)
        self._decoder, self._fetch, self._is_from_gpu = decoder, fetch, False
        self._flac = None if decoder == "library" else FlacFile.open(audio, stack)
        self._opened: Recording | Rejected | None = None
        self._last: tuple[Any, Any] = None, None
        self._decoded_until = 0

    @cached_property
    def origin(self) -> Origin:
        content = self._flac and self._flac.content
        return Origin(
            self._signature, fingerprint_of(content) if content else self._audio.fingerprint()
        )

    def load(self, entry: Entry) -> Clip | LongClip:
        rate = self._flac.stream.rate if self._flac else self._recording().rate
        timeline = Timeline(entry.utterance, rate, self._options.sample_rate)
        most = longest_clip(timeline, self._options)
        count = most + 1 if timeline.count is None else min(timeline.count, most + 1)
        request = entry.utterance.channel or 0, timeline.first, count, timeline.gain
        audio = self._shared(self._compressed, *request) if self._decoder == "gpu" else None
        if audio is None or audio.span.count > most:
            audio = self._shared(self._samples, *request)
        decoded = audio.span.count if isinstance(audio, Frames) else len(audio)
        if decoded > most:
            return LongClip(
                entry, timeline, self._blocks(audio, entry, timeline), lambda: self._is_from_gpu
            )
        length, clamped = checked_length(timeline, decoded, self._options)
        return Clip(entry, timeline, audio, decoded, length, clamped, self._is_from_gpu)

    def finish(self) -> None:
        self._last = None, None  # a cycle, which would keep the samples until it is collected
        if self._is_read_twice and signature(self._files) != self._signature:
            self.origin.signature = self.origin.fingerprint = UNSETTLED
        if isinstance(self._opened, Recording):
            recording = self._opened
            try:
                self.origin.info = recording.info()
            except Rejected:  # damaged beyond the segments that were read
                self.origin.info = AudioInfo(recording.rate, recording.channels, 0, "", False)
        elif self._flac and (self._flac.content or self._decoder == "numba"):
            self.origin.info = self._flac.info

    @property
    def _is_read_twice(self) -> bool:
        """Whether the bytes that were decoded can differ from those of the fingerprint."""
        return self._opened is not None or bool(
            self._decoded_until and self._flac and not self._flac.content
        )

    def worth_keeping(self, clip: Clip | LongClip) -> Samples | None:
        """The latest clip's first samples, unless a library would soon decode the very same."""
        is_slow = isinstance(self._opened, Recording) and not self._opened.seeks_exactly
        head, needed = self._last[1], samples_needed(clip.timeline, self._options)
        if isinstance(head, Frames) or (isinstance(clip, LongClip) and len(head) < needed):
            return None
        is_wanted = is_slow and (self._is_from_gpu or is_deep(clip.timeline))
        return np.array(head[:needed]) if is_wanted else None

    def origin_of(self, clip: Clip | LongClip) -> Origin:
        """Of a long FLAC file, nothing is read but the frames that are needed."""
        flac, audio = self._flac, clip[2]
        if not (flac and isinstance(audio, Frames)) or flac.content:
            return self.origin
        found = fingerprint_of_part(flac.descriptor, audio.content)
        return Origin(self._signature, found, audio.span.begin, audio.span.end, flac.info)

    def _recording(self) -> Recording:
        if self._opened is None:
            _ = self.origin  # first, so that a change during decoding shows as a change
            try:
                self._opened = self._stack.enter_context(open_recording(self._audio))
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
            size = audio.span.count if isinstance(audio, Frames) else len(audio)
            complete = count == known_count or size < min(count, known_count)
            if complete and known == (read, channel, first, gain):
                return audio
        audio = read(*request)
        if audio is not None:
            self._last = ((read, channel, first, gain), count), audio
        return audio

    def _compressed(self, channel: int, first: int, count: int, gain: float) -> Frames | None:
        if gain != 1:
            return None
        return (self._flac.frames if self._flac else self._recording().mp3_frames)(
            channel, first, count
        )

    def _samples(self, channel: int, first: int, count: int, gain: float) -> Samples:
        samples = self._compiled(channel, first, count) if self._decoder == "numba" else None
        if self._decoder == "gpu" and not self._flac:
            frames = self._recording().mp3_frames(channel, first, count)
            samples = self._fetch(frames) if frames else None
            self._is_from_gpu = samples is not None or (self._is_from_gpu and not frames)
        if samples is None:
            samples = self._recording().read(channel, first, first + count)
        if gain == 1:
            return samples
        return samples * np.float32(gain / 32768 if samples.dtype == np.int16 else gain)

    def _compiled(self, channel: int, first: int, count: int) -> Samples | None:
        if not self._flac or self._opened is not None:  # one doubt is enough
            return None
        if first < self._decoded_until:  # a Recording keeps what segments share
            return None
        from melmill.features.backends.numba.flac import decode

        self._decoded_until = first + count
        _ = self.origin  # first, so that a change during decoding shows as a change
        frames = self._flac.frames(channel, first, count)
        return decode(*frames) if frames else None

    def _blocks(self, head: Samples, entry: Entry, timeline: Timeline) -> Iterator[Samples]:
        read = partial(self._samples, entry.utterance.channel or 0)
        block, done, size = head, 0, len(head)
        while len(block):
            yield block
            done += len(block)
            count = size if timeline.count is None else min(size, timeline.count - done)
            block = read(timeline.first + done, count, timeline.gain)
