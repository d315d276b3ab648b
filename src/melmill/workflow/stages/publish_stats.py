"""The global statistics, for each toolkit."""

from melmill.base import write_bytes, write_json
from melmill.store import cmvn_files, kaldi_matrix, stored_options
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    stats = cmvn_files.floored(kaldi_matrix.parse(job.layout.stats(job.plan.stats).read_bytes()))
    for name, encode in cmvn_files.ENCODERS.items():
        write_bytes(job.layout.cmvn(name), encode(stats))
    write_json(job.layout.cmvn(cmvn_files.OPTIONS), stored_options(job.settings.features))
