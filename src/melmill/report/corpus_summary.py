"""Goes through the whole corpus: first for repeated audio, then for everything else."""

import gzip
import re
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance
from melmill.base import map_in_processes
from melmill.config import RAW
from melmill.report import tables, utterances
from melmill.report.quality.duplicates import find_twins
from melmill.report.quality.faults import Kind
from melmill.report.quality.measures import text_of
from melmill.report.shard_summary import UNREADABLE, ShardScan, ShardSummary
from melmill.report.totals import Totals
from melmill.store import Plan, Shard, listing
from melmill.store.index import AUDIO, read_arrays

_SAMPLED_UTTERANCES = 200  # of each split's normalized features
_MAY_HAVE_TEXT = re.compile(rb'"text":(?!""|null)').search


class CorpusSummary:
    """Writes the two tables as it goes, and keeps only sums and the worst cases."""

    def __init__(self, plan: Plan, workers: int, table: BinaryIO, rejected: BinaryIO) -> None:
        self.plan, settings = plan, plan.settings
        self.kinds = {split: self._kind(split) for split in settings.corpus}
        self.splits = {split: Totals() for split in settings.corpus}
        self.total = Totals()
        self.shards: list[ShardSummary] = []
        self.cuts: dict[str, dict[str, int]] = {split: {} for split in settings.corpus}
        """By split and copy, the lines of the manifest."""
        self._firsts = list(accumulate((s.group.utterances for s in plan.shards), initial=0))

        manifests = [(split, copy) for split in settings.corpus for copy in settings.copies]
        tasks: list[Callable[[], Any]] = [
            partial(_count_lines, plan.layout.manifest(copy, settings.name, split))
            for split, copy in manifests
        ]
        tasks += self._scans()
        results = map_in_processes(_run, tasks, workers)
        for split, copy in manifests:
            self.cuts[split][copy] = next(results)
        table.write(gzip.compress(utterances.HEADER.encode(), mtime=0))
        rejected.write(tables.line(["split", "id", "reason", "detail"]).encode())
        for shard, found in zip(plan.shards, results, strict=True):
            table.write(found.table)
            rejected.write(found.rejected)
            self.splits[shard.group.split] += found.totals
            self.total += found.totals
            brief = Totals(found.totals.counts, moments=found.totals.moments)
            self.shards.append(ShardSummary(brief, origin=found.origin, damage=found.damage))

    def look_up(self, numbers: Iterable[int]) -> dict[int, tuple[str, Utterance]]:
        """The split and the utterance, by its number in the whole corpus."""
        wanted, found = defaultdict(set), {}
        for number in numbers:
            at = bisect_right(self._firsts, number) - 1
            wanted[at].add(number - self._firsts[at])
        for at, rows in wanted.items():
            shard = self.plan.shards[at]
            for entry in listing.read_listing(self._listing(shard), rows):
                found[self._firsts[at] + entry.row] = shard.group.split, entry.utterance
        return found

    def _scans(self) -> Iterator[ShardScan]:
        plan, splits = self.plan, list(self.splits)
        twins = find_twins((splits.index(s.group.split), self._audio(s)) for s in plan.shards)
        sizes = {split: sum(s.group.utterances for s in plan.shards_of(split)) for split in splits}
        for shard, first in zip(plan.shards, self._firsts, strict=False):
            split, size = shard.group.split, shard.group.utterances
            sampled = -(-_SAMPLED_UTTERANCES * size // sizes[split])
            own = twins.between(first, first + size)
            yield ShardScan(plan, shard, self.kinds[split], first, own, sampled)

    def _audio(self, shard: Shard) -> NDArray[Any]:
        try:
            return read_arrays(self.plan.layout.index(RAW, shard.raw), "audio")[0]
        except UNREADABLE:  # its scan will say so
            return np.zeros(shard.group.utterances, AUDIO)

    def _kind(self, split: str) -> Kind:
        transcribed = any(_has_text(self._listing(shard)) for shard in self.plan.shards_of(split))
        return Kind(transcribed, windowed=bool(self.plan.settings.corpus[split].window))

    def _listing(self, shard: Shard) -> Path:
        return self.plan.layout.listing(shard.group.listing)


def _run(task: Callable[[], Any]) -> Any:
    return task()


def _has_text(path: Path) -> bool:
    with path.open("rb") as lines:
        likely = filter(_MAY_HAVE_TEXT, lines)
        return any(text_of(listing.decode(0, line).utterance).strip() for line in likely)


def _count_lines(path: Path) -> int:
    """As far as the file can be read."""
    count = 0
    try:
        with gzip.open(path) as file:
            while block := file.read(1 << 18):
                count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    except (OSError, EOFError, zlib.error):
        pass
    return count
