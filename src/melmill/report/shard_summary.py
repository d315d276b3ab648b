"""What the report needs of one shard."""

import math
import re
from dataclasses import dataclass, field
from itertools import islice, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.base import Json
from melmill.config import NORMALIZED, RAW
from melmill.report import tables
from melmill.report.part_summary import Context, PartScan
from melmill.report.quality.duplicates import SOUND, sounds
from melmill.report.quality.measures import text_of
from melmill.report.totals import Totals, by_speaker
from melmill.store import (
    Index,
    Layout,
    Plan,
    Shard,
    ShardReader,
    listing,
    read_arrays,
    read_listing,
)
from melmill.store.index import DamagedError, moments_in_parts

_UNREADABLE = DamagedError, OSError, EOFError
_CHUNK = 2048
_USUAL_CORES = 16
_SAMPLED_UTTERANCES = 200  # of each split's normalized features
_SAMPLED_FRAMES = 1500  # of one utterance
_MAY_HAVE_TEXT = re.compile(rb'"text":(?!""|null)').search


class Glance(NamedTuple):
    """What has to be known of every shard before any can be judged."""

    sounds: NDArray[Any]
    has_text: bool


@dataclass
class ShardSummary:
    totals: Totals = field(default_factory=Totals)
    origin: Json = field(default_factory=dict)
    damage: dict[str, str] = field(default_factory=dict)
    """By copy, why it cannot be read."""
    rejected: bytes = b""
    """Its part of rejected.tsv."""
    table: bytes = b""
    """Its part of utterances.tsv.gz."""


def glance(layout: Layout, shard: Shard) -> Glance:
    try:
        heard = sounds(*read_arrays(layout.index(RAW, shard.raw), "audio"))
    except _UNREADABLE:  # `summarize` will say so
        heard = np.empty(0, SOUND)
    with layout.listing(shard.group.listing).open("rb") as lines:
        likely = (listing.decode(0, line).utterance for line in filter(_MAY_HAVE_TEXT, lines))
        return Glance(heard, any(text_of(utterance).strip() for utterance in likely))


def portions(plan: Plan, shard: Shard) -> list[slice]:
    """Of its parts, so that a few shards keep all cores busy. No host changes them, or a sum."""
    parts = math.ceil(shard.group.utterances / _CHUNK)
    each = math.ceil(parts / max(1, _USUAL_CORES // len(plan.shards)))
    bounds = [*range(0, parts, each), None]  # the last reads on to the checksum
    return list(starmap(slice, pairwise(bounds)))


def summarize(plan: Plan, shard: Shard, context: Context, portion: slice) -> ShardSummary:
    """What concerns the shard as a whole comes with its first portion."""
    try:
        index = Index.load(plan.layout.index(RAW, shard.raw))
        summary = _of_whole(plan, shard, index) if portion.start == 0 else ShardSummary()
        scan = PartScan(index, plan.settings.features, context, summary.totals)
        parts = listing.parts(plan.layout.listing(shard.group.listing), _CHUNK)
        moments = moments_in_parts(plan.layout.index(RAW, shard.raw), index, _CHUNK)
        own = islice(zip(parts, moments, strict=True), portion.start, portion.stop)
        summary.table = b"".join(starmap(scan, own))
    except _UNREADABLE as error:
        return ShardSummary(damage={RAW: str(error)})
    summary.totals.speakers = [by_speaker(summary.totals.speakers)]
    if shard.normalized and portion.start == 0:
        try:
            summary.totals += _normalized(plan, shard)
        except _UNREADABLE as error:
            summary.damage[NORMALIZED] = str(error)
    return summary


def joined(summaries: list[ShardSummary]) -> ShardSummary:
    """Of a shard's portions."""
    if damaged := [summary for summary in summaries if RAW in summary.damage]:
        return damaged[0]
    whole, *later = summaries
    for summary in later:
        whole.totals += summary.totals
        whole.table += summary.table
    return whole


def _of_whole(plan: Plan, shard: Shard, index: Index) -> ShardSummary:
    totals, rejected = Totals(moments={RAW: index.moments}), index.about["rejected"]
    lines = plan.layout.listing(shard.group.listing)
    entries = read_listing(lines, {found["row"] for found in rejected}) if rejected else []
    for found, entry in zip(rejected, entries, strict=True):
        totals.counts["rejected", found["reason"]] += 1
        totals.counts.update({("rejected_seconds", found["reason"]): entry.seconds})
    rows = ([shard.group.split, r["id"], r["reason"], r["detail"]] for r in rejected)
    origin = {"audio_fingerprint": index.about["audio"], **index.about["provenance"]}
    return ShardSummary(totals, origin, rejected=tables.encode(map(tables.line, rows)))


def _normalized(plan: Plan, shard: Shard) -> Totals:
    """The moments of a seeded sample, without deltas."""
    everyone = sum(other.group.utterances for other in plan.shards_of(shard.group.split))
    count = -(-_SAMPLED_UTTERANCES * shard.group.utterances // everyone)
    dim = plan.settings.features.dim
    moments = np.zeros((2, dim + 1))
    with ShardReader.named(plan, shard.name(NORMALIZED)) as stored:
        for row in (rows := stored.sample(shard, count)):
            first = max(0, len(stored[row]) - _SAMPLED_FRAMES) // 2
            values = stored[row][first : first + _SAMPLED_FRAMES][:, :dim]
            if np.isfinite(values).all():  # validation reports the others
                values = values.astype(np.float64)
                moments[:, :-1] += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
                moments[0, -1] += len(values)
    totals = Totals(moments={NORMALIZED: moments})
    totals.counts["sampled"] = len(rows)
    return totals
