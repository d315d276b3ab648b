"""Kaldi's archives of float32 matrices, and a data directory for each split of each copy."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.base import text_bytes
from melmill.base.sorting import sorted_lines
from melmill.config import RAW, Settings
from melmill.store import kaldi_matrix
from melmill.store.cross_check import stored_cuts, unordered_hash
from melmill.store.exports import kaldi_directory
from melmill.store.exports.export import Export
from melmill.store.exports.kaldi_directory import Line, key
from melmill.store.index import read_arrays
from melmill.store.keys import stored_at
from melmill.store.layout import Layout
from melmill.store.listing import read_listing
from melmill.store.plan import Plan
from melmill.store.rows import FileRows, Rows, chunks
from melmill.store.selection import selected
from melmill.store.shard import ShardReader


def _write_archive(shard: ShardReader, listing: Path, file: BinaryIO, _: int) -> dict[int, str]:
    offsets = {}
    for entry in read_listing(listing, set(shard.stored_rows())):
        file.write(key(entry.utterance.id) + b" ")
        offsets[entry.row] = str(file.tell())
        file.write(kaldi_matrix.header(b"FM ", len(shard[entry.row]), shard.dim))
        for chunk in chunks(shard.checked(entry.row)):
            file.write(chunk.astype("<f4", copy=False).data)
    return offsets


def _holds(file: BinaryIO, key: str, values: Rows) -> bool:
    frames, dim = len(values), values[:1].shape[1]
    header = kaldi_matrix.header(b"FM ", frames, dim)
    stored = FileRows(file, int(key) + len(header), frames, dim, "<f4")
    has_header = os.pread(file.fileno(), len(header), int(key)) == header
    return has_header and all(map(np.array_equal, chunks(stored), chunks(values)))


def _folders(layout: Layout, settings: Settings) -> Iterator[tuple[str, str, Path]]:
    for copy, split in product(settings.copies, [*settings.corpus, *settings.subsets]):
        yield copy, split, layout.export("kaldi") / copy / split


def _write_directories(plan: Plan, threads: int) -> None:
    layout, options = plan.layout.resolved(), plan.settings.features
    for copy, split, folder in _folders(layout, plan.settings):
        with tempfile.TemporaryFile(dir=layout.state) as scratch:
            sums = _PartialSums(scratch, plan.settings.dim(copy))
            lines = map(Line.encode, _lines(plan, copy, split, sums))
            with sorted_lines(lines, layout.state) as in_order:
                kaldi_directory.write(
                    folder,
                    lambda: map(Line.decode, in_order()),
                    [
                        layout.archive("kaldi", s.name(copy), "ark")
                        for s, _ in selected(plan, split)
                    ],
                    sums.total if copy == RAW else sums.neutral,
                    options.hop / options.sample_rate,
                )


class _PartialSums:
    """The statistics of each speaker in each shard. On disk: speakers may be millions."""

    def __init__(self, file: BinaryIO, dim: int) -> None:
        self._file, self._shape, self._count = file, (2, dim + 1), 0
        self._bytes = np.zeros(self._shape).nbytes

    def add(self, speakers: list[bytes], moments: NDArray[np.float64]) -> list[int]:
        """Takes each utterance of a shard, and returns the number of the sum that it went into."""
        numbers: dict[bytes, int] = {}
        into = [numbers.setdefault(speaker, len(numbers)) for speaker in speakers]
        sums = np.zeros((len(numbers), *self._shape))
        np.add.at(sums, into, moments)
        self._file.write(sums.data)
        first, self._count = self._count, self._count + len(sums)
        return [first + number for number in into]

    def total(self, numbers: Iterable[int]) -> NDArray[np.float64]:
        total = np.zeros(self._shape)
        for number in numbers:
            self._file.seek(number * self._bytes)
            total += np.frombuffer(self._file.read(self._bytes)).reshape(self._shape)
        return total

    def neutral(self, numbers: Iterable[int]) -> NDArray[np.float64]:
        """Mean 0 and variance 1, so that Kaldi's scripts do not normalize a second time."""
        stats = np.zeros(self._shape)
        stats[0, -1] = stats[1, :-1] = 1
        return stats


def _lines(plan: Plan, copy: str, split: str, sums: _PartialSums) -> Iterator[Line]:
    layout, rate = plan.layout, plan.settings.features.sample_rate
    for archive, (shard, kept) in enumerate(selected(plan, split)):
        index = layout.index(RAW, shard.raw)
        placement, audio = read_arrays(index, "placement", "audio")
        listing = layout.listing(shard.group.listing)
        utterances = [entry.utterance for entry in read_listing(listing)]
        # As in Kaldi, an utterance without a speaker is its own.
        speakers = [key(utterance.speaker or utterance.id) for utterance in utterances]
        numbers = [0] * len(speakers)
        if copy == RAW:
            (moments,) = read_arrays(index, "utterance_moments")
            moments[~kept] = 0
            numbers = sums.add(speakers, moments)
        frames, seconds = placement["frames"].tolist(), (audio["samples"] / rate).tolist()
        for row, offset in enumerate(stored_at(plan, layout, shard.name(copy), "kaldi")[1]):
            if not (offset and kept[row]):
                continue
            supervisions = sorted(utterances[row].supervisions, key=lambda s: s.get("start", 0))
            words = (word for s in supervisions for word in str(s.get("text") or "").split())
            yield Line(
                speaker=speakers[row],
                id=key(utterances[row].id),
                frames=b"%d" % frames[row],
                seconds=b"%r" % seconds[row],
                archive=b"%d" % archive,
                offset=offset.encode(),
                stats=b"%d" % numbers[row],
                text=text_bytes(" ".join(words)),
            )


def _disagreements(plan: Plan, home: Layout, _: int) -> Iterator[str]:
    """Not by id, which Kaldi's order may have given a prefix."""
    for copy, split, folder in _folders(plan.layout, plan.settings):
        cuts = stored_cuts(plan, home, copy, [split], "kaldi")
        expected = ((os.fsencode(f"{c.path}:{c.key}"), b"%d" % c.frames) for c in cuts)
        found = zip(_values(folder / "feats.scp"), _values(folder / "utt2num_frames"), strict=True)
        if unordered_hash(found) != unordered_hash(expected):
            yield f"{folder} does not list the utterances of its archives, with their frames"


def _values(table: Path) -> Iterator[bytes]:
    with table.open("rb") as lines:
        yield from (line[:-1].partition(b" ")[2] for line in lines)


KALDI = Export(
    name="kaldi",
    suffix="ark",
    bytes_per_value=4,
    threads=1,
    write_archive=_write_archive,
    holds=_holds,
    files=lambda *output: [
        d / name for *_, d in _folders(*output) for name in kaldi_directory.FILES
    ],
    write_files=_write_directories,
    disagreements=_disagreements,
)
