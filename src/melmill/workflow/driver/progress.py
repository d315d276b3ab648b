"""Tells how far each stage has come, in hours of audio: as bars on a terminal, or else in lines."""

import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from melmill.base.wording import duration
from melmill.store import Plan
from melmill.workflow.messages import ERASE

_LINE_SECONDS, _BAR_SECONDS = 30, 0.25

log = logging.getLogger(__name__)


class Stage:
    """The shards of one rule. Its rate counts only what this run has done."""

    def __init__(self, plan: Plan, rule: str) -> None:
        self.rule, self._layout = rule, plan.layout
        names = (name for own, name in plan.jobs() if own == rule)
        self.to_do = {name: plan.shard(name).group.seconds for name in names}
        self.total = sum(self.to_do.values())
        self._forget_finished()
        self.done = self._done_before = self.total - sum(self.to_do.values())
        self.began: float | None = None

    def look(self) -> None:
        self._forget_finished()
        left = sum(seconds * (1 - self._share(name)) for name, seconds in self.to_do.items())
        self.done = max(self.done, self.total - left)

    def describe(self, elapsed: float) -> str:
        own = self.done - self._done_before
        speed = f"{own / elapsed:,.0f}x real time"
        if not self.to_do:
            return f"{duration(own)} of audio in {duration(elapsed)}, {speed}"
        so_far = f"{duration(self.done)} of {duration(self.total)}"
        if not own:
            return so_far
        return f"{so_far}, {speed}, {duration((self.total - self.done) * elapsed / own)} left"

    def _forget_finished(self) -> None:
        receipt = self._layout.receipt
        self.to_do = {n: s for n, s in self.to_do.items() if not receipt(self.rule, n).exists()}

    def _share(self, name: str) -> float:
        try:
            return float(self._layout.progress(self.rule, name).read_text())
        except (OSError, ValueError):  # not started, or being written
            return 0.0


class Progress:
    def __init__(self, plan: Plan, as_bars: bool) -> None:
        rules = dict.fromkeys(rule for rule, _ in plan.jobs() if plan.is_of_a_shard(rule))
        self._stages = [stage for rule in rules if (stage := Stage(plan, rule)).to_do]
        self._layout, self._as_bars, self._told = plan.layout, as_bars, time.monotonic()
        self._news, self._has_ended = threading.Event(), False

    @contextmanager
    def shown(self) -> Iterator[None]:
        (thread := threading.Thread(target=self._follow, daemon=True)).start()
        try:
            yield
        finally:
            self._has_ended = True
            self._news.set()
            thread.join()

    def job_began(self, its_log: Path) -> None:
        """The name of its rule would not do: a module's may be any."""
        for stage in self._stages:
            if stage.began is None and its_log.parent == self._layout.log(stage.rule).parent:
                stage.began = time.monotonic()

    def job_ended(self) -> None:
        self._news.set()

    def update(self, now: float) -> None:
        running = {s: now - s.began for s in self._stages if s.began is not None and s.began < now}
        is_due = not self._as_bars and now - self._told >= _LINE_SECONDS
        for stage, elapsed in running.items():
            stage.look()
            if is_due or not stage.to_do:
                log.warning("%s: %s", stage.rule, stage.describe(elapsed))
                self._told = now
        self._stages = [stage for stage in self._stages if stage.to_do]
        if self._as_bars:
            _draw([_bar(stage, running.get(stage)) for stage in self._stages])

    def _follow(self) -> None:
        while not self._has_ended:
            self._news.wait(_BAR_SECONDS if self._as_bars else _LINE_SECONDS)
            self._news.clear()
            self.update(time.monotonic())
        if self._as_bars:
            _draw([])


def _bar(stage: Stage, elapsed: float | None) -> str:
    from tqdm import tqdm

    words = stage.describe(elapsed) if elapsed else "waiting"
    return tqdm.format_meter(
        stage.done,
        stage.total or 1,
        elapsed or 0,
        ncols=min(shutil.get_terminal_size().columns, 110) - 1,
        ascii=sys.stderr.encoding.lower() != "utf-8",
        bar_format=f"{stage.rule:10} {{percentage:3.0f}}%|{{bar}}| {words:54}",
    )


def _draw(bars: list[str]) -> None:
    """The cursor goes back to the top, where a message from any process can take their place."""
    sys.stderr.write(ERASE + "\n".join(bars) + "\x1b[A" * (len(bars) - 1) + "\r")
    sys.stderr.flush()
