"""A shard as an archive of Lhotse's `lilcom_chunky`."""

from typing import Any

import lilcom
import numpy as np
from numpy.typing import NDArray

from melmill.files import atomic
from melmill.layout import LILCOM
from melmill.parallel import chunked, map_in_processes
from melmill.stages.job import Job
from melmill.store import archives

_CHUNK_FRAMES = 500  # fixed by Lhotse's reader
_TICK_POWER = -5  # Lhotse's default: values move by up to 2 ** -6
_CHUNKS_PER_TASK = 128


def run(job: Job) -> None:
    keys: dict[int, list[int]] = {}  # the first chunk's offset, then each chunk's size
    with (
        archives.open_source(job.plan, job.name) as shard,
        atomic(job.layout.archive(LILCOM, job.name)) as file,
    ):
        chunks = (
            (row, chunk)
            for row in shard.stored_rows()
            for chunk in archives.checked_chunks(shard, row, _CHUNK_FRAMES)
        )
        for done in map_in_processes(_compress, chunked(chunks, _CHUNKS_PER_TASK), job.threads):
            for row, content in done:
                keys.setdefault(row, [file.tell()]).append(len(content))
                file.write(content)
    joined = {row: ",".join(map(str, numbers)) for row, numbers in keys.items()}
    archives.write_keys(job.plan, LILCOM, job.name, joined)


def _compress(chunks: list[tuple[int, NDArray[Any]]]) -> list[tuple[int, bytes]]:
    # lilcom raises on values that are not finite. Validation reports them, and fails the run.
    finite = ((row, np.nan_to_num(chunk, posinf=0, neginf=0)) for row, chunk in chunks)
    return [(row, lilcom.compress(chunk, _TICK_POWER)) for row, chunk in finite]
