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
from melmill.report.shard_summary import ShardSummary, summarize
from melmill.report.totals import Totals, by_speaker
from melmill.store import Plan, listing


class CorpusSummary:
    """Writes the two tables as it goes, and keeps only sums and the worst cases."""

    def __init__(self, plan: Plan, workers: Workers, table: BinaryIO, rejected: BinaryIO) -> None:
        self.plan, settings = plan, plan.settings
        self.splits = {split: Totals() for split in settings.corpus}
        self.total = Totals()
        self._firsts = _firsts(plan)
        self.shards = list(workers.map(partial(summarize, plan), plan.shards))
        shards = list(zip(plan.shards, self.shards, strict=True))
        self.kinds = _kinds(plan, self.shards)
        self.cuts = {
            split: {copy: _lines(plan, copy, split) for copy in settings.copies}
            for split in [*settings.corpus, *settings.subsets]
        }
        """By split or subset, and by copy, the lines of the manifest."""

        table.write(utterances.COMPRESSED_HEADER)
        rejected.write(tables.line(["split", "id", "reason", "detail"]).encode())
        scanned = workers.map(call, scans(plan, self.shards))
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


def scans(plan: Plan, summaries: list[ShardSummary]) -> Iterator[PartScan]:
    options, names, kinds = (
        plan.settings.features,
        list(plan.settings.corpus),
        _kinds(plan, summaries),
    )
    splits, firsts = [shard.group.split for shard in plan.shards], _firsts(plan)
    shards = list(zip(splits, firsts, summaries, strict=False))
    heard = [(names.index(split), first, found.sounds) for split, first, found in shards]
    twins = find_twins(heard, firsts[-1])
    for split, first, found in shards:
        for part in found.parts:
            rows = part.lines.rows
            own = twins.between(first + rows.start, first + rows.stop)
            yield PartScan(part, split, options, kinds[split], first + rows.start, own)


def _firsts(plan: Plan) -> list[int]:
    return list(accumulate((shard.group.utterances for shard in plan.shards), initial=0))


def _kinds(plan: Plan, summaries: list[ShardSummary]) -> dict[str, Kind]:
    shards = zip(plan.shards, summaries, strict=True)
    transcribed = {shard.group.split for shard, found in shards if found.has_text}
    return {
        split: Kind(split in transcribed, windowed=bool(source.window))
        for split, source in plan.settings.corpus.items()
    }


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
