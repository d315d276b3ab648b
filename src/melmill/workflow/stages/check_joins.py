"""Stops a run at its start if a shuffled manifest would hold one id twice."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from melmill.errors import CorpusError
from melmill.store import Plan, Shard, read_listing
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    for name in job.settings.shuffled:
        splits = job.settings.splits_of(name)  # the rule `subsets` sees to parts of one split
        hashes = {split: _id_hashes(job.plan, *job.plan.shards_of(split)) for split in splits}
        for one, other in combinations(splits, 2):
            if len(shared := np.intersect1d(hashes[one], hashes[other])):
                raise CorpusError(
                    f"shuffled.{name} joins the splits '{one}' and '{other}', which have "
                    f"{len(shared)} ids in common, such as '{_id(job.plan, one, shared[0])}'. "
                    "Lhotse needs them to differ. Rename them, or join other splits."
                )


def _id_hashes(plan: Plan, *shards: Shard) -> NDArray[np.uint64]:
    files = (plan.layout.listing(shard.group.listing, "ids.npy") for shard in shards)
    return np.concatenate([np.load(file) for file in files])


def _id(plan: Plan, split: str, hashed: np.uint64) -> str:
    for shard in plan.shards_of(split):
        rows = np.flatnonzero(_id_hashes(plan, shard) == hashed).tolist()
        for entry in read_listing(plan.layout.listing(shard.group.listing), rows):
            return entry.utterance.id
    raise KeyError(hashed)
