"""The statistics that a shard is normalized with."""

import numpy as np
from numpy.typing import NDArray

from melmill.config import NORMALIZED, RAW
from melmill.store import kaldi_matrix
from melmill.store.index import read_arrays
from melmill.store.plan import Plan, Shard
from melmill.store.selection import selected


def summed(plan: Plan) -> NDArray[np.float64]:
    """From the shards' moments alone, unless the statistics were given."""
    if plan.frozen_stats:
        return np.array(plan.frozen_stats)
    total = np.zeros((2, plan.settings.features.dim + 1))
    for shard, kept in selected(plan, *plan.settings.stats_from):
        index = plan.layout.index(RAW, shard.raw)
        if kept.all():
            total += read_arrays(index, "moments")[0]
        else:
            total += read_arrays(index, "utterance_moments")[0][kept].sum(axis=0)
    return total


def gathered(plan: Plan) -> NDArray[np.float64]:
    if plan.frozen_stats:
        return np.array(plan.frozen_stats)
    stats = kaldi_matrix.parse(plan.layout.stats(plan.stats).read_bytes())
    if stats[0, -1] == 0:
        # Everything was rejected. Stand-ins let the run reach the report, which fails it.
        stats[0, -1] = stats[1, :-1] = 1
    return stats


def global_stats(plan: Plan) -> NDArray[np.float64] | None:
    return gathered(plan) if plan.settings.needs_global_stats else None


def speaker_stats(plan: Plan, shard: Shard) -> NDArray[np.float64] | None:
    """A matrix for each row of the shard."""
    if not plan.settings.needs_speaker_stats:
        return None
    return np.load(plan.layout.speaker_stats(shard.name(NORMALIZED)), mmap_mode="r")
