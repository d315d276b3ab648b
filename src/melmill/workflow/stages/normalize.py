"""A shard's raw features to normalized ones."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from melmill.audio.fingerprint import signature
from melmill.base import chain_in_threads
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.store import Index, Rows, ShardReader, checksum_of, damaged, read_listing
from melmill.workflow.stages.job import Job
from melmill.workflow.stages.outputs import ahead_of_time, create_shard, save_normalized_index

if TYPE_CHECKING:
    from melmill.workflow.stages.compute import Compute

Batch = list[tuple[int, Rows]]


def run(job: Job) -> None:
    files = job.layout.shard(NORMALIZED, job.name), job.layout.index(NORMALIZED, job.name)
    if all(ahead_of_time(file).exists() for file in files):
        for file in files:
            ahead_of_time(file).replace(file)
        return

    job.claim_gpu()
    with job.clock("start"):
        from melmill.workflow.stages.compute import Compute  # torch, which renaming does without
    compute = Compute(job)
    raw = Index.load(job.layout.index(RAW, job.shard.raw))
    source = _from_stored if job.settings.keep_raw else _from_audio
    with (
        create_shard(job, NORMALIZED, files[0]) as writer,
        closing(source(job, compute, raw)) as batches,
    ):
        for batch in job.clock.timed("wait", batches):
            writer.add(batch)
            job.report_progress(batch[-1][0])
    save_normalized_index(writer, compute.provenance(), files[1])
    compute.finish()
    options = job.settings.features
    job.notes["hours"] = int(raw.audio["samples"].sum()) / options.sample_rate / 3600


def _from_stored(job: Job, compute: "Compute", raw: Index) -> Generator[Batch, None, None]:
    path = job.layout.shard(RAW, job.shard.raw)
    if path.stat().st_size < raw.about["size"]:
        raise damaged(path, "has been cut short")
    read = signature([str(path)])
    # Not closed here: the writer may still be taking a long utterance from it.
    shard = ShardReader(path, raw)
    normalize = partial(compute.normalizer().stored, shard, clock=job.clock)
    frames = compute.transfers.batch_values // max(shard.dim, job.settings.features.hop)
    yield from chain_in_threads(normalize, shard.batches(frames), job.threads, depth=1)
    job.notes["raw_read_back"] = read  # spares validation that reading, until the file changes


def _from_audio(job: Job, compute: "Compute", raw: Index) -> Generator[Batch, None, None]:
    """Computing the raw features again is cheaper than storing them."""
    from melmill.pipeline.extractor import Extracted

    comparable = raw.about["provenance"] == compute.provenance()
    rows = set(np.flatnonzero(raw.placement["frames"]).tolist())
    entries = read_listing(job.layout.listing(job.shard.group.listing), rows)
    with closing(compute.extractor(normalizes=True).run(entries, job.threads)) as batches:
        for outcomes in batches:
            batch: Batch = []
            for outcome in outcomes:
                row, _, utterance = outcome.entry
                frames, _, checksum = raw.placement[row].item()
                if (
                    not isinstance(outcome, Extracted)
                    or outcome.normalized is None
                    or len(outcome.raw) != frames
                    or (comparable and checksum_of(outcome.raw) != checksum)
                ):
                    raise MelmillError(
                        f"The audio of '{utterance.id}' ({utterance.audio}) is not what it was "
                        "when its statistics were gathered. Run the workflow again; if a command "
                        "gives other samples each time, set keep_raw: true."
                    )
                batch.append((row, outcome.normalized))
            yield batch
