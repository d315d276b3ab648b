"""Global statistics, from the shards' moments alone."""

import numpy as np

from melmill.files import write_bytes
from melmill.layout import RAW
from melmill.stages.job import Job
from melmill.store import kaldi_matrix
from melmill.store.index import read_arrays


def run(job: Job) -> None:
    if job.plan.frozen_stats:
        total = np.array(job.plan.frozen_stats)
    else:
        total = np.zeros((2, job.settings.features.dim + 1))
        for shard in job.plan.shards_of(*job.settings.stats_from):
            total += read_arrays(job.layout.index(RAW, shard.raw), "moments")[0]
    write_bytes(job.layout.stats(job.name), kaldi_matrix.to_binary(total))
