"""What the report needs of a shard as a whole, and where the parts of it lie."""

import re
import struct
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.base import Json
from melmill.config import NORMALIZED, RAW
from melmill.report import tables
from melmill.report.quality.duplicates import SOUND, sounds
from melmill.report.quality.measures import text_of
from melmill.report.totals import Totals
from melmill.store import Index, Plan, Shard, ShardReader, listing, read_listing
from melmill.store.index import DamagedError

_UNREADABLE = DamagedError, OSError, EOFError, zipfile.BadZipFile
_CHUNK = 2048
_SAMPLED_UTTERANCES = 200  # of each split's normalized features
_SAMPLED_FRAMES = 1500  # of one utterance
_MAY_HAVE_TEXT = re.compile(rb'"text":(?!""|null)').search
_ZIP_HEADER = struct.Struct("<26xHH")  # the lengths of the two fields that follow it


class _Member(NamedTuple):
    """An array in an index, read by rows: at over a kilobyte each, the moments are large."""

    path: Path
    offset: int
    row: np.dtype[Any]

    def read(self, rows: range) -> NDArray[Any]:
        offset = self.offset + rows.start * self.row.itemsize
        return np.fromfile(self.path, self.row, len(rows), offset=offset)


class Part(NamedTuple):
    lines: listing.Part
    audio: _Member
    moments: _Member

    def read(self) -> tuple[listing.Columns, NDArray[Any], NDArray[Any]]:
        rows = self.lines.rows
        return self.lines.columns(), self.audio.read(rows), self.moments.read(rows)


@dataclass
class ShardSummary:
    totals: Totals = field(default_factory=Totals)
    origin: Json = field(default_factory=dict)
    damage: dict[str, str] = field(default_factory=dict)
    """By copy, why it cannot be read."""
    rejected: bytes = b""
    """Its part of rejected.tsv."""
    parts: list[Part] = field(default_factory=list)
    """`totals` still lacks what these hold."""
    sounds: NDArray[Any] = field(default_factory=lambda: np.empty(0, SOUND))
    has_text: bool = False


def summarize(plan: Plan, shard: Shard) -> ShardSummary:
    try:
        summary = _raw(plan, shard)
    except _UNREADABLE as error:
        summary = ShardSummary(damage={RAW: str(error)})
    if shard.normalized and not summary.damage:
        try:
            summary.totals += _normalized(plan, shard)
        except _UNREADABLE as error:
            summary.damage[NORMALIZED] = str(error)
    summary.has_text = _has_text(plan.layout.listing(shard.group.listing))
    return summary


def _raw(plan: Plan, shard: Shard) -> ShardSummary:
    path, lines = plan.layout.index(RAW, shard.raw), plan.layout.listing(shard.group.listing)
    index = Index.load(path)
    members = _member(path, "audio"), _member(path, "utterance_moments")
    parts = [Part(part, *members) for part in listing.parts(lines, _CHUNK)]

    totals, rejected = Totals(moments={RAW: index.moments}), index.about["rejected"]
    entries = read_listing(lines, {found["row"] for found in rejected}) if rejected else []
    for found, entry in zip(rejected, entries, strict=True):
        totals.counts["rejected", found["reason"]] += 1
        totals.counts.update({("rejected_seconds", found["reason"]): entry.seconds})
    rows = ([shard.group.split, r["id"], r["reason"], r["detail"]] for r in rejected)
    table = tables.encode(map(tables.line, rows))
    origin = {"audio_fingerprint": index.about["audio"], **index.about["provenance"]}
    return ShardSummary(totals, origin, {}, table, parts, sounds(index.audio))


def _member(index: Path, name: str) -> _Member:
    with index.open("rb") as file, zipfile.ZipFile(file) as archive:
        with archive.open(info := archive.getinfo(f"{name}.npy")) as member:
            while member.read(1 << 18):  # at its end, it is held to its checksum
                pass
        file.seek(info.header_offset)
        file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        np.lib.format.read_magic(file)
        (_, *shape), _, dtype = np.lib.format.read_array_header_1_0(file)
        return _Member(index, file.tell(), np.dtype((dtype, tuple(shape))))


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


def _has_text(path: Path) -> bool:
    with path.open("rb") as lines:
        likely = filter(_MAY_HAVE_TEXT, lines)
        return any(text_of(listing.decode(0, line).utterance).strip() for line in likely)
