"""Reads what the report needs of one shard, a few thousand utterances at a time."""

import gzip
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.audio import Utterance
from melmill.base import Json, chunked, text_bytes
from melmill.config import NORMALIZED, RAW
from melmill.features.filters import Floats
from melmill.report import tables, utterances
from melmill.report.quality import measures
from melmill.report.quality.duplicates import Twins, audio_hash
from melmill.report.quality.faults import Fault, Kind, faults
from melmill.report.quality.measures import Measures
from melmill.report.totals import DURATION_EDGES, KEPT_CASES, SPEAKERS, Case, Totals, by_speaker
from melmill.store import Index, Plan, Shard, ShardReader, read_listing
from melmill.store.index import DamagedError, declared_seconds, is_misdeclared

UNREADABLE = DamagedError, OSError, EOFError, zipfile.BadZipFile

_CHUNK = 2048
_SAMPLED_FRAMES = 1500  # of one utterance


@dataclass
class ShardSummary:
    totals: Totals = field(default_factory=Totals)
    table: bytes = b""
    """Its part of utterances.tsv.gz."""
    rejected: bytes = b""
    """Its part of rejected.tsv."""
    origin: Json = field(default_factory=dict)
    damage: dict[str, str] = field(default_factory=dict)
    """By copy, why it cannot be read."""


@dataclass(frozen=True)
class ShardScan:
    plan: Plan
    shard: Shard
    kind: Kind
    first: int
    """The number of its first utterance in the whole corpus."""
    twins: Twins
    sampled: int
    """How many utterances to read of the normalized copy."""

    def __call__(self) -> ShardSummary:
        try:
            result = self._raw()
        except UNREADABLE as error:
            return ShardSummary(damage={RAW: str(error)})
        if self.shard.normalized:
            try:
                result.totals += self._normalized()
            except UNREADABLE as error:
                result.damage[NORMALIZED] = str(error)
        return result

    def _raw(self) -> ShardSummary:
        split, path = self.shard.group.split, self.plan.layout.index(RAW, self.shard.raw)
        index = Index.load(path)
        totals, parts = Totals(moments={RAW: index.moments}), []
        listing = self.plan.layout.listing(self.shard.group.listing)
        entries = chunked(read_listing(listing), _CHUNK)
        for chunk, moments in zip(entries, _utterance_moments(path), strict=True):
            written = np.flatnonzero(moments[:, 0, -1])
            if len(written):
                listed = [chunk[at].utterance for at in written.tolist()]
                rows = chunk[0].row + written
                lines = self._judge(listed, rows, index, moments[written], totals)
                parts.append(gzip.compress(tables.encode(lines), 1, mtime=0))
        totals.speakers = [by_speaker(totals.speakers)]

        rejected = index.about["rejected"]
        entries_now = (
            read_listing(listing, {found["row"] for found in rejected}) if rejected else []
        )
        for found, entry in zip(rejected, entries_now, strict=True):
            totals.counts["rejected", found["reason"]] += 1
            totals.counts.update({("rejected_seconds", found["reason"]): entry.seconds})
        lines = (tables.line([split, r["id"], r["reason"], r["detail"]]) for r in rejected)
        origin = {"audio_fingerprint": index.about["audio"], **index.about["provenance"]}
        return ShardSummary(totals, b"".join(parts), tables.encode(lines), origin)

    def _judge(
        self,
        listed: list[Utterance],
        rows: NDArray[Any],
        index: Index,
        moments: Floats,
        totals: Totals,
    ) -> Iterator[str]:
        """Adds written utterances to the totals, and returns their lines of the table."""
        options, audio = self.plan.settings.features, index.audio[rows]
        texts = [measures.text_of(utterance) for utterance in listed]
        measured = measures.of_samples(audio)
        measured |= measures.of_features(moments, audio, listed, options)
        measured |= measures.of_text(texts, listed, measured["seconds"])
        measured |= {name: twins[rows] for name, twins in self.twins._asdict().items()}
        measured |= {"codec": audio["codec"].astype(str), "audio_hash": audio_hash(audio["levels"])}
        _count(measured, audio, totals)
        # From the listing, which can be corrected without a new shard.
        lengths = (audio["source_samples"] / audio["source_rate"]).tolist()
        declared = map(declared_seconds, listed)
        totals.counts["misdeclared"] += sum(map(is_misdeclared, declared, lengths))
        totals.speakers.append(_speakers(listed, measured["seconds"], self.first + rows))

        found = {}
        for fault in faults(options):
            if self.kind.transcribed or not fault.needs_text:
                mask = found[fault.name] = fault.found(measured)
                counted = mask & fault.counts(measured, self.kind)
                totals.counts["found", fault.name] += int(mask.sum())
                totals.counts["counted", fault.name] += int(counted.sum())
                totals.add_cases(fault.name, list(self._worst(fault, mask, measured, listed)))
        return utterances.lines(self.shard.group.split, listed, texts, measured, found)

    def _worst(
        self, fault: Fault, found: NDArray[Any], measured: Measures, listed: list[Utterance]
    ) -> Iterator[Case]:
        scores = fault.score(measured)
        eligible = np.flatnonzero(found if found.any() else np.isfinite(scores) & fault.graded)
        ranked = eligible[np.argsort(-scores[eligible], kind="stable")]
        for at in ranked[: KEPT_CASES if found.any() else 1].tolist():
            own = {name: column[at].item() for name, column in measured.items()}
            yield Case(
                bool(found[at]),
                float(scores[at]),
                own["audio_hash"],
                self.shard.group.split,
                listed[at],
                own["seconds"],
                fault.describe(own),
                own["elsewhere" if fault.name == "leak" else "earlier"],
            )

    def _normalized(self) -> Totals:
        """The moments of a seeded sample, without deltas."""
        dim = self.plan.settings.features.dim
        moments = np.zeros((2, dim + 1))
        with ShardReader.named(self.plan, self.shard.name(NORMALIZED)) as stored:
            for row in (rows := stored.sample(self.shard, self.sampled)):
                first = max(0, len(stored[row]) - _SAMPLED_FRAMES) // 2
                values = stored[row][first : first + _SAMPLED_FRAMES][:, :dim]
                if np.isfinite(values).all():  # validation reports the others
                    values = values.astype(np.float64)
                    moments[:, :-1] += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
                    moments[0, -1] += len(values)
        totals = Totals(moments={NORMALIZED: moments})
        totals.counts["sampled"] = len(rows)
        return totals


