"""A shard's audio to raw features and their moments."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.audio.containers import remote
from melmill.base.files import write_at
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.pipeline.extractor import Batch, Extractor
from melmill.pipeline.ledger import Ledger
from melmill.store import ShardReader, read_listing
from melmill.store.seen import load_seen, save_seen
from melmill.workflow.stages import early_checks
from melmill.workflow.stages.compute import Compute, ahead_of_time
from melmill.workflow.stages.job import Job


def run(job: Job, compute: Compute) -> None:
    shard, settings, layout, clock = job.shard, job.settings, job.layout, job.clock
    spot_checks = shard.spot_checks()[: settings.validation_samples]
    ledger = Ledger(shard.group.utterances, early_checks.candidates(job))
    remote.connect()  # while the GPU is opened
    at_once = settings.normalizes_at_once and not job.plan.is_done(*shard.job(NORMALIZED))
    normalizer = compute.normalizer(shard, clock) if at_once else None
    extractor = Extractor(compute.engine(clock), ledger, normalizer, layout.state, clock)

    with tempfile.TemporaryFile(dir=layout.state) as scratch:
        moments = _Moments(shard.group.utterances, settings.features.dim, scratch)
        with ExitStack() as stack:
            raw = stack.enter_context(
                compute.writing(shard, RAW, layout.shard(RAW, shard.raw), clock)
            )
            if normalizer:
                path = ahead_of_time(layout.shard(NORMALIZED, shard.name(NORMALIZED)))
                normalized = stack.enter_context(compute.writing(shard, NORMALIZED, path, clock))
            batches = stack.enter_context(
                closing(extractor.run(layout.listing(shard.group.listing)))
            )
            for batch in clock.timed("wait", batches):
                stored = [part.raw for part in batch]
                if not settings.keep_raw:
                    for part in stored:
                        raw.note(part)
                    stored = [part.select(np.isin(part.rows, spot_checks)) for part in stored]
                raw.add(stored)
                if normalizer:
                    normalized.add([part.normalized for part in batch if part.normalized])
                job.report_progress(moments.add(batch))
            _tie_name_to_audio(job, ledger.seen)

        if normalizer:
            path = ahead_of_time(layout.index(NORMALIZED, shard.name(NORMALIZED)))
            compute.save_normalized_index(normalized, path)
        about = {
            "rejected": [ledger.rejected[row] for row in sorted(ledger.rejected)],
            "provenance": compute.provenance,
            "audio": xxh3_64_hexdigest(ledger.seen["fingerprint"].tobytes()),
        }
        index = replace(raw.index(**about), moments=moments.total, audio=ledger.audio)
        index.save(layout.index(RAW, shard.raw), moments.by_row())
    with clock("reference"), ShardReader(layout.shard(RAW, shard.raw), index) as written:
        job.notes |= early_checks.make(job, written, ledger.samples)
    hours = int(ledger.audio["samples"].sum()) / settings.features.sample_rate / 3600
    job.notes |= compute.notes() | {"decoded": extractor.decoded, "hours": hours}


def _tie_name_to_audio(job: Job, seen: NDArray[Any]) -> None:
    """A shard that is made again must be of the same audio: what came of it is not redone."""
    shard = job.shard
    if (before := load_seen(job.layout, shard.raw, shard.group.audio)) is not None:
        touched = seen["signature"] != before["signature"]  # a GPU fingerprints other bytes
        other = touched & (seen["fingerprint"] != before["fingerprint"])
        other |= (seen["fingerprint"] == 0) != (before["fingerprint"] == 0)
        other |= seen["command_failed"] != before["command_failed"]
        listing = job.layout.listing(shard.group.listing)
        for _, _, utterance in read_listing(listing, set(np.flatnonzero(other).tolist())):
            raise MelmillError(
                f"The audio of '{utterance.id}' ({utterance.audio}) is not what it was when the "
                "run began, or this job cannot get at it. Run the workflow again."
            )
    save_seen(job.layout, shard.raw, seen)


class _Moments:
    """Those of each utterance wait on disk. Their total is summed in the order of the rows."""

    def __init__(self, rows: int, dim: int, scratch: BinaryIO) -> None:
        self.total, self._shape, self._scratch = np.zeros((2, dim + 1)), (rows, 2, dim + 1), scratch
        self._next = 0
        scratch.truncate(rows * self.total.nbytes)

    def add(self, batch: Batch) -> int:
        """Returns how many rows have been passed."""
        if len(rows := np.concatenate([np.empty(0, int), *(part.raw.rows for part in batch)])):
            first, self._next = int(rows.min()), int(rows.max()) + 1
            terms = np.zeros((1 + self._next - first, *self.total.shape))
            terms[0], terms[1 + rows - first] = (
                self.total,
                np.concatenate([p.moments for p in batch]),
            )
            self.total = terms.sum(axis=0)  # along this axis, NumPy adds one after another
            content = terms[1:].reshape(-1).view(np.uint8).data
            write_at(self._scratch.fileno(), content, first * self.total.nbytes)
        return self._next

    def by_row(self) -> NDArray[np.float64]:
        return np.memmap(self._scratch, np.float64, "r", shape=self._shape)
