"""Takes the receipts of jobs away, so that the next run does them again, and gives them back."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from melmill.base import read_json
from melmill.store.plan import JobId, Plan
from melmill.store.provenance import sources

_ASIDE = ".damaged"


class Receipts:
    def __init__(self, plan: Plan) -> None:
        self._layout = plan.layout
        self._sources = {job: sources(plan, *job) for job in plan.jobs()}
        self._dependents = defaultdict(set)
        for job, own in self._sources.items():
            for source in own:
                self._dependents[source].add(job)

    def record(self, job: JobId) -> Path:
        """Its receipt, even if that has been put aside."""
        receipt = self._layout.receipt(*job)
        return receipt if receipt.exists() else receipt.with_suffix(_ASIDE)

    def with_dependents(self, jobs: set[JobId]) -> set[JobId]:
        """And every job that rests on one of them, however indirectly."""
        found: set[JobId] = set()
        while jobs:
            found |= jobs
            jobs = {dependent for job in jobs for dependent in self._dependents[job]} - found
        return found

    def precedes_an_input(self, job: JobId) -> bool:
        """Whether a job that it rests on has been done again since, perhaps to the same bytes."""
        started = self._started(job)
        return any(self._started(source) > started for source in self._sources[job])

    def withdraw(self, jobs: Iterable[JobId]) -> None:
        for job in jobs:
            put_aside(self._layout.receipt(*job))

    def restore(self, jobs: list[JobId]) -> list[JobId]:
        """Returns those whose receipts stay aside, as they speak of inputs that are no more."""
        aside = [job for job in jobs if not self._layout.receipt(*job).exists()]
        outdated = self.with_dependents(set(filter(self.precedes_an_input, aside)))
        for job in set(aside) - outdated:
            _rename(self.record(job), self._layout.receipt(*job))
        return [job for job in aside if job in outdated]

    def _started(self, job: JobId) -> float:
        return read_json(self.record(job)).get("started", 0)


def put_aside(path: Path) -> None:
    if path.exists():
        _rename(path, path.with_suffix(_ASIDE))


def _rename(path: Path, renamed: Path) -> None:
    """An output that is read-only, or someone else's, can still be checked."""
    if os.access(path.parent, os.W_OK):
        path.replace(renamed)
