"""Extraction recomputes the features of samples that only it can get, or only it can get cheaply.

The outcomes go into its receipt. They hold for as long as the shard has its checksums.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from melmill.base import Json
from melmill.store import ShardReader
from melmill.store.index import read_receipt
from melmill.store.spot_check import Agreement, Sample, check_raw
from melmill.workflow.stages.job import Job

_MOST_CANDIDATES = 64
"""Of a shard. Their samples wait in memory."""
_AT_ONCE = 4  # more would wait for the GIL


def candidates(job: Job) -> set[int]:
    """Twice the rows that are checked, since those that are rejected are passed over."""
    count = min(2 * job.settings.validation_samples, _MOST_CANDIDATES)
    return set(job.shard.spot_checks()[:count].tolist())


def make(job: Job, raw: ShardReader, samples: Mapping[int, Sample]) -> Json:
    """For the receipt. The numbers are text, since JSON has no infinity."""
    rows = [row for row in raw.sample(job.shard, job.settings.validation_samples) if row in samples]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        made = {row: pool.submit(check_raw, samples[row], raw[row], job.settings) for row in rows}
    return {"early_checks": {row: list(map(str, own.result())) for row, own in made.items()}}


def outcomes(job: Job) -> dict[int, Agreement]:
    made = read_receipt(job.layout.receipt("extract", job.shard.raw)).get("early_checks", {})
    return {int(row): Agreement(*map(float, own)) for row, own in made.items()}
