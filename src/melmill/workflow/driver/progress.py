"""Tells how far a long run has come, in hours of audio."""

import logging
import threading
import time
from datetime import timedelta

from melmill.store import Plan

INTERVAL_SECONDS = 30

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._total = sum(shard.group.seconds for shard in plan.shards) / 3600
        self._began, self._done_before = time.monotonic(), sum(self._hours_done())

    def follow(self, stopped: threading.Event) -> None:
        while not stopped.wait(INTERVAL_SECONDS):
            if line := self.describe(time.monotonic() - self._began):
                log.warning(line)

    def describe(self, elapsed: float) -> str | None:
        """The rate counts each pass over the audio, and only what this run has done."""
        done = self._hours_done()
        left, rate = len(done) * self._total - sum(done), (sum(done) - self._done_before) / elapsed
        if left < 1e-9:
            return None
        stages = zip(("extracted", "normalized"), done, strict=False)
        line = ", ".join(f"{verb} {hours:,.1f}" for verb, hours in stages)
        line += f" of {self._total:,.1f} hours"
        if rate > 0:
            line += f"; {rate * 3600:,.0f}x real time; {timedelta(seconds=round(left / rate))} left"
        return line

    def _hours_done(self) -> list[float]:
        shards, copies = self._plan.shards, self._plan.settings.computed
        return [
            sum(s.group.seconds * self._share(*s.job(c)) for s in shards) / 3600 for c in copies
        ]

    def _share(self, rule: str, name: str) -> float:
        if self._plan.layout.receipt(rule, name).exists():
            return 1.0
        try:
            return float(self._plan.layout.progress(rule, name).read_text())
        except (OSError, ValueError):  # not started, or being written
            return 0.0
