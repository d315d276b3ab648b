"""One rule's work on one shard, or on all: what it is given, and the receipt that it leaves."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from melmill.base import Json, Stopwatch
from melmill.config import Settings
from melmill.store import Layout, Plan, Shard

_PROGRESS_SECONDS = 1


@dataclass
class Job:
    plan: Plan
    rule: str
    name: str
    threads: int
    clock: Stopwatch = field(default_factory=Stopwatch)
    notes: Json = field(default_factory=dict)
    """Goes into the receipt."""
    written: list[Path] = field(default_factory=list)
    """Files whose checksums go into the receipt, beside the rule's deliverables."""
    _reported: float = field(default_factory=time.monotonic)

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @property
    def layout(self) -> Layout:
        return self.plan.layout

    @property
    def shard(self) -> Shard:
        return self.plan.shard(self.name)

    def report_progress(self, row: int) -> None:
        """Leave the share of the shard that is done where the run's main process looks for it."""
        if time.monotonic() - self._reported > _PROGRESS_SECONDS:
            self._reported = time.monotonic()
            path = self.layout.progress(self.rule, self.name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"{row / self.shard.group.utterances:.4f}")
