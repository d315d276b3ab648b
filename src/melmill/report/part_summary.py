"""Judges a shard's utterances, a few thousand at a time."""

import gzip
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.base import text_bytes
from melmill.base.allocator import without_collections
from melmill.features.filters import Floats
from melmill.features.types import FeatureType
from melmill.report import tables, utterances
from melmill.report.quality import measures
from melmill.report.quality.duplicates import Twins, audio_hash
from melmill.report.quality.faults import Fault, Kind, faults
from melmill.report.quality.measures import Measures
from melmill.report.totals import DURATION_EDGES, KEPT_CASES, SPEAKERS, Case, Totals, by_speaker
from melmill.store import Index, listing
from melmill.store.index import is_misdeclared
from melmill.store.listing import Columns


class Context(NamedTuple):
    """What the rest of the corpus means for a shard."""

    split: str
    kind: Kind
    first: int
    """The number of its first utterance in the whole corpus."""
    twins: Twins


@dataclass(frozen=True)
class PartScan:
    index: Index
    options: FeatureType
    context: Context
    totals: Totals

    @without_collections()
    def __call__(self, part: listing.Part, moments: Floats) -> bytes:
        """Adds the written utterances to `totals`, and returns their part of utterances.tsv.gz."""
        written = np.flatnonzero(self.index.placement["frames"][part.rows])
        if not len(written):
            return b""
        listed = part.columns()
        if len(written) < len(part.rows):
            listed, moments = listing.taken(listed, written.tolist()), moments[written]
        lines = self._judge(listed, part.rows.start + written, moments)
        return gzip.compress(tables.encode(lines), 1, mtime=0)

    def _judge(self, listed: Columns, rows: NDArray[Any], moments: Floats) -> Iterator[str]:
        options, totals, audio = self.options, self.totals, self.index.audio.take(rows)
        split, kind, first, twins = self.context
        texts = list(map(measures.joined_text, listed["supervisions"]))
        measured = measures.of_samples(audio)
        measured |= measures.of_features(moments, audio, listed, options)
        measured |= measures.of_text(texts, listed, measured["seconds"])
        measured |= {name: own[rows] for name, own in twins._asdict().items()}
        measured |= {"codec": audio["codec"].astype(str), "audio_hash": audio_hash(audio["levels"])}
        _count(measured, audio, totals)
        # From the listing, which can be corrected without a new shard.
        lengths = audio["source_samples"] / audio["source_rate"]
        declared = np.array(listed["declared"], float) / measures.stretches(listed)
        totals.counts["misdeclared"] += int(is_misdeclared(declared, lengths).sum())
        totals.speakers.append(_speakers(listed["speaker"], measured["seconds"], first + rows))

        found = {}
        for fault in faults(options):
            if kind.transcribed or not fault.needs_text:
                mask = found[fault.name] = fault.found(measured)
                counted = mask & fault.counts(measured, kind)
                totals.counts["found", fault.name] += int(mask.sum())
                totals.counts["counted", fault.name] += int(counted.sum())
                totals.add_cases(fault.name, list(self._worst(fault, mask, measured, listed)))
        return utterances.lines(split, listed, texts, measured, found)

    def _worst(
        self, fault: Fault, found: NDArray[Any], measured: Measures, listed: Columns
    ) -> Iterator[Case]:
        scores = fault.score(measured)
        eligible = np.flatnonzero(found if found.any() else np.isfinite(scores) & fault.graded)
        ranked = eligible[np.argsort(-scores[eligible], kind="stable")]
        worst = ranked[: KEPT_CASES if found.any() else 1].tolist()
        for at, utterance in zip(
            worst, listing.utterances(listing.taken(listed, worst)), strict=True
        ):
            own = {name: column[at].item() for name, column in measured.items()}
            yield Case(
                bool(found[at]),
                float(scores[at]),
                own["audio_hash"],
                self.context.split,
                utterance,
                own["seconds"],
                fault.describe(own),
                own["elsewhere" if fault.name == "leak" else "earlier"],
            )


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


def _speakers(names: Sequence[str | None], seconds: Floats, numbers: NDArray[Any]) -> NDArray[Any]:
    hashes = {name: xxh3_64_intdigest(text_bytes(name)) if name else 0 for name in set(names)}
    rows = np.empty(len(names), SPEAKERS)
    rows["hash"] = np.array([hashes[name] for name in names], np.uint64)
    rows["seconds"], rows["number"] = seconds, numbers
    return by_speaker([rows[rows["hash"] != 0]])
