"""The global statistics, for each toolkit."""

from melmill.files import write_bytes, write_json
from melmill.stages.job import Job
from melmill.store import cmvn_files, kaldi_matrix
from melmill.store.options import stored_options


def run(job: Job) -> None:
    stats = cmvn_files.floored(kaldi_matrix.parse(job.layout.stats(job.plan.stats).read_bytes()))
    for name, encode in cmvn_files.ENCODERS.items():
        write_bytes(job.layout.cmvn(name), encode(stats))
    write_json(job.layout.cmvn(cmvn_files.OPTIONS), stored_options(job.settings.features))
