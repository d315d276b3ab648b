"""A shard's audio to raw features and their moments."""

import tempfile
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill.audio.levels import LEVELS
from melmill.base import Json
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.pipeline.extractor import Extracted, Outcome
from melmill.pipeline.loader import Origin
from melmill.store import Index, read_listing
from melmill.store.index import AUDIO, SOURCE, declared_seconds, is_misdeclared
from melmill.store.seen import SEEN, load_seen, save_seen
from melmill.workflow.stages.compute import Compute
from melmill.workflow.stages.job import Job
from melmill.workflow.stages.outputs import ahead_of_time, create_shard, save_normalized_index


def run(job: Job) -> None:
    shard, settings, layout = job.shard, job.settings, job.layout
    compute = Compute(job)
    at_once = settings.normalizes_at_once
    extractor = compute.extractor(normalizes=at_once)
    spot_checks = set(shard.spot_checks()[: settings.validation_samples].tolist())

    with tempfile.TemporaryFile(dir=layout.state) as scratch:
        ledger = _Ledger(shard.group.utterances, settings.features.dim, scratch)
        with ExitStack() as stack:
            raw = stack.enter_context(create_shard(job, RAW, layout.shard(RAW, shard.raw)))
            if at_once:
                path = ahead_of_time(layout.shard(NORMALIZED, shard.name(NORMALIZED)))
                normalized = stack.enter_context(create_shard(job, NORMALIZED, path))
            batches = extractor.run(read_listing(layout.listing(shard.group.listing)), job.threads)
            stack.callback(batches.close)
            for outcomes in job.clock.timed("wait", batches):
                kept = []
                for done in ledger.record(outcomes):
                    if settings.keep_raw or done.entry.row in spot_checks:
                        kept.append((done.entry.row, done.raw))
                    else:
                        raw.note(done.entry.row, done.raw)
                raw.add(kept)
                if at_once:
                    normalized.add([pair for outcome in outcomes for pair in _normalized(outcome)])
                job.report_progress(outcomes[-1].entry.row)
            seen = ledger.close()
            _tie_name_to_audio(job, seen)

        provenance = compute.provenance()
        if at_once:
            path = ahead_of_time(layout.index(NORMALIZED, shard.name(NORMALIZED)))
            save_normalized_index(normalized, provenance, path)
        fingerprint = xxh3_64_hexdigest(seen["fingerprint"].tobytes())
        about = {"rejected": ledger.rejected, "provenance": provenance, "audio": fingerprint}
        index = Index(raw.about | about, raw.placement, ledger.total, ledger.audio)
        index.save(layout.index(RAW, shard.raw), ledger.moments())
    compute.finish()
    job.notes["hours"] = int(ledger.audio["samples"].sum()) / settings.features.sample_rate / 3600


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


def _normalized(outcome: Outcome) -> list[tuple[int, Any]]:
    return [(outcome.entry.row, outcome.normalized)] if isinstance(outcome, Extracted) else []


class _Ledger:
    """What the index says of each utterance, gathered in the order of the rows."""

    def __init__(self, rows: int, dim: int, scratch: BinaryIO) -> None:
        self.audio = np.zeros(rows, AUDIO)
        self.total = np.zeros((2, dim + 1))
        self.rejected: list[Json] = []
        self._failed_commands: list[int] = []
        self._origins: list[tuple[Origin, float | None]] = []
        self._scratch = scratch

    def record(self, outcomes: list[Outcome]) -> list[Extracted]:
        """Returns those that have features."""
        for outcome in outcomes:
            row, seconds, utterance = outcome.entry
            self._origins.append((outcome.origin, declared_seconds(utterance)))
            if isinstance(outcome, Extracted):
                self.audio["samples"][row] = outcome.length
                self.audio["clamped"][row] = outcome.clamped
                self.total += outcome.moments
                self._scratch.write(outcome.moments.tobytes())
            else:
                why = {"reason": outcome.why.reason, "detail": outcome.why.detail}
                self.rejected.append({"row": row, "id": utterance.id, "seconds": seconds} | why)
                self._scratch.write(bytes(self.total.nbytes))
                if outcome.why.reason == "command_failed":
                    self._failed_commands.append(row)
        done = [outcome for outcome in outcomes if isinstance(outcome, Extracted)]
        levels = np.array([outcome.levels for outcome in done], np.int64).reshape(-1).view(LEVELS)
        self.audio["levels"][[outcome.entry.row for outcome in done]] = levels
        return done

    def close(self) -> NDArray[Any]:
        """Fill in what is known of the recordings only now. Returns their fingerprints."""
        seen = np.array(
            [(o.signature, o.fingerprint, o.begin, o.end, False) for o, _ in self._origins], SEEN
        )
        seen["command_failed"][self._failed_commands] = True
        self.audio["fingerprint"] = seen["fingerprint"]
        sources = self.audio[[*SOURCE, "misdeclared"]]
        for row, (origin, declared) in enumerate(self._origins):
            if info := origin.info:
                sources[row] = *info, is_misdeclared(declared, info.samples / info.rate)
        return seen

    def moments(self) -> NDArray[np.float64]:
        self._scratch.flush()
        shape = len(self.audio), *self.total.shape
        return np.memmap(self._scratch, np.float64, "r", shape=shape)
