"""A shard as a Kaldi archive of float32 matrices."""

from melmill.files import atomic
from melmill.layout import KALDI
from melmill.stages.job import Job
from melmill.store import archives, kaldi_directory, kaldi_matrix
from melmill.store.listing import read_listing
from melmill.store.rows import CHUNK_FRAMES


def run(job: Job) -> None:
    offsets = {}
    with (
        archives.open_source(job.plan, job.name) as shard,
        atomic(job.layout.archive(KALDI, job.name)) as file,
    ):
        listing = job.layout.listing(job.shard.group.listing)
        for entry in read_listing(listing, set(shard.stored_rows())):
            file.write(kaldi_directory.key(entry.utterance.id) + b" ")
            offsets[entry.row] = str(file.tell())
            file.write(kaldi_matrix.header(b"FM ", len(shard[entry.row]), shard.dim))
            for chunk in archives.checked_chunks(shard, entry.row, CHUNK_FRAMES):
                file.write(chunk.astype("<f4", copy=False).data)
    archives.write_keys(job.plan, KALDI, job.name, offsets)
