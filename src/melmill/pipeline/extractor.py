"""Turns loaded audio into features, a batch at a time."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.audio.levels import Levels
from melmill.base import Stopwatch, chain_in_threads
from melmill.config import Settings
from melmill.errors import Rejected
from melmill.features.backends.cuda import flac
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.dither import dither_key
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.pipeline import loader
from melmill.pipeline.flac_file import Flac
from melmill.pipeline.loader import Clip, FlacDecoder, LongClip, Origin, Refusal
from melmill.pipeline.long_audio import stream_to_disk
from melmill.pipeline.meter import Meter
from melmill.pipeline.normalizer import Normalizer, moments_of_long
from melmill.pipeline.transfers import Transfers
from melmill.store import Entry, Rows

log = logging.getLogger(__name__)


class Extracted(NamedTuple):
    entry: Entry
    origin: Origin
    length: int
    clamped: bool
    levels: Levels
    moments: NDArray[np.float64]
    raw: Rows
    normalized: Rows | None


Outcome = Extracted | Refusal


class Extractor:
    def __init__(
        self,
        settings: Settings,
        frontend: Frontend,
        transfers: Transfers,
        normalizer: Normalizer | None,
        scratch: Path,
        clock: Stopwatch,
    ) -> None:
        self._settings, self._options = settings, settings.features
        self._frontend, self._transfers, self._normalizer = frontend, transfers, normalizer
        self._scratch, self._clock = scratch, clock
        self._meter = Meter(frontend.launcher)
        self._flac_decoder: FlacDecoder = "gpu" if frontend.launcher else "numba"
        self.decoded: Counter[str] = Counter()
        """Utterances by decoder: `gpu`, `cpu`, and `cpu_after_gpu` where the GPU gave up."""
        self._counting = threading.Lock()

    def run(self, entries: Iterable[Entry], threads: int) -> Generator[list[Outcome], None, None]:
        """In the order of `entries`. Each thread takes its recordings from disk to features."""
        return chain_in_threads(self._work, self._tasks(entries), threads, self._transfers.depth)

    def _tasks(self, entries: Iterable[Entry]) -> Iterator[list[Entry]]:
        task: list[Entry] = []
        values = 0.0
        for _, same_recording in groupby(entries, loader.recording_of):
            recording = list(same_recording)
            size = sum(self._values(e.seconds * self._options.sample_rate) for e in recording)
            if task and values + size > self._transfers.batch_values:
                yield task
                task, values = [], 0.0
            task += recording
            values += size
        if task:
            yield task

    def _values(self, samples: float) -> float:
        """What a clip weighs in a batch. Even the shortest costs about a second's work."""
        options = self._options
        return max(options.sample_rate, samples, samples * options.dim / options.hop)

    def _work(self, entries: list[Entry]) -> Iterator[list[Outcome]]:
        self._transfers.enter()
        batch: list[Clip | Refusal] = []
        values = 0.0
        loaded = loader.load(entries, self._options, self._flac_decoder)
        for item in self._clock.timed("read", loaded):
            size = max(item.decoded, self._values(item.length)) if isinstance(item, Clip) else 0
            if batch and (
                isinstance(item, LongClip) or values + size > self._transfers.batch_values
            ):
                yield self._finish(batch)
                batch, values = [], 0.0
            if isinstance(item, LongClip):
                yield [self._stream(item)]
            else:
                batch.append(item)
                values += size
        if batch:
            yield self._finish(batch)

    def _finish(self, batch: list[Clip | Refusal]) -> list[Outcome]:
        outcomes: list[Outcome] = [item for item in batch if isinstance(item, Refusal)]
        alike = defaultdict(list)
        for clip in batch:
            if isinstance(clip, Clip):
                kind = "flac" if isinstance(clip.audio, Flac) else clip.audio.dtype.name
                alike[kind].append(clip)
        for clips in alike.values():
            for result in self._transfers.retry_in_halves(self._compute, clips):
                outcomes += self._decode_again(result) if isinstance(result, Clip) else [result]
        return sorted(outcomes, key=lambda outcome: outcome.entry.row)

    def _decode_again(self, clip: Clip) -> list[Outcome]:
        self._count("cpu_after_gpu", 1)
        outcomes: list[Outcome] = []
        for item in loader.load([clip.entry], self._options, "library"):
            outcomes += [self._stream(item)] if isinstance(item, LongClip) else self._finish([item])
        return outcomes

    def _compute(self, clips: list[Clip]) -> list[Extracted | Clip]:
        """A clip comes back as it is if the GPU could not vouch for its samples."""
        try:
            with self._clock("upload"):
                audio, decoded, which = self._upload(clips)
        except KernelUnavailable as reason:
            if self._flac_decoder == "gpu":
                log.warning("The CPU decodes FLAC, more slowly. %s", reason)
            self._flac_decoder = "numba"
            return list(clips)
        with self._clock("compute"):
            by_steps = defaultdict(list)
            for at, clip in enumerate(clips):
                by_steps[clip.timeline.steps].append(at)
            results: dict[int, Extracted] = {}
            for chosen in by_steps.values():
                extracted = self._features([clips[at] for at in chosen], audio.select(chosen))
                results.update(zip(chosen, extracted, strict=True))
            self._transfers.wait()
        good = decoded[which]
        self._count("gpu" if isinstance(clips[0].audio, Flac) else "cpu", int(good.sum()))
        return [results[at] if good[at] else clip for at, clip in enumerate(clips)]

    def _upload(self, clips: list[Clip]) -> tuple[Ragged, NDArray[Any], list[int]]:
        """The samples, flags that say after `wait` which are good, and each clip's flag."""
        parts: list[Any] = [clip.audio for clip in clips]
        if not isinstance(parts[0], Flac):
            return self._transfers.upload(parts), np.ones(1, bool), [0] * len(clips)
        distinct = {id(part): part for part in parts}
        place = {key: at for at, key in enumerate(distinct)}
        frames, spans, channels = zip(*distinct.values(), strict=True)
        data = self._transfers.upload([np.frombuffer(content, np.uint8) for content in frames])
        audio, good = flac.decode(data.data, data.starts, spans, channels, self._frontend.launcher)
        chosen = [place[id(part)] for part in parts]
        return audio.select(chosen), self._transfers.download(good), chosen

    def _features(self, clips: list[Clip], audio: Ragged) -> list[Extracted]:
        """For clips that take the same resampling steps. The values arrive after `wait`."""
        frontend, transfers, dtype = self._frontend, self._transfers, self._settings.dtype
        levels = transfers.download(self._meter.measure(audio))
        sizes = np.array([c.timeline.step_lengths(c.decoded, c.length) for c in clips], np.int64)
        for (source, target), lengths in zip(clips[0].timeline.steps, sizes.T, strict=True):
            audio = frontend.resample(audio, source, target, lengths)
        keys = warps = None
        if self._options.dither:
            keys = np.array([self._key(clip.entry) for clip in clips], np.uint64)
        if any(clip.entry.utterance.warp for clip in clips):
            warps = np.array([c.entry.utterance.warp or self._options.vtln_warp for c in clips])
        features = frontend.features(audio, self._options, keys, warps)
        if dtype != "float32":  # all that follows goes by the values as they are stored
            rounded = features.data.to(getattr(torch, dtype)).float()
            features = Ragged(rounded, features.starts, features.lengths)

        raw: list[Any] = transfers.download_items(features, dtype)
        moments = transfers.download(frontend.moments(features))
        normalized: list[Any] = [None] * len(clips)
        if self._normalizer:
            result = self._normalizer.batch(features, [clip.entry.row for clip in clips])
            normalized = transfers.download_items(result, dtype)
        return [
            Extracted(clip.entry, clip.origin, clip.length, clip.clamped, *computed)
            for clip, *computed in zip(clips, levels, moments, raw, normalized, strict=True)
        ]

    def _stream(self, clip: LongClip) -> Outcome:
        key, frontend, transfers = self._key(clip.entry), self._frontend, self._transfers
        with self._clock("stream"):
            try:
                raw, length, clamped, levels = stream_to_disk(
                    clip, key, self._settings, frontend, transfers, self._meter, self._scratch
                )
            except Rejected as why:
                return Refusal(clip.entry, clip.origin, why.with_traceback(None))
            moments = moments_of_long(raw, frontend, transfers)
        self._count("cpu", 1)
        normalized = self._normalizer.long(raw, clip.entry.row) if self._normalizer else None
        return Extracted(clip.entry, clip.origin, length, clamped, levels, moments, raw, normalized)

    def _key(self, entry: Entry) -> int:
        return dither_key(self._options.seed, entry.utterance.id)

    def _count(self, decoder: str, utterances: int) -> None:
        with self._counting:
            self.decoded[decoder] += utterances
