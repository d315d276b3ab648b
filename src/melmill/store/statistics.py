"""The statistics that a shard is normalized with."""

import numpy as np
from numpy.typing import NDArray

from melmill.layout import NORMALIZED
from melmill.plan import Plan, Shard
from melmill.store import kaldi_matrix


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
