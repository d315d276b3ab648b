"""Runs a plan's jobs as Snakemake would on this host, and measures them."""

import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from melmill.base import Json, read_json
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.store import SHARD_RULES, Plan
from melmill.store.provenance import rule_graph
from melmill.workflow import bundles
from melmill.workflow.driver import resources
from melmill.workflow.messages import errors_in

_LEFT_OUT = {"check_joins", "verdict"}  # they would judge the sample, and take next to no time


class Host(NamedTuple):
    cores: int
    gpu_jobs: int
    command: list[str]
    """What a job's arguments follow."""


class Wave(NamedTuple):
    """Rules that run side by side."""

    rules: list[str]
    seconds: float
    work: float
    """The seconds between the jobs' start-up and their exit, which grow with the corpus."""


@dataclass(frozen=True)
class Trial:
    amount: float
    waves: list[Wave]
    disk: Counter[str]
    """Bytes, by copy, export and the rest."""
    report: Json

    @property
    def work(self) -> float:
        return sum(wave.work for wave in self.waves)


def amount_of(plan: Plan) -> float:
    """Its seconds. An utterance whose length is not known still counts a little."""
    return sum(group.seconds + group.utterances / 1000 for group in plan.inventory.groups)


def warm_up(plan: Plan, host: Host) -> None:
    """The first jobs on a machine compile their kernels, which a trial must not count."""
    for rules in _waves(plan):
        _run_wave(plan, rules, host)
        if SHARD_RULES[plan.settings.computed[-1]] in rules:
            return


def run_trial(plan: Plan, host: Host) -> Trial:
    waves = [_run_wave(plan, rules, host) for rules in _waves(plan)]
    layout = plan.layout
    folders = {RAW: layout.root / RAW, NORMALIZED: layout.root / NORMALIZED}
    folders |= {export: layout.export(export) for export in plan.settings.export}
    disk = Counter({part: _size(folder) for part, folder in folders.items() if folder.exists()})
    disk["page"] = layout.report("index.html").stat().st_size
    disk["other"] = _size(layout.root) - disk.total()
    return Trial(amount_of(plan), waves, disk, read_json(layout.report("report.json")))


def _waves(plan: Plan) -> Iterator[list[str]]:
    (order := TopologicalSorter(rule_graph(plan))).prepare()
    while ready := order.get_ready():
        order.done(*ready)
        if rules := [rule for rule in ready if rule not in _LEFT_OUT]:
            yield rules


def _run_wave(plan: Plan, rules: list[str], host: Host) -> Wave:
    began = time.monotonic()
    with ExitStack() as stack:
        jobs = {}
        for log, command in (job for rule in rules for job in _commands(plan, rule, host)):
            jobs[log] = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(jobs[log].kill)  # if another has failed, or the user has lost patience
        for log, job in jobs.items():
            if status := job.wait():
                causes = errors_in(log.read_text()) if log.exists() else []
                raise MelmillError("\n".join(causes) or f"A job ended with status {status}.")
    seconds = time.monotonic() - began

    receipts = [read_json(plan.layout.receipt(*job)) for job in plan.jobs() if job[0] in rules]
    first = min(own["started"] + own["activities"].get("start", 0) for own in receipts)
    return Wave(rules, seconds, max(own["started"] + own["seconds"] for own in receipts) - first)


def _commands(plan: Plan, rule: str, host: Host) -> Iterator[tuple[Path, list[str]]]:
    layout, names = plan.layout, [name for own, name in plan.jobs() if own == rule]
    if plan.is_of_a_shard(rule):
        jobs = resources.local_jobs(rule, host.cores, host.gpu_jobs)
        bundled_shards = bundles.bundled(plan, rule, names, jobs)
        for name, members in bundled_shards.items():
            bundles.save(layout, rule, name, members)
        names = list(bundled_shards)
    cores = resources.cores_of(rule, host.cores, plan, [own for own, _ in plan.jobs()])
    gpus = int(host.gpu_jobs > 0 and rule in SHARD_RULES.values())
    for name in names:
        job = [*host.command, str(layout.receipt(rule, name))]
        log, threads = layout.log(rule, name), max(1, cores // len(names))
        yield log, [*job, f"--threads={threads}", f"--gpus={gpus}", f"--log={log}"]


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
