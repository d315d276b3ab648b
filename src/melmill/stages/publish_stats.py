"""The global statistics, for each toolkit."""

from melmill.files import write_bytes
from melmill.stages.job import Job
from melmill.store import cmvn_files, kaldi_matrix


def run(job: Job) -> None:
    stats = kaldi_matrix.parse(job.layout.stats(job.plan.stats).read_bytes())
    for name, encode in cmvn_files.ENCODERS.items():
        write_bytes(job.layout.cmvn(name), encode(stats))