def _count(measured: Measures, audio: NDArray[Any], totals: Totals) -> None:
    seconds = measured["seconds"]
    totals.counts.update(utterances=len(audio), frames=int(measured["frames"].sum()))
    totals.counts.update({key: int(audio[key].sum()) for key in ("samples", "clamped")})
    totals.durations += np.histogram(seconds.clip(*DURATION_EDGES[[0, -1]]), DURATION_EDGES)[0]
    rates, codecs = measured["source_rate"], measured["codec"]
    for rate, codec in set(zip(rates.tolist(), codecs.tolist(), strict=True)):
        chosen = seconds[(rates == rate) & (codecs == codec)]
        totals.counts["format", (rate, codec)] += len(chosen)
        totals.counts.update({("format_seconds", (rate, codec)): float(chosen.sum())})


def _speakers(listed: list[Utterance], seconds: Floats, numbers: NDArray[Any]) -> NDArray[Any]:
    names = [utterance.speaker for utterance in listed]
    hashes = {name: xxh3_64_intdigest(text_bytes(name)) if name else 0 for name in set(names)}
    rows = np.empty(len(names), SPEAKERS)
    rows["hash"] = np.array([hashes[name] for name in names], np.uint64)
    rows["seconds"], rows["number"] = seconds, numbers
    return by_speaker([rows[rows["hash"] != 0]])


def _utterance_moments(index: Path) -> Iterator[Floats]:
    """In chunks: at over a kilobyte an utterance, they are most of an index."""
    with zipfile.ZipFile(index) as archive, archive.open("utterance_moments.npy") as member:
        try:
            np.lib.format.read_magic(member)
            (rows, *shape), _, dtype = np.lib.format.read_array_header_1_0(member)
        except ValueError as error:
            raise DamagedError(f"{index} is damaged ({error}).") from None
        row_bytes = dtype.itemsize * int(np.prod(shape))
        for _ in range(0, rows, _CHUNK):
            yield np.frombuffer(member.read(_CHUNK * row_bytes), dtype).reshape(-1, *shape)
