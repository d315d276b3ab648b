"""Turns loaded audio into features, a batch at a time."""

import threading
from collections import Counter, defaultdict
from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.base import Stopwatch
from melmill.errors import Rejected
from melmill.features.dither import dither_key
from melmill.features.ragged import Ragged
from melmill.pipeline import loader
from melmill.pipeline.clips import Clips
from melmill.pipeline.engine import Engine
from melmill.pipeline.ledger import Ledger
from melmill.pipeline.loader import Clip, LongClip, Route
from melmill.pipeline.members import fetched_ahead
from melmill.pipeline.normalizer import Normalizer, moments_of_long
from melmill.pipeline.sampling import taking_samples
from melmill.pipeline.whole_files import load_whole_files
from melmill.store.listing_columns import Columns
from melmill.store.rows import Matrices
from melmill.store.spot_check import samples_needed


class Extracted(NamedTuple):
    moments: NDArray[np.float64]
    raw: Matrices
    normalized: Matrices | None

    def select(self, which: NDArray[np.bool_]) -> "Extracted":
        normalized = self.normalized and self.normalized.select(which)
        return Extracted(self.moments[which], self.raw.select(which), normalized)


Batch = list[Extracted]
"""Its parts may interleave, but all its rows come before those of the next batch."""


class Extractor:
    """Works on one shard. All that it finds beside the features goes into the ledger."""

    def __init__(
        self,
        engine: Engine,
        ledger: Ledger,
        normalizer: Normalizer | None,
        scratch: Path,
        clock: Stopwatch,
    ) -> None:
        self._engine, self._ledger, self._normalizer = engine, ledger, normalizer
        self._options, self._transfers = engine.settings.features, engine.transfers
        self._scratch, self._clock = scratch, clock
        self._values_per_sample = max(1, self._options.dim / self._options.hop)
        self.decoded: Counter[str] = Counter()
        """Utterances by decoder: `gpu`, `cpu`, and `cpu_after_gpu` where the GPU gave up."""
        self._counting = threading.Lock()

    def run(
        self, listing: Path, rows: Container[int] | None = None
    ) -> Generator[Batch, None, None]:
        """Each thread takes its recordings from disk to features."""
        per_second = self._options.sample_rate * self._values_per_sample
        # Even the shortest clip costs about a second's work.
        tasks = Columns.batches(listing, self._transfers.batch_values / per_second, 1, rows)
        return self._engine.threads.chain(self._work, fetched_ahead(tasks), self._transfers.depth)

    def _work(self, listed: Columns) -> Iterator[Batch]:
        with taking_samples(listed, self._options, self._ledger, self._clock):
            yield from self._extract(listed)

    def _extract(self, listed: Columns) -> Iterator[Batch]:
        while len(listed):
            on_gpu = bool(self._engine.decoder.launcher)
            with self._clock("read"):
                kinds, count = load_whole_files(
                    listed, self._options, self._transfers, self._ledger, on_gpu
                )
            now, listed = listed.select(range(count)), listed.select(range(count, len(listed)))
            quick = [part for clips in kinds for part in self._compute(clips, now)]
            del kinds  # another thread can use their buffer
            decoder: Route = "gpu" if self._engine.decoder.launcher else "numba"
            for batch in self._load_one_by_one(_without(now, quick), decoder):
                last = max((part.raw.rows.max(initial=-1) for part in batch), default=-1)
                yield batch + [part.select(part.raw.rows < last) for part in quick]
                quick = [part.select(part.raw.rows > last) for part in quick]
            if quick:
                yield quick

    def _load_one_by_one(self, listed: Columns, decoder: Route) -> Iterator[Batch]:
        clips: list[Clip] = []
        values = 0.0
        fetch = self._engine.decoder.fetch
        loaded = loader.load(listed.entries(), self._options, decoder, fetch, self._ledger)
        for clip in self._clock.timed("read", loaded):
            is_long = isinstance(clip, LongClip)
            size = clip.weight(self._values_per_sample) if isinstance(clip, Clip) else 0
            if clips and (is_long or values + size > self._transfers.batch_values):
                yield self._finish(clips, listed)
                clips, values = [], 0.0
            if isinstance(clip, LongClip):
                yield self._stream(clip)
            else:
                clips.append(clip)
                values += size
        if clips:
            yield self._finish(clips, listed)

    def _finish(self, loaded: list[Clip], listed: Columns) -> Batch:
        alike = defaultdict(list)
        for clip in loaded:
            alike[clip.kind].append(clip)
        kinds = (loader.as_columns(clips, self._transfers) for clips in alike.values())
        batch = [part for clips in kinds for part in self._compute(clips, listed)]
        doubted = _without(listed, batch, among=[clip.entry.row for clip in loaded])
        if len(doubted):
            self._count("cpu_after_gpu", len(doubted))
            batch += [p for again in self._load_one_by_one(doubted, "library") for p in again]
        return batch

    def _compute(self, clips: Clips, listed: Columns) -> Batch:
        """Without the clips whose decoding is in doubt."""
        table, options = clips.table, self._options
        own = listed.select(np.searchsorted(listed["row"], table["row"]).tolist())
        table["warp"] = [warp or options.vtln_warp for warp in own["warp"]]
        if options.dither:
            table["key"] = [dither_key(options.seed, name) for name in own["id"]]
        if clips.data.dtype == np.uint8 and not table["span"]["bits"][0]:
            self._keep_mp3(clips.select(np.isin(table["row"], list(self._ledger.candidates))))

        def compute(places: Sequence[int]) -> Batch:
            return self._compute_at_once(clips.select(slice(places[0], places[-1] + 1)))

        return self._transfers.retry_in_halves(compute, range(len(table)))

    def _keep_mp3(self, clips: Clips) -> None:
        for clip, frames in zip(clips.table, clips.frames(), strict=True):
            if (samples := self._engine.decoder.fetch(frames)) is not None:
                needed = samples_needed(clips.timelines[clip["timeline"]], self._options)
                self._ledger.own_decoding[int(clip["row"])] = np.array(samples[:needed])

    def _compute_at_once(self, clips: Clips) -> Batch:
        table, engine = clips.table, self._engine
        with self._clock("upload" if engine.decoder.launcher else "read"):
            audio, flags, which = engine.decoder.samples(clips)
        with self._clock("compute"):
            levels = self._transfers.download(engine.meter.measure(audio))
            groups = [table["timeline"] == number for number in np.unique(table["timeline"])]
            parts = [self._features(clips.select(group), audio.select(group)) for group in groups]
            self._transfers.wait()
        good = flags[which]
        done = table[good]
        self._ledger.measured(done["row"], done["length"], done["clamped"], levels[good])
        on_gpu = done["is_from_gpu"] | bool(
            engine.decoder.launcher and clips.data.dtype == np.uint8
        )
        self._count("gpu", int(on_gpu.sum()))
        self._count("cpu", int((~on_gpu).sum()))
        return [part.select(good[group]) for part, group in zip(parts, groups, strict=True)]

    def _features(self, clips: Clips, audio: Ragged) -> Extracted:
        """For clips that take the same resampling steps. The values arrive after `wait`."""
        frontend, codec = self._engine.frontend, self._engine.codec
        table, timeline = clips.table, clips.timelines[clips.table["timeline"][0]]
        lengths = timeline.step_lengths(table["decoded"], table["length"])
        for (source, target), own in zip(timeline.steps, lengths, strict=True):
            audio = frontend.resample(audio, source, target, own)
        features = frontend.features(audio, self._options, table["key"], table["warp"])
        features = codec.rounded(features)  # all that follows goes by what is stored
        moments = self._transfers.download(frontend.moments(features))
        raw = codec.encode(table["row"], features)
        normalized = self._normalizer.batch(features, table["row"]) if self._normalizer else None
        return Extracted(moments, raw, normalized)

    def _stream(self, clip: LongClip) -> Batch:
        from melmill.pipeline.long_audio import stream_to_disk  # and with it torch

        row, key = clip.entry.row, dither_key(self._options.seed, clip.entry.utterance.id)
        with self._clock("stream"):
            try:
                raw, length, clamped, levels = stream_to_disk(
                    clip, key, self._engine, self._scratch
                )
            except Rejected as why:
                self._ledger.reject(clip.entry, why)
                return []
            raw = self._engine.codec.rounded_long(raw)
            stored = self._engine.codec.encode_long(row, raw)
            moments = moments_of_long(raw, self._engine)
        self._ledger.measured([row], length, clamped, levels)
        self._count("gpu" if clip.is_from_gpu() else "cpu", 1)
        normalized = self._normalizer.long(raw, row) if self._normalizer else None
        return [Extracted(moments[None], stored, normalized)]

    def _count(self, decoder: str, utterances: int) -> None:
        with self._counting:
            self.decoded += Counter({decoder: utterances})  # which leaves out a count of 0


def _without(listed: Columns, done: Iterable[Extracted], among: list[int] | None = None) -> Columns:
    rows = np.array(listed["row"])
    is_left = np.ones(len(rows), bool) if among is None else np.isin(rows, among)
    for part in done:
        is_left[np.searchsorted(rows, part.raw.rows)] = False
    return listed.select(np.flatnonzero(is_left).tolist())
