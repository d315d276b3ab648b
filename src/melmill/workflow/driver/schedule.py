"""Which of a plan's jobs are still to do, and under which names Snakemake knows them."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from melmill.store import Plan
from melmill.store.plan import JobId
from melmill.store.provenance import sources
from melmill.workflow import bundles

_CHECKS = "validate", "report", "verdict"


class Schedule:
    def __init__(self, plan: Plan, bundles_of: Callable[[str], int | None]) -> None:
        """`bundles_of` a rule is how many jobs share its shards. None sets no limit."""
        self._plan = plan
        self._recorded = {job for job in plan.jobs() if plan.layout.receipt(*job).exists()}
        self.to_do: set[JobId] = set()
        for job in plan.jobs():  # a job's sources come before it, but for those of the report
            if not plan.is_done(*job) or self._is_outdated(job):
                self.to_do.add(job)
        if self.to_do - {("verdict", plan.receipts["verdict"])}:
            self.to_do |= {(rule, plan.receipts[rule]) for rule in ("report", "verdict")}

        self.bundles: dict[JobId, list[str]] = {}
        self._names: dict[JobId, str] = {}
        shards = defaultdict(list)
        for rule, name in plan.jobs():
            if (rule, name) in self.to_do and plan.is_of_a_shard(rule):
                shards[rule].append(name)
        self.rules_to_do = list({rule for rule, _ in self.to_do})
        self.jobs: dict[str, int] = {}
        for rule, own in shards.items():
            self.jobs[rule] = len(made := bundles.bundled(plan, rule, own, bundles_of(rule)))
            for bundle, names in made.items():
                self._names |= {(rule, name): bundle for name in names}
                if len(names) > 1:
                    self.bundles[rule, bundle] = names

    def members(self, rule: str, name: str) -> list[str]:
        return self.bundles.get((rule, name)) or bundles.members(self._plan.layout, rule, name)

    def files(self, jobs: list[JobId]) -> list[Path]:
        """What Snakemake takes for the outputs of these jobs."""
        plan, found = self._plan, []
        for rule, name in dict.fromkeys((job[0], self._names.get(job, job[1])) for job in jobs):
            of_shards = plan.is_of_a_shard(rule)
            found += [plan.layout.receipt(rule, name)] if of_shards else plan.files(rule, name)
        return found

    def inputs(self, rule: str, name: str, source: str) -> list[Path]:
        """A job that is done waits for nothing. Its inputs only show what a forced job outdates."""
        plan, own = self._plan, [(rule, member) for member in self.members(rule, name)]
        jobs = [found for job in own for found in sources(plan, *job) if found[0] == source]
        if self.to_do.intersection(own):
            return self.files(jobs)
        return [plan.layout.receipt(*job) for job in jobs if job in self._recorded]

    def _is_outdated(self, job: JobId) -> bool:
        """By a shard that is made anew. A check is redone even if it only lacked a file."""
        of_shards = (s for s in sources(self._plan, *job) if self._plan.is_of_a_shard(s[0]))
        if job[0] in _CHECKS:
            return not self.to_do.isdisjoint(of_shards)
        return not self._recorded.issuperset(of_shards)
