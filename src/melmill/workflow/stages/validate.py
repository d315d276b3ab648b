"""Reads a shard back and checks it. The findings go into the receipt, for the report to judge."""

import math
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from operator import call

import numpy as np

from melmill.audio.fingerprint import signature
from melmill.base import Json, Workers, chunked, read_json
from melmill.config import NORMALIZED, RAW, Settings
from melmill.errors import Rejected
from melmill.store import (
    Entry,
    Index,
    Plan,
    Shard,
    ShardReader,
    integrity,
    read_listing,
    spot_check,
)
from melmill.store.spot_check import Agreement
from melmill.store.statistics import global_stats, speaker_stats
from melmill.workflow.stages import early_checks
from melmill.workflow.stages.job import Job

_EXAMPLES = 20
_OPENED_ROWS = 64
_TRUSTED_SECONDS = 24 * 3600


def run(job: Job) -> None:
    findings = _Findings(job)
    with ExitStack() as stack:
        readers = {}
        for copy in job.settings.computed:
            readers[copy] = stack.enter_context(ShardReader.named(job.plan, job.shard.name(copy)))
        workers = stack.enter_context(Workers(job.threads))
        with job.clock("read"):
            _read_back(job, readers, workers, findings)
        for copy, reader in readers.items():
            for check in ("checksums", "finite", "shapes"):
                findings.checked[check] += len(reader.stored_rows())
            _check_lengths(job, copy, reader.index, readers[RAW].index, findings)
        if not findings.failed["checksums"]:
            with job.clock("reference"):
                job.notes["agreement"] = _check_sample(job, readers[RAW], workers, findings)
    job.notes |= findings.summary()


def _read_back(
    job: Job, readers: dict[str, ShardReader], workers: Workers, findings: "_Findings"
) -> None:
    checks = {}
    for copy, reader in readers.items():
        # The checksum of the structure vouches for HDF5's records of the other rows.
        opened = reader.sample(job.shard, _OPENED_ROWS)
        values = not (copy == RAW and _was_read_back(job, reader))
        checks[copy] = integrity.checks(reader, opened, values)
    results = workers.map(call, chain(*checks.values()))
    for copy, own in checks.items():
        for fault in integrity.faults_in(islice(results, len(own))):
            findings.add(copy, *fault)


def _was_read_back(job: Job, raw: ShardReader) -> bool:
    """Whether normalization has lately found this very file intact, and its values are finite."""
    if not (job.shard.normalized and np.isfinite(raw.index.moments).all()):
        return False
    try:
        receipt = read_json(job.layout.receipt("normalize", job.shard.normalized))
    except ValueError:
        return False
    is_recent = time.time() - receipt.get("started", 0) < _TRUSTED_SECONDS
    return bool(is_recent and receipt.get("raw_read_back") == signature([str(raw.path)]))


class _Findings:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.checked: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self._examples: list[tuple[str, str, int | None, str]] = []
        self._damaged: set[str] = set()

    def add(self, copy: str, check: str, row: int | None, what: str) -> None:
        self.failed[check] += 1
        if check == "checksums":
            self._damaged.add(copy)
        if self.failed[check] <= _EXAMPLES:
            self._examples.append((check, copy, row, what))

    def summary(self) -> Json:
        shard, layout = self._job.shard, self._job.layout
        rows = {row for _, _, row, _ in self._examples if row is not None}
        listing = read_listing(layout.listing(shard.group.listing), rows)
        ids = {entry.row: entry.utterance.id for entry in listing}
        examples = defaultdict(list)
        for check, copy, row, what in self._examples:
            file = layout.shard(copy, shard.name(copy)).relative_to(layout.root)
            subject = file if row is None else f"'{ids[row]}' in {file}"
            examples[check].append(f"{subject} {what}")
        counts = {"checked": self.checked, "failed": self.failed}
        return counts | {"examples": examples, "damaged": sorted(self._damaged)}


def _check_lengths(job: Job, copy: str, index: Index, raw: Index, findings: _Findings) -> None:
    """Every row is either rejected or has exactly the frames of its samples."""
    expected = job.settings.features.num_frames(raw.audio["samples"])
    rejected = [rejection["row"] for rejection in raw.about["rejected"]]
    found = index.placement["frames"]
    wrong = (found != expected) | ((found == 0) != np.isin(np.arange(len(found)), rejected))
    for row in np.flatnonzero(wrong).tolist():
        findings.add(copy, "shapes", row, f"has {found[row]} frames, not {expected[row]}")


def _recompute_raw(entry: Entry, raw: ShardReader, settings: Settings) -> Agreement | Rejected:
    try:
        sample = spot_check.read_sample(entry.utterance, settings.features)
    except Rejected as why:
        return why
    return spot_check.check_raw(sample, raw[entry.row], settings)


def _recompute(
    plan: Plan, shard: Shard, early: dict[int, Agreement], entries: list[Entry]
) -> list[tuple[str, int, Agreement | Rejected]]:
    settings, found = plan.settings, []
    with ShardReader.named(plan, shard.raw) as raw:
        for entry in entries:
            outcome = early.get(entry.row) or _recompute_raw(entry, raw, settings)
            found.append((RAW, entry.row, outcome))
        if not shard.normalized:
            return found
        stats, priors = global_stats(plan), speaker_stats(plan, shard)
        with ShardReader.named(plan, shard.normalized) as normalized:
            for row in (entry.row for entry in entries):
                own = stats, None if priors is None else priors[row]
                outcome = spot_check.check_normalized(raw[row], normalized[row], settings, *own)
                found.append((NORMALIZED, row, outcome))
    return found


def _check_sample(job: Job, raw: ShardReader, workers: Workers, findings: _Findings) -> Json:
    rows = raw.sample(job.shard, job.settings.validation_samples)
    entries = read_listing(job.layout.listing(job.shard.group.listing), set(rows))
    recompute = partial(_recompute, job.plan, job.shard, early_checks.outcomes(job))
    agreements = defaultdict(list)
    shares = chunked(entries, math.ceil(len(rows) / workers.count))
    for copy, row, outcome in chain.from_iterable(workers.map(recompute, shares)):
        findings.checked["reference"] += 1
        if isinstance(outcome, Rejected):
            findings.add(copy, "reference", row, f"can no longer be recomputed: {outcome}")
            continue
        if not outcome.share <= 1:
            what = f"is off by {outcome.error:.3g}, {outcome.share:.3g} times what is allowed"
            findings.add(copy, "reference", row, what)
        if math.isfinite(outcome.share):
            agreements[copy].append(outcome)
    return {copy: spot_check.worst(found)._asdict() for copy, found in agreements.items()}
