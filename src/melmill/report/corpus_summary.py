"""Goes through the whole corpus: first for repeated audio, then for everything else."""

import gzip
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, compress, islice, pairwise
from operator import call
from typing import BinaryIO

from melmill.audio import Utterance
from melmill.base import Workers, checksum, read_json
from melmill.base.lines import count_lines
from melmill.report import tables, utterances
from melmill.report.part_summary import Context
from melmill.report.quality.duplicates import find_twins
from melmill.report.quality.faults import Kind
from melmill.report.shard_summary import ShardSummary, glance, joined, portions, summarize
from melmill.report.totals import Totals
from melmill.store import Plan, listing

Scan = tuple[dict[str, Kind], Iterator[ShardSummary]]
"""The kind of each split, and each shard's summary in turn."""


class CorpusSummary:
    """Writes the two tables as it goes, and keeps only sums and the worst cases."""

    def __init__(self, plan: Plan, scan: Scan, table: BinaryIO, rejected: BinaryIO) -> None:
        self.plan, settings = plan, plan.settings
        self.splits = {split: Totals() for split in settings.corpus}
        self.total = Totals()
        self._firsts = _firsts(plan)
        self.kinds, summaries = scan
        self.cuts = {
            split: {copy: _lines(plan, copy, split) for copy in settings.copies}
            for split in [*settings.corpus, *settings.subsets]
        }
        """By split or subset, and by copy, the lines of the manifest."""

        table.write(utterances.COMPRESSED_HEADER)
        rejected.write(tables.line(["split", "id", "reason", "detail"]).encode())
        self.shards: list[ShardSummary] = []
        for shard, found in zip(plan.shards, summaries, strict=True):
            rejected.write(found.rejected)
            table.write(found.table)
            self.splits[shard.group.split] += found.totals
            self.total += found.totals
            sums = Totals(found.totals.counts, moments=found.totals.moments)
            self.shards.append(ShardSummary(sums, found.origin, found.damage))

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


def summarize_shards(plan: Plan, workers: Workers) -> Scan:
    splits, firsts = [shard.group.split for shard in plan.shards], _firsts(plan)
    sounds, have_text = zip(*workers.map(partial(glance, plan.layout), plan.shards), strict=True)
    transcribed = set(compress(splits, have_text))
    kinds = {
        split: Kind(split in transcribed, windowed=bool(source.window))
        for split, source in plan.settings.corpus.items()
    }
    twins = find_twins(
        zip(map(list(kinds).index, splits), firsts, sounds, strict=False), firsts[-1]
    )

    divided = [portions(plan, shard) for shard in plan.shards]

    def tasks() -> Iterator[Callable[[], ShardSummary]]:
        for shard, own, (first, stop) in zip(plan.shards, divided, pairwise(firsts), strict=True):
            split = shard.group.split
            context = Context(split, kinds[split], first, twins.between(first, stop))
            yield from (partial(summarize, plan, shard, context, portion) for portion in own)

    summaries = workers.map(call, tasks())
    return kinds, (joined(list(islice(summaries, len(own)))) for own in divided)


def _firsts(plan: Plan) -> list[int]:
    return list(accumulate((shard.group.utterances for shard in plan.shards), initial=0))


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
