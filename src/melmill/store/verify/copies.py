"""Holds a normalized shard, or an export's archive, to the shard that it was made from.

The rows that validation takes are compared. If the source is the newer of the two, all rows are.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

import numpy as np

from melmill.base import chain_in_threads
from melmill.store.exports.export import Export
from melmill.store.keys import stored_at
from melmill.store.plan import Plan
from melmill.store.shard import ShardReader
from melmill.store.spot_check import check_normalized
from melmill.store.statistics import global_stats, speaker_stats


def normalized(plan: Plan, name: str, every_row: bool, threads: int) -> Iterator[str]:
    shard = plan.shard(name)
    overall, priors = global_stats(plan), speaker_stats(plan, shard)
    with ShardReader.named(plan, shard.raw) as raw, ShardReader.named(plan, name) as made:
        found, expected = (reader.index.placement["frames"] for reader in (made, raw))
        if not np.array_equal(found, expected):
            row = np.argmax(found != expected)
            lengths = f"{found[row]} frames, but {expected[row]} in {raw.path}"
            yield f"{made.path}: dataset {row} has {lengths}"
            return

        def check(row: int) -> Iterator[str]:
            prior = None if priors is None else priors[row]
            if not check_normalized(raw[row], made[row], plan.settings, overall, prior).share <= 1:
                yield f"{made.path}: dataset {row} was not made from {raw.path} and the statistics"

        rows = _rows(plan, name, raw, every_row)
        with closing(chain_in_threads(check, rows, threads, depth=1)) as faults:
            yield from islice(faults, 1)


def archive(plan: Plan, export: Export, name: str, every_row: bool) -> Iterator[str]:
    path, keys = stored_at(plan, plan.layout, name, export.name)
    with ShardReader.named(plan, name) as shard, path.open("rb") as file:
        has_the_rows = [row for row, key in enumerate(keys) if key] == shard.stored_rows()
        rows = _rows(plan, name, shard, every_row)
        if not (has_the_rows and all(export.holds(file, keys[row], shard[row]) for row in rows)):
            yield f"{path} is no copy of {shard.path}"


def _rows(plan: Plan, name: str, source: ShardReader, every_row: bool) -> list[int]:
    sample = source.sample(plan.shard(name), plan.settings.validation_samples)
    return source.stored_rows() if every_row else sample
