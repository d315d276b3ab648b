"""Which rows of which shards a split, a subset or a union consists of."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import atomic
from melmill.store.index import damaged, read_record
from melmill.store.plan import Plan, Shard

Mask = NDArray[np.bool_]


def selected(plan: Plan, *names: str) -> Iterator[tuple[Shard, Mask]]:
    """In the corpus's order, each row once. A split has its rejected rows too."""
    parts = [part for name in names for part in plan.settings.shuffled.get(name, [name])]
    chosen = [at for at, name in enumerate(plan.settings.subsets) if name in parts]
    in_subsets: Any = _load(plan)[chosen].any(axis=0) if chosen else np.zeros(0, bool)
    for shard, rows in zip(plan.shards, spans(plan), strict=True):
        if shard.group.split in parts:
            yield shard, np.ones(shard.group.utterances, bool)
        elif in_subsets[rows].any():
            yield shard, in_subsets[rows]


def count_rows(plan: Plan, name: str) -> int:
    return sum(int(kept.sum()) for _, kept in selected(plan, name))


def spans(plan: Plan) -> list[slice]:
    """Each shard's place among the rows of the whole corpus."""
    bounds = accumulate((shard.group.utterances for shard in plan.shards), initial=0)
    return [slice(*pair) for pair in pairwise(bounds)]


def save(plan: Plan, subsets: Mask) -> None:
    """For each of the config's subsets, a flag for every row of the corpus."""
    with atomic(plan.layout.subsets) as file:
        np.save(file, subsets)


def _load(plan: Plan) -> Mask:
    found = read_record(plan.layout.subsets)
    if found is None or found.shape != (len(plan.settings.subsets), spans(plan)[-1].stop):
        raise damaged(plan.layout.subsets, "is missing, or not as it was written")
    return found
