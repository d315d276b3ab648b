"""Global statistics, from the shards' moments alone."""

from melmill.base import write_bytes
from melmill.store import kaldi_matrix
from melmill.store.statistics import summed
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    write_bytes(job.layout.stats(job.name), kaldi_matrix.to_binary(summed(job.plan)))
