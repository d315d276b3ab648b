"""What happens once, before a run's first job: checks that spare a wasted night, and tidying."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from melmill.base import write_bytes
from melmill.base.files import remove_unfinished
from melmill.base.locks import claim
from melmill.config import NORMALIZED
from melmill.errors import MelmillError
from melmill.store import Layout, Plan
from melmill.workflow.driver import disk


@contextmanager
def holding(plan: Plan) -> Iterator[None]:
    """Keep other runs out of the output, and tidy it before and after."""
    with _claimed(plan.layout):
        _remove_leftovers(plan)
        disk.check(plan)
        _reopen_speaker_stats(plan)
        _correct_future_times(plan)
        try:
            yield
        finally:
            # After an interrupt, a worker takes longer to die than its job's command.
            _remove_leftovers(plan, patience_seconds=3)


def _claimed(layout: Layout) -> BinaryIO:
    try:
        return claim(layout.lock("run"), layout.root)
    except OSError as error:
        raise MelmillError(
            f"The output {layout.root} cannot be written: {error.strerror}. "
            "Put that right, or choose another `output`."
        ) from None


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
