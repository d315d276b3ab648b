"""A plan in small: the same shards, each with a share of its utterances."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np

from melmill.base import write_bytes
from melmill.store import Group, Layout, Plan, listing
from melmill.workflow.planning.naming import make_plan


def sample_of(plan: Plan, share: float, layout: Layout, cores: int) -> Plan:
    """Writes it to `layout`, ready for its jobs."""
    settings, at_once = plan.settings, math.ceil(2 * cores / len(plan.shards))
    settings = replace(
        settings,
        output=str(layout.root),
        validation_samples=math.ceil(settings.validation_samples * share),
        subsets={},  # a sample may leave nothing of them
        stats_from=settings.splits_of(*settings.stats_from),
        shuffled={name: settings.splits_of(name) for name in settings.shuffled},
    )
    groups = [_cut(group, plan.layout, layout, share, at_once) for group in plan.inventory.groups]
    (sample := make_plan(settings, layout, replace(plan.inventory, groups=groups), None)).save()
    return sample


def sampled_rows(files: list[list[bytes]], share: float, at_once: int) -> list[bool]:
    """Recordings from all over a shard, and of each the first segments: they are decoded in order.

    There are enough of them, if possible, for `at_once` threads.
    """
    starts = [row for row, own in enumerate(files) if not row or own != files[row - 1]]
    bounds, count = [*starts, len(files)], len(starts)
    taken = min(count, max(1, math.ceil(share * count), min(at_once, round(share * len(files)))))
    chosen = np.zeros(len(files), bool)
    for at in ((2 * number + 1) * count // (2 * taken) for number in range(taken)):
        segments = (bounds[at + 1] - bounds[at]) * share * count / taken
        chosen[bounds[at] : bounds[at] + max(1, round(segments))] = True
    return chosen.tolist()


def _cut(group: Group, source: Layout, target: Layout, share: float, at_once: int) -> Group:
    files = listing.read_paths(source.listing(group.listing, "paths"))
    with source.listing(group.listing).open("rb") as every:
        lines = list(compress(every, sampled_rows(files, share, at_once)))
    write_bytes(target.listing(group.listing), b"".join(lines))
    seconds = sum(listing.decode(0, line).seconds for line in lines)
    return replace(group, utterances=len(lines), seconds=seconds)
