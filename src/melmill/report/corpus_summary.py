"""Goes through the whole corpus: first for repeated audio, then for everything else."""

import gzip
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from operator import call
from typing import BinaryIO

from melmill.audio import Utterance
from melmill.base import Workers, checksum, read_json
from melmill.base.lines import count_lines
from melmill.report import tables, utterances
from melmill.report.part_summary import PartScan
from melmill.report.quality.duplicates import find_twins
from melmill.report.quality.faults import Kind
from melmill.report.shard_summary import summarize
from melmill.report.totals import Totals, by_speaker
from melmill.store import Plan, listing


class CorpusSummary:
    """Writes the two tables as it goes, and keeps only sums and the worst cases."""

    def __init__(self, plan: Plan, workers: Workers, table: BinaryIO, rejected: BinaryIO) -> None:
        self.plan, settings = plan, plan.settings
        self.splits = {split: Totals() for split in settings.corpus}
        self.total = Totals()
        self._firsts = list(accumulate((s.group.utterances for s in plan.shards), initial=0))
        self.shards = list(workers.map(partial(summarize, plan), plan.shards))
        shards = list(zip(plan.shards, self.shards, strict=True))
        transcribed = {shard.group.split for shard, found in shards if found.has_text}
        self.kinds = {
            split: Kind(split in transcribed, windowed=bool(source.window))
            for split, source in settings.corpus.items()
        }
        self.cuts = {
            split: {copy: _lines(plan, copy, split) for copy in settings.copies}
            for split in settings.corpus
        }
        """By split and copy, the lines of the manifest."""

        table.write(gzip.compress(utterances.HEADER.encode(), mtime=0))
        rejected.write(tables.line(["split", "id", "reason", "detail"]).encode())
        scanned = workers.map(call, self._scans())
        for shard, found in shards:
            rejected.write(found.rejected)
            totals = found.totals
            for own, lines in islice(scanned, len(found.parts)):
                totals += own
                table.write(lines)
            totals.speakers = [by_speaker(totals.speakers)]
            self.splits[shard.group.split] += totals
            self.total += totals
            found.totals = Totals(totals.counts, moments=totals.moments)

    def look_up(self, numbers: Iterable[int]) -> dict[int, tuple[str, Utterance]]:
        """The split and the utterance, by its number in the whole corpus."""
        wanted, found = defaultdict(set), {}
        for number in numbers:
            at = bisect_right(self._firsts, number) - 1
            wanted[at].add(number - self._firsts[at])
        for at, rows in wanted.items():
            shard = self.plan.shards[at]
            path, first = self.plan.layout.listing(shard.group.listing), self._firsts[at]
            for entry in islice(listing.read_listing(path, rows), len(rows)):
                found[first + entry.row] = shard.group.split, entry.utterance
        return found

    def _scans(self) -> Iterator[PartScan]:
        options, names = self.plan.settings.features, list(self.splits)
        splits = [shard.group.split for shard in self.plan.shards]
        shards = list(zip(splits, self._firsts, self.shards, strict=False))
        heard = [(names.index(split), first, found.sounds) for split, first, found in shards]
        twins = find_twins(heard, self._firsts[-1])
        for split, first, found in shards:
            for part in found.parts:
                rows = part.lines.rows
                own = twins.between(first + rows.start, first + rows.stop)
                yield PartScan(part, split, options, self.kinds[split], first + rows.start, own)


def _lines(plan: Plan, copy: str, split: str) -> int:
    """As counted when it was written or, if it has changed since, as far as it can be read."""
    path, count = plan.layout.manifest(copy, plan.settings.name, split), 0
    name = str(path.relative_to(plan.layout.root))
    with suppress(OSError, KeyError, ValueError):
        receipt = read_json(plan.receipt(f"publish_{copy}"))
        if name in receipt["lines"] and receipt["files"][name] == checksum(path):
            return receipt["lines"][name]
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        while block := file.read(1 << 18):
            count += count_lines(block)
    return count
