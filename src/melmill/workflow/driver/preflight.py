"""What happens once, before a run's first job: checks that spare a wasted night, and tidying."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from melmill.base import write_bytes
from melmill.base.files import remove_unfinished
from melmill.base.locks import claim
from melmill.config import NORMALIZED
from melmill.errors import MelmillError
from melmill.store import Plan
from melmill.store.exports import chosen_exports

_BYTES_PER_UTTERANCE = 2500  # listings, manifests, moments and HDF5's own records


@contextmanager
def holding(plan: Plan) -> Iterator[None]:
    """Keep other runs out of the output, and tidy it before and after."""
    with claim(plan.layout.lock("run"), plan.layout.root):
        _remove_leftovers(plan)
        check_disk(plan)
        _reopen_speaker_stats(plan)
        _correct_future_times(plan)
        try:
            yield
        finally:
            # After an interrupt, a worker takes longer to die than its job's command.
            _remove_leftovers(plan, patience_seconds=3)


def bytes_needed(plan: Plan) -> int:
    settings, options = plan.settings, plan.settings.features
    value_bytes = settings.bytes_per_value
    total = 0.0
    for shard in plan.shards:
        frames = shard.group.seconds * options.sample_rate / options.hop
        for copy in settings.computed:
            if not plan.is_done(*shard.job(copy)):
                total += _BYTES_PER_UTTERANCE * shard.group.utterances
                total += frames * settings.dim(copy) * value_bytes * (copy in settings.copies)
        for export, copy in product(chosen_exports(settings), settings.copies):
            if not plan.is_done(export.rules[0], shard.name(copy)):
                total += _BYTES_PER_UTTERANCE * shard.group.utterances
                total += frames * settings.dim(copy) * export.bytes_per_value
    return round(total)


def check_disk(plan: Plan) -> None:
    needed, free = bytes_needed(plan), shutil.disk_usage(plan.layout.root).free
    if needed > free:
        raise MelmillError(
            f"The disk of {plan.layout.root} has {free / 1e9:.3g} GB free, and this run needs "
            f"{needed / 1e9:.3g} GB. Make room (`melmill clean` removes superseded shards), choose "
            "another output, or need less with storage.compression: lilcom or keep_raw: false."
        )


def _remove_leftovers(plan: Plan, patience_seconds: float = 0.0) -> None:
    deadline = time.monotonic() + patience_seconds
    for folder in plan.layout.folders():
        remove_unfinished(folder, deadline)


def _reopen_speaker_stats(plan: Plan) -> None:
    """Have missing ones gathered again, without Snakemake taking normalized shards for outdated."""
    layout = plan.layout
    if plan.settings.needs_speaker_stats:
        if not all(layout.speaker_stats(s.name(NORMALIZED)).exists() for s in plan.shards):
            plan.receipt("speaker_stats").unlink(missing_ok=True)
        if not layout.speakers_ready.exists():
            write_bytes(layout.speakers_ready, b"")


def _correct_future_times(plan: Plan) -> None:
    """Snakemake fails a job whose input seems newer than its output."""
    now = time.time()
    for job in plan.jobs():
        for path in plan.files(*job):
            if path.exists() and path.stat().st_mtime > now:
                os.utime(path)
