"""A Kaldi data directory for each split of each copy, pointing into the shards' archives."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.files import text_bytes
from melmill.layout import KALDI, RAW
from melmill.stages.job import Job
from melmill.store import archives, kaldi_directory
from melmill.store.index import read_arrays
from melmill.store.kaldi_directory import Line, key
from melmill.store.listing import read_listing
from melmill.store.sorting import sorted_lines

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    for copy in job.settings.copies:
        for split in job.settings.corpus:
            _write_split(job, copy, split)


def _write_split(job: Job, copy: str, split: str) -> None:
    layout, options = job.layout.resolved(), job.settings.features
    with tempfile.TemporaryFile(dir=layout.state) as scratch:
        sums = _PartialSums(scratch, job.settings.dim(copy))
        lines = map(Line.encode, _lines(job, copy, split, sums))
        with sorted_lines(lines, layout.state) as in_order:
            separator = kaldi_directory.speaker_separator(
                lambda: map(Line.decode, in_order()), split
            )
            folder = layout.kaldi_directory(copy, split)
            if separator:
                log.warning("In %s, ids start with their speaker, for Kaldi's order.", folder)
            kaldi_directory.write(
                folder,
                map(Line.decode, in_order()),
                separator,
                [layout.archive(KALDI, shard.name(copy)) for shard in job.plan.shards_of(split)],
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


def _lines(job: Job, copy: str, split: str, sums: _PartialSums) -> Iterator[Line]:
    layout, rate = job.layout, job.settings.features.sample_rate
    for archive, shard in enumerate(job.plan.shards_of(split)):
        index = layout.index(RAW, shard.raw)
        placement, audio = read_arrays(index, "placement", "audio")
        utterances = [
            entry.utterance for entry in read_listing(layout.listing(shard.group.listing))
        ]
        # As in Kaldi, an utterance without a speaker is its own.
        speakers = [key(utterance.speaker or utterance.id) for utterance in utterances]
        numbers = [0] * len(speakers)
        if copy == RAW:
            numbers = sums.add(speakers, *read_arrays(index, "utterance_moments"))
        frames, seconds = placement["frames"].tolist(), (audio["samples"] / rate).tolist()
        for row, offset in enumerate(archives.read_keys(layout, KALDI, shard.name(copy))):
            if not offset:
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
