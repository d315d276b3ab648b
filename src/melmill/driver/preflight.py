"""What happens once, before a run's first job: checks that spare a wasted night, and tidying."""

import os
import shutil
import time
from itertools import product

from melmill.errors import MelmillError
from melmill.files import remove_unfinished
from melmill.layout import ARCHIVE_RULES, KALDI, LILCOM, NORMALIZED, RAW, SHARD_RULES
from melmill.plan import Plan

_BYTES_PER_UTTERANCE = 2500  # listings, manifests, moments and HDF5's own records
_EXPORT_BYTES_PER_VALUE = {KALDI: 4, LILCOM: 1.5}


def bytes_needed(plan: Plan) -> int:
    settings, options = plan.settings, plan.settings.features
    value_bytes = 2 if settings.dtype == "float16" else 4
    total = 0.0
    for shard in plan.shards:
        frames = shard.group.seconds * options.sample_rate / options.hop
        for copy in (RAW, NORMALIZED)[: 1 + settings.normalizes]:
            if not plan.is_done(SHARD_RULES[copy], shard.name(copy)):
                total += _BYTES_PER_UTTERANCE * shard.group.utterances
                total += frames * settings.dim(copy) * value_bytes * (copy in settings.copies)
        for export, copy in product(settings.export, settings.copies):
            if not plan.is_done(ARCHIVE_RULES[export], shard.name(copy)):
                total += _BYTES_PER_UTTERANCE * shard.group.utterances
                total += frames * settings.dim(copy) * _EXPORT_BYTES_PER_VALUE[export]
    return round(total)


def check_disk(plan: Plan) -> None:
    needed, free = bytes_needed(plan), shutil.disk_usage(plan.layout.root).free
    if needed > free:
        raise MelmillError(
            f"The disk of {plan.layout.root} has {free / 1e9:.3g} GB free, and this run needs "
            f"{needed / 1e9:.3g} GB. Make room (`melmill clean` removes superseded shards), choose "
            "another output, or halve the need with storage.dtype: float16 or keep_raw: false."
        )


def remove_leftovers(plan: Plan, patience_seconds: float = 0.0) -> None:
    deadline = time.monotonic() + patience_seconds
    for folder in plan.layout.folders():
        remove_unfinished(folder, deadline)


def withdraw_outdated(plan: Plan, previous: Plan) -> None:
    """A manifest or report that describes another plan must not pass for this one's."""
    for rule, name in previous.receipts.items():
        if plan.receipts.get(rule) != name:
            for path in reversed(previous.files(rule, name)):
                if rule != "publish_stats":  # which the config may name as its `stats`
                    path.unlink(missing_ok=True)


def correct_future_times(plan: Plan) -> None:
    """Snakemake fails a job whose input seems newer than its output."""
    now = time.time()
    for job in plan.jobs():
        for path in plan.files(*job):
            if path.exists() and path.stat().st_mtime > now:
                os.utime(path)
