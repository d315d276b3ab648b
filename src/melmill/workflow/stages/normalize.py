"""A shard's raw features to normalized ones."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from melmill.audio.fingerprint import signature
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.store import Index, ShardReader, read_listing
from melmill.store.index import damaged
from melmill.store.rows import Matrices
from melmill.workflow.stages.compute import Compute, ahead_of_time
from melmill.workflow.stages.job import Job

Batches = Generator[list[Matrices], None, None]


def run(job: Job, compute: Compute) -> None:
    files = job.plan.outputs(job.rule, job.name)
    if all(ahead_of_time(file).exists() for file in files):
        for file in files:
            ahead_of_time(file).replace(file)
        return

    raw = Index.load(job.layout.index(RAW, job.shard.raw))
    source = _from_stored if job.settings.keep_raw else _from_audio
    with (
        compute.writing(job.shard, NORMALIZED, files[0], job.clock) as writer,
        closing(source(job, compute, raw)) as batches,
    ):
        for batch in job.clock.timed("wait", batches):
            writer.add(batch)
            job.report_progress(max((part.rows.max(initial=0) for part in batch), default=0))
    compute.save_normalized_index(writer, files[1])
    hours = int(raw.audio["samples"].sum()) / job.settings.features.sample_rate / 3600
    job.notes |= compute.notes() | {"hours": hours}


def _from_stored(job: Job, compute: Compute, raw: Index) -> Batches:
    path = job.layout.shard(RAW, job.shard.raw)
    if path.stat().st_size < raw.about["size"]:
        raise damaged(path, "has been cut short")
    read = signature([str(path)])
    # Not closed here: the writer may still be taking a long utterance from it.
    yield from compute.normalizer(job.shard, job.clock).stored(ShardReader(path, raw), job.clock)
    job.notes["raw_read_back"] = read  # spares validation that reading, until the file changes


def _from_audio(job: Job, compute: Compute, raw: Index) -> Batches:
    """Computing the raw features again is cheaper than storing them."""
    from melmill.pipeline.extractor import Extractor  # and with it Numba
    from melmill.pipeline.ledger import Ledger

    listing, ledger = job.layout.listing(job.shard.group.listing), Ledger(len(raw.placement))
    normalizer = compute.normalizer(job.shard, job.clock)
    extractor = Extractor(
        compute.engine(job.clock), ledger, normalizer, job.layout.state, job.clock
    )

    def refuse(rows: list[int]) -> None:
        for _, _, utterance in read_listing(listing, set(rows)) if rows else ():
            raise MelmillError(
                f"The audio of '{utterance.id}' ({utterance.audio}) is not what it was when its "
                "statistics were gathered. Run the workflow again; if a command gives other "
                "samples each time, set keep_raw: true."
            )

    stored = set(np.flatnonzero(raw.placement["frames"]).tolist())
    with closing(extractor.run(listing, stored)) as batches:
        for batch in batches:
            for found in (part.raw for part in batch):
                differs = found.frames != raw.placement["frames"][found.rows]
                if raw.about["provenance"] == compute.provenance:
                    differs |= found.checksums() != raw.placement["checksum"][found.rows]
                refuse(found.rows[differs].tolist())
            yield [part.normalized for part in batch if part.normalized]
    refuse(list(ledger.rejected))
