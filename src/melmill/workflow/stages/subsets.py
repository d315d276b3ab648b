"""Decides which utterances each subset holds, from the indexes and listings alone."""

import logging
import tempfile
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from melmill.base import Workers
from melmill.base.wording import duration
from melmill.config import RAW
from melmill.config.subsets import in_order
from melmill.errors import ConfigError
from melmill.report import subsets, utterances
from melmill.report.corpus_summary import summarize_shards
from melmill.store import damaged, read_arrays, selection
from melmill.store.selection import Mask
from melmill.workflow.stages.job import Job

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    settings, table, job.notes["subsets"] = job.settings, _table(job), {}
    masks = {split: (table["split"] == split).to_numpy() for split in settings.corpus}
    for name in in_order(settings.subsets, settings.shuffled):
        if name in settings.shuffled:
            masks[name] = _union(name, {part: masks[part] for part in settings.shuffled[name]})
        else:
            masks[name] = _subset(job, name, table, masks[settings.subsets[name].source])

    indexes = (job.layout.index(RAW, shard.raw) for shard in job.plan.shards)
    written = np.concatenate([read_arrays(path, "placement")[0]["frames"] > 0 for path in indexes])
    rows = np.zeros((len(settings.subsets), len(written)), bool)
    rows[:, written] = [masks[name] for name in settings.subsets]
    selection.save(job.plan, rows)


def _table(job: Job) -> Any:
    """The report's own, so that a subset holds just what a user finds there."""
    plan = job.plan
    with Workers(job.threads) as workers, tempfile.TemporaryFile(dir=job.layout.state) as file:
        raw_only = [replace(shard, normalized=None) for shard in plan.shards]
        _, summaries = summarize_shards(replace(plan, shards=raw_only), workers)
        file.write(utterances.COMPRESSED_HEADER)
        for shard, summary in zip(plan.shards, summaries, strict=True):
            if summary.damage:
                raise damaged(job.layout.index(RAW, shard.raw), "cannot be read")
            file.write(summary.table)
        file.seek(0)
        wanted = set().union(*map(subsets.columns, job.settings.subsets.values()))
        return utterances.read(file, wanted, "gzip")


def _subset(job: Job, name: str, table: Any, source: Mask) -> Mask:
    subset = job.settings.subsets[name]
    chosen, left_out = subsets.choose(name, subset, table, source)
    seconds = float(table["seconds"][chosen].sum())
    if source.any() and not chosen.any():
        steps = ", ".join(f"{count:,} to {step}" for step, count in left_out.items())
        raise ConfigError(
            f"Nothing is left of the subset '{name}', which loses {steps}. "
            "Change or remove it and run again: the shards are kept."
        )
    if subset.hours and seconds < subset.hours * 3600:
        log.warning("The subset '%s' has only %s to draw from.", name, duration(seconds))
    job.notes["subsets"][name] = {
        "from": subset.source,
        "utterances": int(chosen.sum()),
        "hours": seconds / 3600,
        "left_out": left_out,
    }
    return chosen


def _union(name: str, parts: dict[str, Mask]) -> Mask:
    for one, other in combinations(parts, 2):
        if shared := int((parts[one] & parts[other]).sum()):
            raise ConfigError(
                f"shuffled.{name} joins '{one}' and '{other}', which have {shared:,} utterances "
                "in common. Lhotse needs each once. Join parts that do not overlap."
            )
    return np.any(list(parts.values()), axis=0)
